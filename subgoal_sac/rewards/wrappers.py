"""A reward model round a Gymnasium env or vector env. docs/reward_models.md has the options."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from subgoal_sac.config.loading import checked
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import SUCCESS_KEYS
from subgoal_sac.core.success import success_flags
from subgoal_sac.rewards.prediction import Model
from subgoal_sac.rewards.scoring import Scorer, ScoringOptions, Transition

Info = dict[str, Any]


class RewardWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    def __init__(
        self, env: gymnasium.Env[Any, Any], model: Model, text: str = "", **options: Any
    ) -> None:
        RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, model=model, text=text, **options
        )
        super().__init__(env)
        self._scorer = Scorer(model, [text], checked(ScoringOptions, options))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._scorer.begin(0, observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        step = Transition(observation, float(reward), success_flags(info), terminated or truncated)
        verdict = self._scorer.score({0: step})[0]
        # A time-out, not a terminal state: staying solved would have gone on paying.
        truncated = truncated or (verdict.stop and not terminated)
        return observation, verdict.reward, terminated, truncated, info | verdict.info


class VectorRewardWrapper(VectorWrapper[Any, Any, Any, Any, Any]):
    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        model: Model,
        text: str | Sequence[str] = "",
        **options: Any,
    ) -> None:
        super().__init__(env)
        texts = [text] * env.num_envs if isinstance(text, str) else text
        if len(texts) != env.num_envs:
            raise UserError(f"Give one text, or one for each of the {env.num_envs} envs.")
        self._scorer = Scorer(model, texts, checked(ScoringOptions, options))
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._restarting = np.zeros(env.num_envs, bool)  # at the next step
        self._stopped = np.zeros(env.num_envs, bool)  # by a vote, which the envs know nothing of

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, infos = self.env.reset(seed=seed, options=options)
        self._restarting, self._stopped = self._restarting & ~mask, self._stopped & ~mask
        self._begin(mask, observations)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        if self._mode == AutoresetMode.NEXT_STEP and self._stopped.any():
            observations = self._restart(self._stopped, infos)
        live = ~self._restarting
        terminated, truncated = terminated & live, truncated & live
        ended, latest = terminated | truncated, self._split(observations)
        renewed = ended & (self._mode == AutoresetMode.SAME_STEP)
        steps = {
            env: Transition(
                infos["final_obs"][env] if renewed[env] else latest[env],
                float(rewards[env]),
                _flags(infos["final_info"] if renewed[env] else infos, env),
                bool(ended[env]),
            )
            for env in np.flatnonzero(live).tolist()
        }
        rewards, self._stopped = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        for env, verdict in self._scorer.score(steps).items():
            rewards[env], self._stopped[env] = verdict.reward, verdict.stop and not ended[env]
            truncated[env] |= verdict.stop and not terminated[env]
            self._add_info(infos, verdict.info, env)
        if self._mode == AutoresetMode.SAME_STEP and self._stopped.any():
            for env in np.flatnonzero(self._stopped).tolist():
                final = {"final_obs": latest[env], "final_info": _row(infos, env)}
                self._add_info(infos, final, env)
            observations, renewed = self._restart(self._stopped, infos), renewed | self._stopped
        self._begin(renewed | ~live, observations)
        self._restarting = (terminated | truncated) & (self._mode == AutoresetMode.NEXT_STEP)
        return observations, rewards, terminated, truncated, infos

    def _restart(self, mask: Array, infos: Info) -> Any:
        observations, fresh = self.env.reset(options={"reset_mask": mask})
        for env in np.flatnonzero(mask).tolist():
            self._add_info(infos, _row(fresh, env), env)
        return observations

    def _begin(self, mask: Array, observations: Any) -> None:
        for env, observation in enumerate(self._split(observations)):
            if mask[env]:
                self._scorer.begin(env, observation)

    def _split(self, observations: Any) -> list[Any]:
        return list(iterate(self.observation_space, observations))


def _row(infos: Info, env: int) -> Info:
    """One env's own info."""
    return {
        key: _row(values, env) if isinstance(values, dict) else values[env]
        for key, values in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][env]
    }


def _flags(infos: Info, env: int) -> Info:
    def own(values: Any) -> Any:
        if isinstance(values, dict):
            return {key: own(part) for key, part in values.items() if not key.startswith("_")}
        return values[env]

    return success_flags(own({key: infos[key] for key in SUCCESS_KEYS if key in infos}))
