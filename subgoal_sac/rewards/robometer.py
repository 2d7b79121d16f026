"""A client of Robometer's evaluation server."""

import io
import json
from typing import Any

import numpy as np
import requests
from requests.adapters import HTTPAdapter, Retry

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.rewards.prediction import spread

BUSY = (429, 502, 503, 504)
QUOTED_CHARACTERS = 300


class Robometer:
    def __init__(self, url: str, timeout_s: float = 120.0, retries: int = 2) -> None:
        self._url, self._timeout_s, self._session = url.rstrip("/"), timeout_s, requests.Session()
        retry = Retry(
            retries,
            allowed_methods=None,  # scoring changes nothing, so a POST may be repeated
            status_forcelist=BUSY,
            backoff_factor=0.5,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        self._session.mount(self._url, HTTPAdapter(max_retries=retry))
        info = self._request("GET", "/model_info")
        try:
            self.max_frames = int(info["experiment_config"]["data"]["max_frames"])
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"{self._url}/model_info gives no max_frames. Is it Robometer?"
            ) from None

    def __call__(self, histories: list[Array], texts: list[str]) -> tuple[Array, Array | None]:
        files, fields = {}, {"use_frame_steps": "false"}
        for index, (history, text) in enumerate(zip(histories, texts, strict=True)):
            frames = spread(list(history), self.max_frames)
            clip = np.stack(frames + frames[-1:] * (self.max_frames - len(frames)))
            part, content = f"sample_{index}_trajectory_frames", io.BytesIO()
            np.save(content, clip)
            files[part] = f"{part}.npy", content.getvalue(), "application/octet-stream"
            fields[f"sample_{index}"] = json.dumps(_sample(index, part, clip, text))
        answer = self._request("POST", "/evaluate_batch_npy", files=files, data=fields)
        try:
            progress = _last(answer["outputs_progress"]["progress_pred"], len(texts)).clip(0, 1)
            success = (answer.get("outputs_success") or {}).get("success_probs")
            return progress, _last(success, len(texts)) if success else None
        except (LookupError, TypeError, ValueError, AttributeError):
            raise UserError(
                f"Robometer at {self._url} gave no progress for each of {len(texts)} samples: "
                f"{str(answer)[:QUOTED_CHARACTERS]}"
            ) from None

    def _request(self, method: str, route: str, **content: Any) -> Any:
        url = self._url + route
        try:
            response = self._session.request(method, url, timeout=self._timeout_s, **content)
            if not response.ok:
                said = response.text[:QUOTED_CHARACTERS]
                raise UserError(f"Robometer at {url} answered {response.status_code}: {said}")
            return response.json()
        except requests.JSONDecodeError:
            raise UserError(f"The answer of {url} is not JSON. Is it Robometer?") from None
        except requests.RequestException as error:
            raise UserError(
                f"No answer from Robometer at {url}, with {self._timeout_s:g} s for each try: "
                f"{first_line(error)}"
            ) from None


def _sample(index: int, part: str, clip: Array, text: str) -> dict[str, Any]:
    trajectory = {
        "frames": {"__numpy_file__": part},
        "frames_shape": clip.shape,
        "task": text,
        "id": str(index),
        "metadata": {"subsequence_length": len(clip)},
        "video_embeddings": None,
    }
    return {"sample_type": "progress", "trajectory": trajectory}


def _last(rows: Any, count: int) -> Array:
    return np.array([row[-1] for row in rows], float).reshape(count)
