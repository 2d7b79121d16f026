"""Tries a user's Gymnasium env for a few random episodes, as a run would use it."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from itertools import groupby
from typing import cast

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EpisodeOptions, StepResult
from subgoal_sac.core.tasks import Body
from subgoal_sac.envs.adapters.gym import WHOLE_OBSERVATION, GymSpec
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import RENDERING_NOISE
from subgoal_sac.perception.thumbnails import thumbnails
from subgoal_sac.robots import proprioception
from subgoal_sac.robots.calibration import calibrate
from subgoal_sac.robots.dynamics import Trajectory
from subgoal_sac.robots.random_actions import correlated_noise
from subgoal_sac.robots.rotation_search import find_rotations, unbroken

EPISODES = 12
AGENT_STEPS = 20  # of each episode
LEAST_STEPS = 60  # of them all, for a regression on the actions
BLANK = 1.0  # the standard deviation of a picture's levels


class EnvCheck:
    """A check describes what it found. It raises `UserError` for a fault that would stop a run,
    and `UserWarning` for one that would only harm it."""

    def __init__(self, config: Config, task: str) -> None:
        self._given, self._task, self._stack = config, task, ExitStack()
        self.settings_found: dict[str, str] = {}  # config keys that the user has left out

    def checks(self) -> dict[str, Callable[[], str]]:
        return {
            "env": self.check_env,
            "success": self.check_success,
            "pictures": self.check_pictures,
            "seeding": self.check_seeding,
            "proprioception": self.check_proprioception,
        }

    def check_env(self) -> str:
        return f"{len(self._spec.low)} actions, at most {self._config.episode_length} steps"

    def check_success(self) -> str:
        # The adapter refuses an episode that ends without a success key.
        self._pool.call("reset", _start(0), EpisodeOptions(), 0)
        idle = np.zeros((self._config.episode_length, len(self._spec.low)))
        self._pool.call("step", self._spec.from_unit(idle), 0)
        solved = sum(any(any(r.successes) for r in results) for results, _ in self._episodes)
        return f"info reports it; random actions solve {solved} of {EPISODES} short episodes"

    def check_pictures(self) -> str:
        videos = [np.stack([result.frame for result in results]) for results, _ in self._episodes]
        if max(video[0].std((0, 1)).max() for video in videos) < BLANK:
            raise UserError("The picture is blank. Check the env's camera and lights.")
        if all((video == video[0]).all() for video in videos):
            raise UserError(
                "The picture does not change when the robot acts. Let render() draw the present "
                "state, with the robot in view."
            )
        render, (height, width) = self._config.render, self._spec.picture_size
        fitted = "" if height == width else f", with render.fit={render.fit}"
        return f"{self._spec.picture}, used at {render.image_size} pixels square{fitted}"

    def check_seeding(self) -> str:
        first, again = self._episodes[0][0], self._play(0)[0]
        if not (self._spec.repeatable and len(first) == len(again)) or any(
            np.abs(a.frame.astype(int) - b.frame).max() > RENDERING_NOISE
            for a, b in zip(first, again, strict=True)
        ):
            raise UserWarning(
                "One seed and the same actions gave two different episodes, so runs will not "
                "repeat. If you can, draw all that is random from self.np_random."
            )
        if all((results[0].frame == first[0].frame).all() for results, _ in self._episodes):
            raise UserWarning(
                "Every seed gives the same first picture, so no object gets a keypoint. Vary the "
                "starts with the seed, and keep what varies in view."
            )
        return "a seed decides an episode, and starts differ"

    def check_proprioception(self) -> str:
        episodes = [
            Trajectory(np.array([result.state for result in results], float), actions)
            for results, actions in self._episodes
        ]
        if sum(len(each.actions) for each in episodes) < LEAST_STEPS:
            raise UserWarning("Random episodes end too soon to tell what the actions move.")
        pose_map = find_rotations(episodes)
        pieces, sources = unbroken(episodes, pose_map), pose_map.sources

        def readings(values: Iterable[int]) -> list[int]:
            return sorted({index for value in values for index in sources[value]})

        if name := self._given.env.proprio:
            starts = pose_map.continuous(np.stack([episode.poses[0] for episode in episodes]))
            placed = starts.std(0) > proprioception.LEAST_SPREAD
            loose = proprioception.driven_by_actions(pieces) < proprioception.DRIVEN
            if foreign := readings(np.flatnonzero(placed & loose)):
                raise UserWarning(
                    f"The values at {foreign} of {name} differ between starts and do not follow "
                    "the actions, as an object's or a goal's would. Keep only the robot's in "
                    "env.proprio."
                )
            return f"{name}: {self._describe(name, episodes)}"
        if not (own := readings(proprioception.find_own_values(pieces))):
            offered = ", ".join(f"{k or 'a vector'} ({n})" for k, n in self._spec.vectors.items())
            raise UserWarning(
                f"Nothing in the observation follows the actions; it has {offered or 'no vector'}. "
                "Add the robot's joint or hand positions, and name them in env.proprio. Without "
                "them there is no teacher, and SAC alone seldom learns."
            )
        name = self.settings_found["env.proprio"] = name_values(own, self._spec.vectors)
        robot = self._describe(name, [e._replace(poses=e.poses[:, own]) for e in episodes])
        return f"{name} looks like the robot's own: {robot}"

    def _describe(self, name: str, episodes: list[Trajectory]) -> str:
        frames = [result.frame for results, _ in self._episodes for result in results]
        seen, gripper = thumbnails(np.stack(frames)), self._config.env.gripper
        pose_map, dynamics = calibrate(episodes, seen, Body.UNKNOWN, gripper)
        assert dynamics
        if missed := proprioception.unfollowed_actions(unbroken(episodes, pose_map)):
            raise UserWarning(
                f"No value of {name} follows the actions at {missed}, so the base policy cannot "
                "use them. If they move a gripper or a joint, put its reading in the observation "
                "and in env.proprio."
            )
        return (
            f"{dynamics.arm.sum():.0f} positions and {'a' if dynamics.gripper.size else 'no'} "
            f"gripper, driven by {'targets' if dynamics.absolute else 'velocities or deltas'}"
        )

    @cached_property
    def _config(self) -> Config:
        return self._given.for_task(self._task)

    @cached_property
    def _pool(self) -> EnvPool:
        return self._stack.enter_context(EnvPool(self._config.env_settings(self._task), 1, 1))

    @cached_property
    def _spec(self) -> GymSpec:
        return cast(GymSpec, self._pool.call("spec"))

    @cached_property
    def _episodes(self) -> list[tuple[list[StepResult], Array]]:
        return [self._play(index) for index in range(EPISODES)]

    def _play(self, index: int) -> tuple[list[StepResult], Array]:
        """What the env reported at each agent step, and the actions in [-1, 1]."""
        options = EpisodeOptions("hand" if self._given.env.proprio else WHOLE_OBSERVATION)
        episode = Episode(_start(index), _start(index))
        results = [self._pool.call("reset", episode.start, options)]
        while not results[-1].ended and len(episode.actions) < AGENT_STEPS:
            episode.add_action(correlated_noise(episode, len(self._spec.low)))
            held = np.tile(self._spec.from_unit(episode.actions[-1]), (self._repeat, 1))
            results.append(self._pool.call("step", held))
        return results, np.stack(episode.actions)

    @cached_property
    def _repeat(self) -> int:
        """As in a run, which shortens its agent steps to fit a short time limit."""
        env = self._given.env.model_copy(update={"proprio": self._given.env.proprio or "found"})
        return self._given.model_copy(update={"env": env}).for_task(self._task).action_repeat

    def close(self) -> None:
        self._stack.close()


def name_values(indices: list[int], vectors: dict[str, int]) -> str:
    """As `env.proprio` takes them. `indices` count through all the vectors in turn."""
    places = [(key, index) for key, size in vectors.items() for index in range(size)]
    parts = []
    for (key, _), run in groupby(enumerate(indices), lambda p: (places[p[1]][0], p[1] - p[0])):
        inside = [places[index][1] for _, index in run]
        whole = key and len(inside) == vectors[key]
        parts.append(key if whole else f"{key}[{inside[0]}:{inside[-1] + 1}]")
    return ",".join(parts)


def _start(index: int) -> int:
    return seeds.start(seeds.Stream.TRAINING_START, index)
