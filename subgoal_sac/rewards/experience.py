"""What the reward learns from the agent's own episodes."""

from collections.abc import Callable, Sequence

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import Outcomes
from subgoal_sac.rewards.losses import Experience

MAX_FRAMES = 20_000


def replayed_experience(
    features: Callable[[Array, Array], Array],
    outcomes: Outcomes,
    ours: Array,
    rng: np.random.Generator,
) -> Experience:
    """From the episodes marked `ours`. `features` looks frames up by episode and time."""
    success = np.pad(outcomes.success > 0, [(0, 0), (1, 0)])  # by frame, not by step
    return _experience(features, success, np.where(ours, outcomes.length + 1, 0), rng)


def experience_from(
    episodes: Sequence[tuple[Array, Array]], dim: int, rng: np.random.Generator
) -> Experience:
    """Each episode is its features, and the success flag of each frame."""
    lengths = np.array([len(flags) for _, flags in episodes], int)
    success = np.zeros((len(episodes), lengths.max(initial=1)), bool)
    for row, (_, flags) in zip(success, episodes, strict=True):
        row[1 : len(flags)] = flags[1:]
    joined = np.concatenate([np.zeros((0, dim), np.float16), *(part for part, _ in episodes)])
    firsts = lengths.cumsum() - lengths
    return _experience(lambda rows, times: joined[firsts[rows] + times], success, lengths, rng)


def _experience(
    features: Callable[[Array, Array], Array],
    success: Array,
    lengths: Array,
    rng: np.random.Generator,
) -> Experience:
    time = np.arange(success.shape[1])
    real = time < lengths[:, None]
    solved, first = success.any(axis=1, keepdims=True), success.argmax(axis=1, keepdims=True)
    failures = _sample(real & ~solved, rng)
    slots, times = _sample(real & solved & (success | (time < first)), rng)
    labels = np.minimum(times / first[slots, 0], 1)
    return Experience(features(*failures), features(slots, times), labels)


def _sample(wanted: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    picks = rng.permutation(np.argwhere(wanted))[:MAX_FRAMES]
    return picks[:, 0], picks[:, 1]
