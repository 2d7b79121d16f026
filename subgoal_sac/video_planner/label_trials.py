"""Finds out by acting which of several guesses at the demos' labels does the task."""

import logging
from dataclasses import dataclass, field
from statistics import fmean

from subgoal_sac.core.arrays import Array

log = logging.getLogger(__name__)

# Set by hand.
EPISODES = 12  # for each guess
COUNTED = 8  # the last of those, since the first may have begun on the guess before
GOOD_ENOUGH = 0.7  # a score that needs more successes than failures


@dataclass
class LabelTrials:
    guesses: Array  # [guesses, demos, frames, pose]
    scores: list[list[float]] = field(default_factory=lambda: [[]])  # of each that was begun
    chosen: int | None = None

    @property
    def labels(self) -> Array:
        return self.guesses[len(self.scores) - 1 if self.chosen is None else self.chosen]

    def add(self, score: float) -> None:
        if self.chosen is None:
            self.scores[-1].append(score)

    def advance(self) -> bool:
        """Goes on to the next guess, or settles on the best. Returns whether the labels changed."""
        if self.chosen is not None or len(self.scores[-1]) < EPISODES:
            return False
        means = [fmean(each[-COUNTED:]) for each in self.scores]
        if means[-1] < GOOD_ENOUGH and len(means) < len(self.guesses):
            self.scores.append([])
            return True
        self.chosen = means.index(max(means))
        found = ", ".join(f"{mean:.2f}" for mean in means)
        log.info("It keeps way %d of moving the object. Scores: %s.", self.chosen + 1, found)
        return self.chosen != len(means) - 1
