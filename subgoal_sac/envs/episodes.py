"""Episodes on one simulator: the time limit, runs of actions, and one frame for each run."""

import numpy as np

from subgoal_sac import timing
from subgoal_sac.records import Array, Demo, Simulator, Step


class Env:
    def __init__(self, simulator: Simulator, episode_length: int) -> None:
        self._simulator = simulator
        self._episode_length = episode_length
        self._elapsed = 0

    def action_dim(self) -> int:
        return self._simulator.action_dim

    def reset(self, start: int) -> Step:
        self.restore(start, np.empty(0))
        return Step(self._render(), self._simulator.hand())

    @timing.stage("physics")
    def restore(self, start: int, actions: Array) -> None:
        """Rebuilds an episode in progress from its start and its `[steps, action]` so far."""
        self._simulator.reset(start)
        for action in actions:
            self._simulator.step(action)
        self._elapsed = len(actions)

    def advance(self, actions: Array) -> Step:
        """Takes `[steps, action]`, or as many as the episode has left."""
        flags, terminated = [], False
        with timing.stage("physics"):
            for action in actions[: self._episode_length - self._elapsed]:
                success, terminated = self._simulator.step(action)
                flags.append(success)
                if terminated:
                    break
        self._elapsed += len(flags)
        return Step(
            self._render(),
            self._simulator.hand(),
            sim_steps=len(flags),
            successes=sum(flags),
            success=flags[-1],
            terminated=terminated,
            timed_out=not terminated and self._elapsed == self._episode_length,
        )

    def demonstrate(self, start: int) -> Demo | None:
        """The scripted expert's episode up to its first success, or None if it fails."""
        steps, actions = [self.reset(start)], []
        while True:
            actions.append(self._simulator.expert_action())
            steps.append(step := self.advance(actions[-1][None]))
            if step.success:
                frames, hand = [s.frame for s in steps], [s.hand for s in steps]
                return Demo(np.stack(frames), np.stack(actions), np.stack(hand))
            if step.terminated or step.timed_out:
                return None

    def timings(self) -> dict[str, float]:
        """Of the whole worker."""
        return dict(timing.seconds)

    @timing.stage("render")
    def _render(self) -> Array:
        return self._simulator.render()
