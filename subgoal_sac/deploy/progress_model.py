"""Our reward as a reward model: progress through the subgoals, and an estimate of success."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.config.loading import load_config
from subgoal_sac.core import seeds, tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.images import side_by_side
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.torch_seeds import seeded
from subgoal_sac.datasets import demo_sets
from subgoal_sac.models.learned import Models
from subgoal_sac.perception.encoders.features import FeatureEncoder
from subgoal_sac.rewards.experience import experience_from
from subgoal_sac.rewards.model import RewardModel
from subgoal_sac.rewards.success import SuccessEstimator
from subgoal_sac.runs.devices import find_hardware
from subgoal_sac.runs.saved_models import read_state
from subgoal_sac.video_planner.text import nearest_text

KEPT_EPISODES = 500
REFIT_EPISODES = 20
ESTIMATOR_UPDATES = 1000


@dataclass(frozen=True)
class _Task:
    text: str
    reward: RewardModel
    estimator: SuccessEstimator


class SubgoalProgress:
    """Made by `from_run` or `from_demos`. docs/reward_models.md describes it."""

    max_frames = 1  # the level of progress follows from the latest frame

    def __init__(self, config: Config, encoder: FeatureEncoder, known: Sequence[_Task]) -> None:
        self._config, self._encoder, self._tasks = config, encoder, known

    @classmethod
    def from_run(cls, folder: str | PathLike[str], *, device: str = "auto") -> "SubgoalProgress":
        """The run's latest reward, which stays as it is."""
        state = read_state(Path(folder).expanduser(), best=False)
        config, learner = state["job"].config, state["learner"]
        models = Models.from_state(state["policy"], config, find_hardware(device, config))
        replay = {name: np.asarray(part) for name, part in learner["replay"]["data"].items()}
        # Replay knows whether any of an agent step's simulator steps succeeded.
        real = np.arange(config.horizon) < replay["length"][:, None]
        known, features = [], models.sizes.seen(replay["inputs"])["features"]
        for index, (task, reward) in enumerate(zip(models.tasks, models.rewards, strict=True)):
            ours = real & (replay["task"][:, None] == index)
            demos = [np.asarray(demo) for demo in learner["demos"][index]]
            own, solved = features[:, 1:][ours], replay["success"][ours] > 0
            if not config.learns_embedding:
                rng, flags = seeds.generator(seeds.Stream.EMBEDDING), replay["success"] > 0
                episodes = [
                    (features[row, : steps + 1], np.r_[False, flags[row, :steps]])
                    for row, steps in enumerate(ours.sum(1))
                    if steps
                ]
                reward, seen = _new_reward(config, task.features), features.shape[2]
                experience = experience_from(episodes, seen, rng)
                reward.fit(demos, experience, config.embedding.fit_updates, rng)
            known.append(_Task(task.text, reward, _estimator(demos, own, solved)))
        return cls(config, models.encoder, known)

    @staticmethod
    def from_demos(
        path: str | PathLike[str] | None = None,
        *,
        env_name: str | None = None,
        config: Mapping[str, Any] | None = None,
        device: str = "auto",
    ) -> "SubgoalProgress":
        """Fitted now, and again as episodes pass through a wrapper."""
        if not (path or env_name):
            raise UserError(
                "Give a path of demos, or an env_name whose scripted expert makes them."
            )
        options = load_config(
            None, {**(config or {}), **({"demos.path": str(path)} if path else {})}
        )
        task = env_name and tasks.canonical_name(env_name)
        options = options.for_task(task) if task else options
        with demo_sets.opened(options, task) as (demo_set,):
            encoder = demo_sets.encoder_from_demos(
                [demo_set], options, find_hardware(device, options)
            )
            demos = [features for _, features, _ in demo_set.encoded(encoder)]
        return _Refitted(options, encoder, demos)

    def __call__(self, histories: Sequence[Array], texts: Sequence[str]) -> tuple[Array, Array]:
        progress, success = np.zeros((2, len(histories)))
        for row, (history, text) in enumerate(zip(histories, texts, strict=True)):
            texts = [task.text for task in self._tasks]
            task = self._tasks[nearest_text(self._config.planner.text_encoder, texts, text)]
            features = self.features(history[-1:])
            (progress[row],) = task.reward.progress(task.reward.embedding.embed(features))
            (success[row],) = task.estimator.estimate(features)
        return progress, success

    def features(self, frames: Array) -> Array:
        """`[frames, height, width, 3]` to `[frames, dim]`: an observation for a small network."""
        return self._encoder.features(
            side_by_side(f, *self._config.frame_shape, self._config.render.fit) for f in frames
        )


class _Refitted(SubgoalProgress):
    def __init__(self, config: Config, encoder: FeatureEncoder, demos: list[Array]) -> None:
        plans = np.stack([keyframes(demo, config.sample_per_seq) for demo in demos])
        reward = _new_reward(config, plans)
        estimator = _estimator(demos, demos[0][:0], np.zeros(0, bool))
        super().__init__(config, encoder, [_Task("", reward, estimator)])
        self._demos, self._rng = demos, seeds.generator(seeds.Stream.EMBEDDING)
        self._episodes: deque[tuple[Array, Array]] = deque(maxlen=KEPT_EPISODES)
        self._seen = 0
        self._fit_reward(config.embedding.fit_updates)

    def observe(self, frames: Array, successes: Array) -> None:
        """Takes an ended episode, with the simulator's flag for each frame."""
        self._episodes.append((self.features(frames), np.array(successes, bool)))
        self._seen += 1
        # The first failures matter most: until then, the reward is easily fooled.
        if self._seen % REFIT_EPISODES == 0 or self._seen in (2, 5, 10):
            updates = self._config.embedding.refit_updates
            self._fit_reward(updates)
            own, solved = map(np.concatenate, zip(*self._episodes, strict=True))
            self._tasks[0].estimator.fit(self._demos, own, solved, updates, self._rng)

    def _fit_reward(self, updates: int) -> None:
        own = experience_from(self._episodes, self._demos[0].shape[1], self._rng)
        self._tasks[0].reward.fit(self._demos, own, updates, self._rng)


def _new_reward(config: Config, plans: Array) -> RewardModel:
    if not config.learns_embedding:  # Frames alone have no pose.
        embedding = config.embedding.model_copy(update={"loss": "time"})
        config = config.model_copy(update={"embedding": embedding})
    with seeded():
        return RewardModel(config, plans)


def _estimator(demos: Sequence[Array], own: Array, solved: Array) -> SuccessEstimator:
    with seeded():
        estimator = SuccessEstimator(demos[0].shape[1])
    estimator.fit(demos, own, solved, ESTIMATOR_UPDATES, seeds.generator(seeds.Stream.ESTIMATOR))
    return estimator
