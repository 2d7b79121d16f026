"""openpi's messages: msgpack maps with its own encoding of arrays."""

from typing import Any

import msgpack
import numpy as np

from subgoal_sac.core.errors import UserError
from subgoal_sac.evaluation.policies.interface import Query

MAX_MESSAGE_BYTES = 2**28
OUR_METADATA = "subgoal_sac"
ONE_ARM_CAMERAS = ("observation/image", "observation/wrist_image")
TWO_ARM_CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")


def pack(message: dict[str, Any]) -> bytes:
    return msgpack.packb(message, default=_encode)


def unpack(data: bytes | str) -> dict[str, Any]:
    try:
        message = msgpack.unpackb(data, object_hook=_decode)
    except (ValueError, TypeError, KeyError, msgpack.UnpackException):
        message = None
    if not isinstance(message, dict):
        raise UserError("The message is not a binary msgpack map in openpi's encoding.")
    return message


def request(query: Query) -> dict[str, Any]:
    """Three cameras take ALOHA's layout, and fewer LIBERO's. One step has no history axis."""
    steps = 0 if len(query.state) == 1 else slice(None)
    views, state = [video[steps] for video in query.images.values()], query.state[steps]
    common = {"prompt": query.text, "episode_id": query.episode_id}
    if len(views) > len(TWO_ARM_CAMERAS):
        raise UserError(f"openpi's protocol has names for three cameras, not {len(views)}.")
    if len(views) == len(TWO_ARM_CAMERAS):
        images = {k: np.moveaxis(v, -1, -3) for k, v in zip(TWO_ARM_CAMERAS, views, strict=True)}
        return common | {"images": images, "state": state}
    return common | dict(zip(ONE_ARM_CAMERAS, views, strict=False)) | {"observation/state": state}


def query_in(message: dict[str, Any], episode_id: str, seed: int) -> Query:
    try:
        images = {key: np.asarray(message[key]) for key in ONE_ARM_CAMERAS if key in message}
        for key in TWO_ARM_CAMERAS:
            if key in message.get("images", {}):
                images[key] = np.moveaxis(message["images"][key], -3, -1)
        videos = {key: np.array(view, ndmin=4) for key, view in images.items()}
        given = message.get("observation/state", message.get("state", []))
        state = np.array(given, np.float32, ndmin=2)
    except (TypeError, ValueError) as error:
        raise UserError(f"The observation's arrays cannot be read: {error}") from None
    for key, video in videos.items():
        if video.dtype != np.uint8 or video.shape[3:] != (3,) or not video.size:
            raise UserError(f"{key} must be uint8 RGB, not {video.dtype} {images[key].shape}.")
    if state.ndim != 2 or not np.isfinite(state).all():
        raise UserError("The state must be a vector of finite numbers.")
    return Query(episode_id, str(message.get("prompt", "")), videos, state, seed)


def _encode(value: Any) -> dict[bytes, Any]:
    parts = {b"data": value.tobytes(), b"dtype": value.dtype.str, b"shape": value.shape}
    return {b"__ndarray__": True, **parts}


def _decode(value: dict[Any, Any]) -> Any:
    if b"__ndarray__" in value:  # frombuffer refuses a dtype of objects
        return np.frombuffer(value[b"data"], value[b"dtype"]).reshape(value[b"shape"])
    return value[b"data"] if b"__npgeneric__" in value else value
