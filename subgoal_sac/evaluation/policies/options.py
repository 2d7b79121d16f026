"""The options of an evaluation. Each is a flag of `evaluate`, and a keyword of the function."""

from typing import Any, Literal

from pydantic import Field

from subgoal_sac.config import Location, Section
from subgoal_sac.evaluation.policies import samplers

# A policy from elsewhere has learned on the simulator's own picture.
FOREIGN_CONFIG = {"render.quality": "stock", "render.image_size": 256}
PRESETS: dict[str, dict[str, Any]] = {
    "none": {},
    "openvla": {
        "image_size": 224,
        "crop": 0.9,
        "rotate": True,
        "state": "pose",
        "gripper_from_zero": True,
        "binarise_gripper": True,
        "invert_gripper": True,
    },
    "openpi": {"image_size": 224, "rotate": True, "wrist": True, "state": "pose", "execute": 5},
}


def _option(default: Any, text: str, **limits: Any) -> Any:
    return Field(default, description=text, **limits)


class Options(Section):
    episodes: int = _option(50, "Starts for each task.", ge=1, le=100_000)
    group: int = _option(1, "Rollouts from each start.", ge=1, le=1024)
    seed: int = _option(0, "Decides the policy's draws, not the starts.", ge=0, lt=2**32)
    num_envs: int = _option(4, "Simulators that run side by side.", ge=1, le=256)
    device: str = _option("auto", "auto, cpu, cuda or cuda:N.")
    best: bool = _option(False, "Take a run's best policy, not its latest.")
    plans: Literal["reached", "generated", "demo", "other_start", "expert"] = _option(
        "reached",
        "A run's plans: generated, demo, other_start (made for the next start), or expert (read "
        "off the scripted expert's frames).",
    )
    disturb: Literal["none", "move_object", "cover_camera", "bump_camera"] = _option(
        "none",
        "move_object: it jumps 6 cm at step 12. cover_camera: all later frames are black. "
        "bump_camera: it stands 3 cm and 2 degrees off.",
    )
    instruction: str = _option("", "The text that the policy gets, if not the task's.")
    timeout_s: float = _option(60.0, "The time that a server has for an answer.", gt=0, le=86_400)
    send_api_key: bool = _option(False, "Send OPENPI_API_KEY over ws:// to any host, unencrypted.")

    out: Location = _option("", "A folder for results. The same policy goes on from it.")
    resume: bool = _option(False, "Vouch that the episodes in --out are this policy's.")
    videos: int = _option(0, "Starts of each task to film.", ge=0)
    dump: bool = _option(False, "Keep each call's observation and actions.")
    trajectories: Literal["none", "successes", "all"] = _option(
        "none", "Episodes to keep as a demo set: none, successes or all."
    )

    preset: Literal["none", "openvla", "openpi"] = _option("none", "openvla or openpi.")
    image_size: int = _option(0, "The side of the policy's images; 0 keeps it.", ge=0, le=2048)
    crop: float = _option(1.0, "The share of the area that a centre crop keeps.", ge=0.01, le=1)
    rotate: bool = _option(False, "Turn the simulator's raw picture by 180 degrees.")
    wrist: bool = _option(False, "Add the wrist cameras.")
    state: Literal["hand", "pose", "body_pose", "low_dim"] = _option(
        "hand", "hand, pose, body_pose or low_dim."
    )
    normalisation: Literal["none", "min_max", "quantile"] = _option(
        "none", "Of states and actions: none, min_max or quantile."
    )
    stats: Location = _option("", "The JSON file with the normalisation's bounds.")
    stats_key: str = _option("", "The data set in that file, if it has several.")
    gripper_from_zero: bool = _option(False, "The policy's gripper is in [0, 1], not [-1, 1].")
    binarise_gripper: bool = _option(False, "Open or close it fully.")
    invert_gripper: bool = _option(False, "Swap open and closed.")
    actions: Literal["native", "absolute", "absolute_6d"] = _option(
        "native", "native, or hand poses: absolute (axis-angle) or absolute_6d."
    )
    clip_actions: bool = _option(False, "Clip actions that are far out of range, and go on.")

    horizon: int = _option(0, "Actions to keep of a chunk; 0 keeps all.", ge=0, le=10_000)
    execute: int = _option(0, "Actions to run before the next call; 0 runs all.", ge=0, le=10_000)
    history: int = _option(1, "Steps of observation in a call.", ge=1, le=64)
    latency: int = _option(0, "Steps by which observations are late.", ge=0, le=64)
    noise: float = _option(0.0, "The scale of correlated action noise.", ge=0, le=1000)
    stop_at_success: bool = _option(True, "End an episode at its first success.")
    skip_renders: bool = _option(True, "Draw only the frames that are used.")

    sampler: samplers.Name = _option(
        "random", "random, ema, coherence, contrast, bid, sg, ac or sgac."
    )
    candidates: int = _option(15, "Samples that a sampler compares.", ge=2, le=256)
    mode_factor: int = _option(3, "One in this many samples counts as near.", ge=1, le=256)
    decay: float = _option(0.5, "The weight of the last chunk, and its fall.", gt=0, le=1)
    guidance: float = _option(0.5, "The strength of self-guidance.", ge=0, le=100)
    similarity: float = _option(0.99, "The cosine at which ac keeps its plan.", ge=-1, le=1)
    weak_policy: Location = _option("", "The policy that contrast and bid steer away from.")


# These change neither an episode nor what is kept of it.
CHANGEABLE = {"episodes", "num_envs", "device", "timeout_s", "out", "skip_renders", "videos"}
CHANGEABLE |= {"resume", "send_api_key", "clip_actions"}
