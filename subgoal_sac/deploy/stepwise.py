"""A run's policy for the user's own loop, one simulator step at a time."""

from collections import deque
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.evaluation.policies.interface import Query, finite
from subgoal_sac.evaluation.policies.run import RunPolicy


class StepwisePolicy:
    def __init__(self, policy: RunPolicy) -> None:
        self._policy, self._text = policy, ""
        self._episode, self._begun = 0, False  # its number seeds its plans, as in an export
        self._waiting: deque[Array] = deque()

    def reset(self, text: str = "") -> None:
        """Begins an episode. A run of several tasks needs the task's text."""
        self._policy.forget(str(self._episode))
        self._episode, self._begun = self._episode + self._begun, False
        self._waiting.clear()
        self._text = text

    def act(self, image: ArrayLike, proprio: ArrayLike = ()) -> Array:
        """One action in the simulator's own units, from upright RGB and proprioception."""
        frame, state = np.asarray(image), np.ravel(proprio).astype(np.float32)
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise UserError(
                f"The image must be uint8 [height, width, 3], not {frame.dtype} {frame.shape}."
            )
        if not np.isfinite(state).all():
            raise UserError(f"The readings must be finite, not {state}.")
        if not self._waiting:
            self._begun = True
            cameras = self._policy.config["render.camera"].split(",")
            views = np.array_split(frame[None], len(cameras), axis=2)
            query = Query(
                str(self._episode),
                self._text,
                dict(zip(cameras, views, strict=True)),
                state[None],
                0,
            )
            chunk = self._policy.sample([query], 1, 0)[0, 0].astype(np.float32)
            self._waiting.extend(finite("the policy", chunk[: self._policy.options["execute"]]))
        return self._waiting.popleft()


def load_policy(
    folder: str | PathLike[str], *, best: bool = False, device: str = "auto"
) -> StepwisePolicy:
    return StepwisePolicy(RunPolicy(Path(folder).expanduser(), best, device, explore=False))
