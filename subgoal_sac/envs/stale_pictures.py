"""Notices a stale picture in an env that may be a real robot, and so cannot be sent trial steps."""

import numpy as np

from subgoal_sac.core.errors import UserError
from subgoal_sac.core.keyframes import alike
from subgoal_sac.core.records import StepResult

RESETS = 2  # in a row


class StalePictures:
    """After such a reset, the readings are back near their start, but the picture is not."""

    def __init__(self, task: str) -> None:
        self._task, self._resets = task, 0
        self._episode: list[StepResult] = []  # the very first result, and the latest

    def see(self, result: StepResult) -> None:
        if not result.frames:
            self._episode = []
        elif result.sim_steps:
            self._episode[1:] = [result] * bool(self._episode)
        else:
            self._judge(result)
            self._episode = self._episode[:1] or [result]  # Only that one is surely fresh.

    def _judge(self, new: StepResult) -> None:
        if len(self._episode) < 2 or len(new.state) != len(self._episode[0].state):
            return
        first, last = self._episode
        gone, back = (np.linalg.norm(each.state - first.state) for each in (last, new))
        if back < gone / 2 and not alike(first.frame, last.frame):
            self._resets = (self._resets + 1) * alike(last.frame, new.frame)
        if self._resets >= RESETS:
            raise UserError(
                f"The picture of {self._task} is stale after a reset: it still shows the previous "
                "episode. Let reset() wait for a new one, or set settle_steps."
            )
