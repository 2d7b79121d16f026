"""Keeps values that are not finite from leaving a worker."""

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError

MAX_HELD_STEPS = 5
MAX_LOST_EPISODES = 5


class FiniteReadings:
    """A value that is not finite holds its last finite one, for a few steps."""

    def __init__(self, task: str) -> None:
        self._task, self._lost_episodes = task, 0
        self._ages: Array = np.zeros(0, int)
        self.latest: Array = np.zeros(0, np.float32)

    @property
    def lost(self) -> bool:
        """Whether a held value is now too old to stand for the real one."""
        return bool((self._ages >= MAX_HELD_STEPS).any())

    def begin(self, values: Array) -> None:
        self._lost_episodes = self._lost_episodes + 1 if self.lost else 0
        if self._lost_episodes >= MAX_LOST_EPISODES:
            self._refuse(self._ages > 0, f"was lost in {MAX_LOST_EPISODES} episodes in a row")
        if (bad := ~np.isfinite(values)).any():
            self._refuse(bad, "is not finite after a reset")
        self.latest, self._ages = values, np.zeros(len(values), int)

    def update(self, values: Array) -> None:
        finite = np.isfinite(values)
        self.latest = np.where(finite, values, self.latest)
        self._ages = np.where(finite, 0, self._ages + 1)

    def _refuse(self, bad: Array, when: str) -> None:
        raise UserError(
            f"The reading at {np.flatnonzero(bad).tolist()} of {self._task}'s state {when}. "
            "Make the env give finite values, or leave that one out of env.proprio."
        )
