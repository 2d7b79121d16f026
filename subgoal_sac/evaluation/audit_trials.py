"""Good and bad behaviours, scored by a run's reward, from starts that it has never seen."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import console, seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes, moving
from subgoal_sac.core.plans import Moment, Observation
from subgoal_sac.core.records import Demo, Outcomes
from subgoal_sac.datasets.recording import check_expert
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import AgentDriver
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.models.learned import Models
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.rewards.terms import Tracked, tracked

SIDESTEP = 12  # simulator steps at full speed; some 10 cm in Meta-World
HOVERS = 12  # the moments of a demo at which stopping is tried
ENDINGS = ("finishing", "stopping_short")  # scored by discounted value, from the last step on

ReadPoses = Callable[[Array], Array]  # frames, to standardised readings


@dataclass(frozen=True)
class Scored:
    rewards: Array  # [time]
    learned: Array  # [time] the same, without the success flag's term
    solved: bool


def run_trials(models: Models, task: int, pool: EnvPool, count: int) -> dict[str, list[Scored]]:
    """Each behaviour once from each of `count` starts that the expert solves."""
    trials: dict[str, list[Scored]] = defaultdict(list)
    attempts = 0
    with console.ProgressBar("Auditing", count, "starts") as bar:
        while (done := len(trials["demo"])) < count:
            check_expert(pool, done, attempts)
            start = seeds.start(seeds.Stream.AUDIT_START, attempts)
            attempts += 1
            (demo,) = pool.demonstrate([start])
            if demo is not None:
                assert demo.low_dim is not None  # it begins with the robot's own proprioception
                # The tracker takes a waypoint at a time, so a demo is played at the plans' pace.
                shown, stride = np.arange(len(demo.frames)), models.config.stride
                if models.config.has_waypoints:
                    shown, stride = keyframes(shown, models.config.demo_duration), 1
                poses = models.robot.pose_map(
                    demo.low_dim[shown, : len(models.robot.pose_map.angles)]
                )
                whole = _observed(models, task, demo.frames[shown], poses)
                scripts = _aimless(models, pool, start) | _near_misses(demo)
                found = _recut(models, task, whole, stride) | _act(
                    models, task, pool, scripts, start
                )
                for name, trial in found.items():
                    trials[name].append(trial)
                bar.update()
    return dict(trials)


def trials_from_demos(
    models: Models, task: int, pool: EnvPool, demos: Sequence[Demo], read_poses: ReadPoses | None
) -> dict[str, list[Scored]]:
    """For a task with no expert. A video has no clock, so each is played at the plans' pace."""
    trials: dict[str, list[Scored]] = defaultdict(list)
    count = models.config.demo_duration
    for index, demo in enumerate(console.track(demos, "Auditing", len(demos), "demos")):
        frames = demo.frames[keyframes(moving(demo.frames), count)]
        poses = read_poses(frames) if read_poses else np.zeros((count, models.sizes.pose))
        start = seeds.start(seeds.Stream.AUDIT_START, index)
        played = _act(models, task, pool, _aimless(models, pool, start), start)
        for name, trial in (
            _recut(models, task, _observed(models, task, frames, poses), 1) | played
        ).items():
            trials[name].append(trial)
    return dict(trials)


def _recut(models: Models, task: int, whole: list[Observation], stride: int) -> dict[str, Scored]:
    """Behaviours cut from a demo's own frames, of which `stride` make an agent step."""
    last, clock = len(whole) - 1, stride * np.arange(models.config.horizon + 1)
    agent = build_agent(models)
    never, solved = np.zeros(models.config.horizon), 1.0 * (clock[1:] >= last)

    def cut(times: Array, success: Array = never, ends: bool = False) -> Scored:
        episode = Episode(0, 0, task, terminated=ends)
        for time in times:
            episode.add_state(agent.observe(episode.latest, whole[time], task, episode.key))
        return _score(models, episode, success)

    def value(trial: Scored, step: int, steps: float) -> Scored:
        return Scored(steps * trial.rewards[[step]], steps * trial.learned[[step]], trial.solved)

    stops = np.unique(keyframes(np.arange(last), HOVERS))
    hovers, end = [cut(clock.clip(max=stop)) for stop in stops], int(solved.argmax())
    ended = cut(clock[: end + 2].clip(max=last), solved[: end + 1], ends=True)
    return {
        "demo": cut(clock.clip(max=last), solved),
        "hovering": max(hovers, key=lambda trial: trial.rewards.sum()),
        "backwards": cut(last - clock.clip(max=last)),
        "finishing": value(ended, end, 1),
        "stopping_short": value(hovers[-1], -1, 1 / (1 - models.config.sac.discount)),
    }


def _aimless(models: Models, pool: EnvPool, start: int) -> dict[str, Array]:
    config, width = models.config, len(pool.spec.low)
    rng = seeds.generator(seeds.Stream.AUDIT_START, start)
    random = rng.uniform(-1, 1, (config.horizon, width)).repeat(config.stride, axis=0)
    return {"idle": np.zeros((1, width)), "random": random}


def _near_misses(demo: Demo) -> dict[str, Array]:
    assert demo.actions is not None
    heading = np.arctan2(*demo.actions[:, 1::-1].sum(axis=0))
    sidestep = np.zeros((SIDESTEP, demo.actions.shape[1]))
    sidestep[:, :2] = -np.sin(heading), np.cos(heading)
    open_gripper = demo.actions.copy()
    open_gripper[:, -1] = -1
    return {"beside": np.concatenate([sidestep, demo.actions]), "open_gripper": open_gripper}


def _act(
    models: Models, task: int, pool: EnvPool, scripts: dict[str, Array], start: int
) -> dict[str, Scored]:
    """Runs each script of actions in [-1, 1] in the simulator."""
    config = models.config
    episodes = [Episode(key, start, task) for key in range(len(scripts))]
    timed = [pool.spec.from_unit(_to_time_limit(each, config)) for each in scripts.values()]
    list(RolloutRunner(pool, _ScriptDriver(models, pool, timed)).run(episodes))
    return {
        name: _score(models, episode, np.array(episode.successes) / config.stride)
        for name, episode in zip(scripts, episodes, strict=True)
    }


def _to_time_limit(script: Array, config: Config) -> Array:
    """`[agent steps, simulator steps, action]`. After its script, the arm rests and grips on."""
    actions = np.zeros((config.horizon * config.stride, script.shape[1]), np.float32)
    actions[:, -1] = script[-1, -1]
    actions[: len(script)] = script[: len(actions)]
    return actions.reshape(config.horizon, config.stride, -1)


class _ScriptDriver(AgentDriver):
    """Plays the script that an episode's key names, in place of the policy's choices."""

    def __init__(self, models: Models, pool: EnvPool, scripts: list[Array]) -> None:
        super().__init__(pool, models.config, build_agent(models))
        self._scripts = scripts

    def origin(self, episode: Episode) -> tuple[int, int]:
        return episode.start, 0  # the pool has only the audited task

    def act(self, episodes: list[Episode]) -> list[Array]:
        return [self._scripts[episode.key][len(episode.sim_steps)] for episode in episodes]


def _observed(models: Models, task: int, frames: Array, poses: Array) -> list[Observation]:
    proprio = np.zeros(len(models.robot.pose_map.angles))
    seen = build_agent(models).encode_video([Moment(frame, proprio, task) for frame in frames])
    return [replace(obs, pose=pose) for obs, pose in zip(seen, poses, strict=True)]


def _score(models: Models, episode: Episode, success: Array) -> Scored:
    outcomes = Outcomes(
        np.array([len(success)]),
        np.ones((1, len(success))),
        success[None],
        terminated=np.array([episode.terminated]),
    )
    found = Tracked(*(part[None] for part in tracked(episode)))
    labels = models.rewards[episode.task].label(found, outcomes)
    learned = labels.rewards - labels.terms.get("success", 0)
    return Scored(labels.rewards[0], learned[0], bool(success.any()))
