"""Reads the evidence that an earlier release stored."""

from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Event


def from_version_1(facts: dict[str, Any], stored: dict[str, Array]) -> None:
    """Upgrades both in place. It kept no keypoints and no events, and subgoals only as pictures."""
    if "novelty" in (signals := facts["signals"]):
        signals["predictive_uncertainty"] = signals.pop("novelty")
    for index in range(len(facts["outcomes"])):
        shown, plan = np.split(stored[f"video{index}"], 2, axis=2)[1], stored[f"plan{index}"]
        gaps = [np.abs(plan[1:] - picture.astype(np.int16)).sum((1, 2, 3)) for picture in shown]
        stored[f"subgoals{index}"] = 1 + np.argmin(gaps, axis=1)
        stored[f"events{index}"] = np.full(len(shown), Event.KEEP.value)
        for name in "seen", "expected", "wanted":
            stored[f"{name}{index}"] = np.zeros((len(shown), 0, 2))
    facts["format_version"] = 2
