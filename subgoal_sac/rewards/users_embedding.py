"""`embedding.source`: progress as the distance to the subgoal's frame, in a user's embedding."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from subgoal_sac.agent import Tracker
from subgoal_sac.core import user_code
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.plans import Event, Observation, Plan, Tracking
from subgoal_sac.rewards.progress import KeyframeProgress

PLANS = 256  # whose embeddings are kept: one for each of the most envs that a run may have


class EmbeddingTracker:
    """The built-in tracker still moves the waypoints on, and asks for new plans."""

    def __init__(self, built_in: Tracker, source: str, epsilon: float) -> None:
        self._built_in, self._source, self._epsilon = built_in, source, epsilon
        self._function = user_code.load_function(source)
        self._along = lru_cache(PLANS)(self._progress_along)

    def start(self, obs: Observation, plan: Plan) -> Tracking:
        return self._measured(self._built_in.start(obs, plan), 0, obs, plan)

    def step(self, tracking: Tracking, obs: Observation, plan: Plan) -> tuple[Tracking, Event]:
        moved, event = self._built_in.step(tracking, obs, plan)
        return self._measured(moved, tracking.passed, obs, plan), event

    def _measured(self, tracking: Tracking, passed: int, obs: Observation, plan: Plan) -> Tracking:
        progress = self._along(plan.frames.tobytes(), plan.frames.shape)
        (here,) = self._embed(obs.frame[None])
        passed = max(passed, int(progress.passed(here)))
        distance = float(progress.distance(here, np.array(passed)))
        return replace(tracking, passed=passed, progress=float(progress(here)), to_subgoal=distance)

    def _progress_along(self, frames: bytes, shape: tuple[int, ...]) -> KeyframeProgress:
        targets = self._embed(np.frombuffer(frames, np.uint8).reshape(shape))
        return KeyframeProgress(targets, self._epsilon)

    def _embed(self, frames: Array) -> Array:
        with user_code.blamed(self._source):
            answer = self._function(frames.copy())
            found = np.array(answer.detach().cpu() if hasattr(answer, "detach") else answer, float)
        if found.ndim != 2 or len(found) != len(frames) or not np.isfinite(found).all():
            raise UserError(
                f"{self._source} must give finite values [batch, dim], and for {len(frames)} "
                f"frames gave the shape {found.shape}."
            )
        return found
