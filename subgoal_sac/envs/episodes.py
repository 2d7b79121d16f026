"""Episodes on one simulator: the time limit, runs of actions, and the frames that are wanted."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from subgoal_sac.core import timing
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import (
    DISTURBANCES,
    Array,
    Demo,
    EnvSpec,
    EpisodeOptions,
    States,
    StepResult,
)
from subgoal_sac.envs.readings import FiniteReadings
from subgoal_sac.envs.simulator import Simulator
from subgoal_sac.envs.stale_pictures import StalePictures

LEARNER = EpisodeOptions()
MOVE_AFTER_STEPS = 12


class Env:
    """What a worker offers for each simulator. Actions are in the simulator's own units."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._settings = simulator.settings
        self._options, self._elapsed, self._reward = LEARNER, 0, 0.0
        self._readings = FiniteReadings(self._settings.name)
        self._pictures = StalePictures(self._settings.name)
        self._move_object: Callable[[], None] | None = None

    def spec(self) -> EnvSpec:
        return self._simulator.spec

    def reset(self, start: int, options: EpisodeOptions = LEARNER, frames: int = 1) -> StepResult:
        self._begin(start, options)
        seen = [self._render()] if frames else [], [self._readings.latest]
        return self._checked(StepResult(*seen, instruction=self._simulator.instruction))

    def restore(
        self, start: int, actions: Sequence[Array], options: EpisodeOptions = LEARNER
    ) -> StepResult:
        """Rebuilds an episode in progress from its start and its actions so far.

        It reports where they led, since noise or an ignored seed may have led elsewhere.
        """
        first = self.reset(start, options, frames=not len(actions))
        return self.step(np.array(actions)) if len(actions) else first

    def step(self, actions: Array, frames: int = 1) -> StepResult:
        """Takes `[steps, action]`, or as many as the episode has left.

        It renders only the last `frames` steps, and the step at which the episode ends early.
        """
        simulator, limit = self._simulator, self._settings.episode_length
        actions = actions[: limit - self._elapsed]
        if not np.isfinite(actions).all():
            raise UserError(
                f"The policy gave an action that is not finite. {self._settings.name} was not "
                "sent it. Check the policy's weights and inputs."
            )
        rendered, states, successes, rewards, corrections = [], [], [], [], {}
        for index, action in enumerate(actions):
            success, ended = self._advance(action)
            # To lose a reading is no outcome of the task, so it counts as a time-out.
            truncated = simulator.truncated if ended else self._readings.lost
            ended |= truncated or (success and self._options.stop_at_success)
            if frames and (ended or len(actions) - index <= frames):
                rendered.append(self._render())
            states.append(self._readings.latest)
            successes.append(success)
            if simulator.correction is not None:
                corrections[index] = simulator.correction
            if self._options.rewards:
                rewards.append(self._reward)
            if ended:
                break
        terminated = ended and not truncated
        timed_out = truncated or (not ended and self._elapsed == limit)
        if terminated or timed_out:
            simulator.check_episode()
        told = simulator.instruction, corrections
        ends = terminated, timed_out
        return self._checked(StepResult(rendered, states, successes, rewards, *ends, *told))

    def _checked(self, result: StepResult) -> StepResult:
        if not self._simulator.spec.repeatable:
            self._pictures.see(result)
        return result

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
        self._options = LEARNER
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

    @timing.stage("physics")
    def _begin(self, start: int, options: EpisodeOptions) -> None:
        if options.rewards:
            self._simulator.report_rewards()
        self._simulator.reset(start)
        if options.absolute_actions:
            self._simulator.use_absolute_actions()
        self._options, self._elapsed, self._reward = options, 0, 0.0
        self._readings.begin(self._simulator.state(options.state))
        self._move_object = self._disturbance(start)

    def _disturbance(self, start: int) -> Callable[[], None] | None:
        """A request that cannot be met is refused before the first step."""
        kind = self._options.disturb
        if kind and kind not in DISTURBANCES:
            raise UserError(f"No disturbance '{kind}'. Choose {' or '.join(DISTURBANCES)}.")
        # A simulator may lay its scene out with the generator that `start` alone would give.
        rng = np.random.default_rng([MOVE_AFTER_STEPS, start])
        self._simulator.bump_camera(rng.uniform(0, 2 * np.pi) if kind == "bump_camera" else None)
        if kind != "move_object":
            return None
        if self._settings.episode_length <= MOVE_AFTER_STEPS:
            raise UserError(f"move_object needs an episode_length over {MOVE_AFTER_STEPS}.")
        return partial(self._simulator.object_mover(), rng)

    @timing.stage("physics")
    def _advance(self, action: Array) -> tuple[bool, bool]:
        if self._move_object and self._elapsed == MOVE_AFTER_STEPS:
            self._move_object()
        self._elapsed += 1
        outcome = self._simulator.step(action)
        self._readings.update(self._simulator.state(self._options.state))
        if np.isfinite(self._simulator.reward):
            self._reward = self._simulator.reward
        return outcome

    @timing.stage("render")
    def _render(self) -> Array:
        size, cameras = self._settings.image_size, self._settings.cameras
        if self._options.disturb == "cover_camera" and self._elapsed:
            return np.zeros((size, size * len(cameras), 3), np.uint8)
        return np.hstack([self._simulator.render(camera) for camera in cameras])
