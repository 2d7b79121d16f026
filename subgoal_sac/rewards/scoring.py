"""The rewards of episodes in progress. Both Gymnasium wrappers leave all of that to this."""

import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from subgoal_sac.config import Rate, Section
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import SUCCESS_KEYS
from subgoal_sac.rewards import prediction
from subgoal_sac.rewards.prediction import History, Model, Prediction

WHOLE_OBSERVATION = "observation"


class ScoringOptions(Section):
    cameras: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    mode: Literal["replace", "add", "report"] = "replace"
    relative: bool = False
    shift_env_reward: bool = False
    max_frames: Annotated[int, Field(ge=1, le=1024)] | None = None
    stop_votes: Annotated[int, Field(ge=0, le=1000)] = 0
    success_threshold: Rate = 0.65


class Transition(NamedTuple):
    observation: Any
    reward: float
    info: Mapping[str, Any]
    ended: bool


class Verdict(NamedTuple):
    reward: float
    stop: bool
    info: dict[str, Any]


@dataclass
class _Running:
    history: History
    estimates: deque[float]
    progress: float = 0.0
    flagged: bool = False  # whether the env says when it succeeds


class Scorer:
    def __init__(self, model: Model, texts: Sequence[str], options: ScoringOptions) -> None:
        self._model, self._texts, self._options = model, texts, options
        self._cap = prediction.frame_cap(model, options.max_frames)
        self._running: dict[int, _Running] = {}

    def begin(self, env: int, observation: Any) -> None:
        history = History([*self._views(observation).values()], self._cap)
        self._running[env] = _Running(history, deque(maxlen=self._options.stop_votes))

    def score(self, steps: Mapping[int, Transition]) -> dict[int, Verdict]:
        if not steps:
            return {}
        if not steps.keys() <= self._running.keys():
            raise UserError("An episode has ended or not begun: call reset() before step().")
        for env, step in steps.items():
            running, views = self._running[env], self._views(step.observation)
            running.flagged |= any(key in step.info for key in SUCCESS_KEYS)
            running.history.add([*views.values()], any(step.info.get(k) for k in SUCCESS_KEYS))
        videos = [prediction.spread(self._running[env].history.views, self._cap) for env in steps]
        answers = prediction.predict(self._model, videos, [self._texts[env] for env in steps])
        return {
            env: self._judge(env, step, answer, list(views))
            for (env, step), answer in zip(steps.items(), answers, strict=True)
        }

    def _judge(self, env: int, step: Transition, answer: Prediction, cameras: list[str]) -> Verdict:
        options, running = self._options, self._running[env]
        progress, success = float(answer.progress.mean()), float(answer.success.mean())
        predicted = progress - options.relative * running.progress
        running.progress = progress
        running.estimates.append(success)
        stop = prediction.voted_success(
            running.estimates, options.stop_votes, options.success_threshold
        )
        solved = stop if options.stop_votes else success >= options.success_threshold
        info = {
            "env_reward": step.reward,
            "predicted_reward": predicted,
            "predicted_success": solved,
        }
        for key, values in zip(("progress", "success_probability"), answer, strict=True):
            info[key] = float(values.mean())
            info |= {f"{key}/{name}": float(x) for name, x in zip(cameras, values, strict=True)}
        if step.ended or stop:
            self._finish(env)
        own = step.reward - options.shift_env_reward
        reward = {"replace": predicted, "add": own + predicted, "report": own}[options.mode]
        return Verdict(reward, stop, info)

    def _finish(self, env: int) -> None:
        running, observe = self._running.pop(env), getattr(self._model, "observe", None)
        if observe and not running.flagged:
            message = "The env's info has no success or is_success, so the model is not refitted."
            warnings.warn(message, stacklevel=1)
        elif observe:
            for video in zip(*running.history.views, strict=True):
                observe(np.stack(video), np.array(running.history.successes))

    def _views(self, observation: Any) -> dict[str, Array]:
        """Copies, since an env may draw into the same array again."""
        parts = observation if isinstance(observation, dict) else {WHOLE_OBSERVATION: observation}
        frames = [name for name, part in parts.items() if _is_frame(part)]
        wanted = self._options.cameras or frames
        if not wanted or not set(wanted) <= set(frames):
            raise UserError(
                f"The observation lacks {', '.join(wanted) or 'frames'} as uint8 RGB images."
                f" It has: {', '.join(frames) or 'none; see Gymnasium AddRenderObservation'}."
            )
        return {name: parts[name].copy() for name in wanted}


def _is_frame(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype == np.uint8 and part.shape[2:] == (3,)
