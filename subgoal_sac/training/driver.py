"""Drives training episodes, in which a follower is asked at each step and SAC explores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from subgoal_sac.agents.guidance import Guidance
from subgoal_sac.core import timing
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.evaluation.agent_driver import AgentDriver
from subgoal_sac.models.learned import Models
from subgoal_sac.teachers.exploration import TrajectoryNoise, action_noise


@dataclass
class TrainingDriver(AgentDriver):
    models: Models
    guidance: Sequence[Guidance]  # by task

    def plan_noise(self, episode: Episode) -> TrajectoryNoise | None:
        dynamics, prior = self.models.robot.dynamics, self.models.tasks[episode.task].prior
        if not (episode.collecting and dynamics and prior):
            return None
        uncertainty, options = prior.uncertainty[: prior.end + 1], self.config.practice
        return TrajectoryNoise(dynamics, uncertainty, options.noise, options.search, episode.key)

    @timing.stage("act")
    def choose(self, episode: Episode) -> Array:
        assert episode.latest
        episode.taught.append(self.agent.teach(episode.latest))
        if episode.by_teacher:  # Where it cannot be asked, its copy plays without noise.
            return episode.taught[-1] if self.config.follows else super().choose(episode)
        noise = action_noise(episode.key, self.config.horizon, self.agent.action_dim)
        noise = noise[len(episode.actions)]
        dynamics, prior = self.models.robot.dynamics, self.models.tasks[episode.task].prior
        if dynamics and prior:
            noise = noise * np.tile(dynamics.action_units(prior.paths), self.config.chunk_len)
        own, added = self.guidance[episode.task].noise(self.config)
        return self.agent.act(episode.latest, np.array([own * noise], np.float32), added * noise)[0]
