"""Every random draw is a function of a stream, a seed and a counter.

So a checkpoint's counters are its random state, no stream disturbs another, and the starts of
demos, training, validation and evaluation never coincide.
"""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    DEMO_START = 1
    TRAINING_START = 2
    VALIDATION_START = 3
    EVALUATION_START = 4
    PLAN = 5
    WARM_UP = 6
    ACTION = 7
    UPDATE = 8
    EMBEDDING = 9
    PLANNER = 10
    TEACHER_START = 11
    AUDIT_START = 12
    ADAPTER = 14
    SAMPLER = 16
    CLONING = 17
    ESTIMATOR = 18
    TRAJECTORY_NOISE = 19
    KEYPOINTS = 20
    HAND_MODEL = 21
    DISTILLATION = 22
    LABELLER = 23


def start(stream: Stream, index: int, seed: int = 0) -> int:
    """The number that decides an episode's initial state."""
    return (int(stream) << 64) | (seed << 32) | index


def origin(start: int) -> tuple[int, int]:
    """A start's stream and index."""
    return start >> 64, start % 2**32


def generator(stream: Stream, *counters: int) -> np.random.Generator:
    return np.random.default_rng([int(stream), *counters])
