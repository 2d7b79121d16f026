"""Episodes on one simulator: the time limit, runs of actions, and one frame for each run."""

from collections.abc import Sequence

import numpy as np

from subgoal_sac import timing
from subgoal_sac.envs.simulator import Simulator
from subgoal_sac.records import Array, Demo, EnvSpec, Played, States, Step, Watch


class Env:
    """Actions lie in [-1, 1] here, and in the simulator's own units in a demo."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._settings = simulator.settings
        self._elapsed = 0

    def spec(self) -> EnvSpec:
        return self._simulator.spec

    def reset(self, start: int) -> Step:
        self.restore(start, np.empty(0))
        return Step(self._render(), self._simulator.hand())

    @timing.stage("physics")
    def restore(self, start: int, actions: Array) -> None:
        """Rebuilds an episode in progress from its start and its `[steps, action]` so far."""
        self._simulator.reset(start)
        for action in actions:
            self._simulator.step(self.spec().from_unit(action))
        self._elapsed = len(actions)

    def advance(self, actions: Array, blind: bool = False) -> Step:
        """Takes `[steps, action]`, or as many as the episode has left."""
        return self.execute(self.spec().from_unit(actions), blind)

    def execute(self, actions: Array, blind: bool = False) -> Step:
        """The same in the simulator's own units."""
        flags, terminated, limit = [], False, self._settings.episode_length
        with timing.stage("physics"):
            for action in actions[: limit - self._elapsed]:
                success, terminated = self._simulator.step(action)
                flags.append(success)
                if terminated:
                    break
        truncated = terminated and self._simulator.truncated
        terminated &= not truncated
        self._elapsed += len(flags)
        return Step(
            np.zeros((0, 0, 3), np.uint8) if blind else self._render(),
            self._simulator.hand(),
            sim_steps=len(flags),
            successes=sum(flags),
            success=flags[-1],
            terminated=terminated,
            timed_out=truncated or (not terminated and self._elapsed == limit),
        )

    def begin(self, start: int, watch: Watch, frames: int) -> Played:
        """`reset`, for an evaluation."""
        self._watch = watch
        self._simulator.report_rewards()
        self.restore(start, np.empty(0))
        if watch.absolute_actions:
            self._simulator.use_absolute_actions()
        first = [self._render()] if frames else []
        return Played(first, [self._simulator.state(watch.state)], [], [], ended=False)

    def play(self, actions: Array, frames: int) -> Played:
        """Draws only the last `frames` steps, and the step at which the episode ends early."""
        actions = actions[: self._settings.episode_length - self._elapsed]
        drawn, states, rewards, flags = [], [], [], []
        for index, action in enumerate(actions):
            success, ended = self._simulator.step(action)
            self._elapsed += 1
            ended |= success and self._watch.stop_at_success
            if frames and (ended or len(actions) - index <= frames):
                drawn.append(self._render())
            states.append(self._simulator.state(self._watch.state))
            rewards.append(self._simulator.reward)
            flags.append(success)
            if ended:
                break
        ended |= self._elapsed == self._settings.episode_length
        return Played(drawn, states, rewards, flags, ended)

    def demonstrate(self, start: int) -> Demo | None:
        """The scripted expert's episode up to its first success, or None if it fails."""
        frames, actions = [self.reset(start).frame], []
        states = [self._simulator.state("low_dim")]
        while True:
            actions.append(self._simulator.expert_action())
            step = self.execute(actions[-1][None])
            frames.append(step.frame)
            states.append(self._simulator.state("low_dim"))
            if step.success:
                return Demo(np.stack(frames), np.stack(actions), np.stack(states))
            if step.terminated or step.timed_out:
                return None

    def film(self, states: States) -> Array:
        """A frame for each recorded state."""
        return np.stack([self._render() for _ in self._simulator.pose(states)])

    def measure(self, states: States) -> Array:
        """The low-dimensional state for each recorded one."""
        return np.stack([self._simulator.state("low_dim") for _ in self._simulator.pose(states)])

    def first_views(self, start: int, cameras: Sequence[str]) -> list[Array]:
        self._simulator.reset(start)
        return [self._simulator.render(camera) for camera in cameras]

    def timings(self) -> dict[str, float]:
        """Of the whole worker."""
        return dict(timing.seconds)

    @timing.stage("render")
    def _render(self) -> Array:
        return np.hstack([self._simulator.render(camera) for camera in self._settings.cameras])
