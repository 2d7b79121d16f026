"""Episodes on one simulator: the time limit, runs of actions, and the frames that are wanted."""

from collections.abc import Sequence

import numpy as np

from subgoal_sac.core.records import Array, Demo, EnvSpec, EpisodeOptions, States, StepResult
from subgoal_sac.envs.simulator import Simulator
from subgoal_sac.utils import timing

LEARNER = EpisodeOptions()


class Env:
    """What a worker offers for each simulator. Actions are in the simulator's own units."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._settings = simulator.settings
        self._options, self._elapsed = LEARNER, 0

    def spec(self) -> EnvSpec:
        return self._simulator.spec

    def reset(self, start: int, options: EpisodeOptions = LEARNER, frames: int = 1) -> StepResult:
        self.restore(start, [], options)
        return StepResult([self._render()] if frames else [], [self._state()])

    @timing.stage("physics")
    def restore(
        self, start: int, actions: Sequence[Array], options: EpisodeOptions = LEARNER
    ) -> None:
        """Rebuilds an episode in progress from its start and its actions so far."""
        if options.rewards:
            self._simulator.report_rewards()
        self._simulator.reset(start)
        if options.absolute_actions:
            self._simulator.use_absolute_actions()
        for action in actions:
            self._simulator.step(action)
        self._options, self._elapsed = options, len(actions)

    def step(self, actions: Array, frames: int = 1) -> StepResult:
        """Takes `[steps, action]`, or as many as the episode has left.

        It renders only the last `frames` steps, and the step at which the episode ends early.
        """
        simulator, limit = self._simulator, self._settings.episode_length
        actions = actions[: limit - self._elapsed]
        rendered, states, successes, rewards = [], [], [], []
        for index, action in enumerate(actions):
            with timing.stage("physics"):
                success, ended = simulator.step(action)
            truncated = ended and simulator.truncated
            ended |= success and self._options.stop_at_success
            if frames and (ended or len(actions) - index <= frames):
                rendered.append(self._render())
            states.append(self._state())
            successes.append(success)
            if self._options.rewards:
                rewards.append(simulator.reward)
            if ended:
                break
        self._elapsed += len(states)
        terminated = ended and not truncated
        timed_out = truncated or (not ended and self._elapsed == limit)
        return StepResult(rendered, states, successes, rewards, terminated, timed_out)

    def demonstrate(self, start: int) -> Demo | None:
        """The scripted expert's episode, until its success has held; or None if it fails."""
        results, actions = [self.reset(start, EpisodeOptions(state="low_dim"))], []
        held = 0
        while not results[-1].ended:
            actions.append(self._simulator.expert_action())
            results.append(self.step(actions[-1][None]))
            held = held + 1 if results[-1].successes[-1] else 0
            if held > self._simulator.held_steps:
                frames, states = [r.frame for r in results], [r.state for r in results]
                return Demo(np.stack(frames), np.stack(actions), np.stack(states))
        return None

    def render_states(self, states: States) -> Array:
        """A frame for each recorded state."""
        return np.stack([self._render() for _ in self._simulator.pose(states)])

    def measure(self, states: States) -> Array:
        """The low-dimensional state for each recorded one."""
        return np.stack([self._simulator.state("low_dim") for _ in self._simulator.pose(states)])

    def first_views(self, start: int, cameras: Sequence[str]) -> list[Array]:
        self._simulator.reset(start)
        return [self._simulator.render(camera) for camera in cameras]

    def timings(self) -> dict[str, float]:
        """The seconds that the whole worker has spent in each stage."""
        return dict(timing.seconds)

    def _state(self) -> Array:
        return self._simulator.state(self._options.state)

    @timing.stage("render")
    def _render(self) -> Array:
        return np.hstack([self._simulator.render(camera) for camera in self._settings.cameras])
