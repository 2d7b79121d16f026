"""Which action takes the robot to a given pose, learned from its own episodes in hindsight."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.regression import ridge

# Set by hand, on validation starts of the tasks that the method was tuned on.
LOOKAHEAD = 2  # agent steps to the pose that is aimed at; 1 overshoots on contact
REWEIGHTINGS = 5
ABSOLUTE_GAIN = 0.7  # the pose itself is an input only if that cuts the error to this share
GRIP = 0.7  # of the full force
DWELL = 4  # agent steps that the arm waits for a gripper, at most
TARGET_STEP = 0.2  # random targets swing an arm far more than a task does, so its units shrink
LONGEST_MOVE = 0.4  # of such a target in an agent step, where its range is from -1 to 1
LEAST_USED = 0.25  # times the exploration noise of the action that the demos use most
BLOCKED = (0.15, 0.85)  # of a gripper's travel: where it rests only if it holds something
LEAST_HOLD = 0.15  # of a demo


class Trajectory(NamedTuple):
    poses: Array  # [time + 1, proprio]
    actions: Array  # [time, action] in [-1, 1]


class InverseDynamics(NamedTuple):
    """Linear, so it holds far from the data. Actions may be velocities, deltas or targets.

    A gripper is handled apart: to hold a thing it must squeeze past the opening that is seen.
    """

    weights: Array  # [3 * arm readings + 1, arm actions]
    reach: Array  # [proprio] the typical change in an agent step; 0 if it is not steered
    gripper: Array  # the open reading, the closed one, and the action that closes; or nothing
    absolute: bool = False  # whether actions are targets
    dwell: int = DWELL

    @classmethod
    def fit(cls, episodes: Sequence[Trajectory], has_gripper: bool) -> "InverseDynamics":
        """Each step is relabelled as if the pose that it led to had been its subgoal."""
        arm = slice(-1 if has_gripper else None)
        rows = [_inputs(*(p[:, arm] for p in _hindsight(episode.poses))) for episode in episodes]
        inputs, actions = np.concatenate(rows), np.concatenate([e.actions for e in episodes])
        changes = np.concatenate([np.diff(episode.poses, axis=0) for episode in episodes])
        relative = np.arange(inputs.shape[1]) < 2 * (inputs.shape[1] // 3)
        weights, error = _robust_fit(inputs * relative, actions[:, arm])
        placed, placed_error = _robust_fit(inputs, actions[:, arm])
        targets, reach = placed_error < ABSOLUTE_GAIN * error, changes.std(0)
        if absolute := bool(targets.mean() > 0.5):
            # Given how the next target differs, the fit is that of a target which is held.
            turns = np.concatenate(
                [np.diff(e.actions, axis=0, append=e.actions[-1:]) for e in episodes]
            )
            weights = _robust_fit(np.c_[inputs, turns[:, arm]], actions[:, arm])[0][: len(weights)]
            reach[arm] *= TARGET_STEP
        else:
            weights = np.where(targets, placed, weights)
        gripper, dwell = np.zeros(0), DWELL
        if has_gripper:
            openings = np.concatenate([episode.poses[1:, -1] for episode in episodes])
            closing = -np.sign(np.cov(actions[:, -1], openings)[0, 1])
            gripper = np.array([*np.quantile(openings, [0.98, 0.02]), GRIP * closing])
            fastest = np.quantile(np.abs(changes[:, -1]), 0.95) + 1e-9
            dwell = min(DWELL, int(np.ceil((gripper[0] - gripper[1]) / fastest)))
        return cls(weights, reach, gripper, absolute, dwell)

    def with_gripper_polarity(self, demos: Sequence[Array]) -> "InverseDynamics":
        """Knows which end of a gripper is open: the one that it leaves to stop on an object."""
        if not self.gripper.size:
            return self
        votes = 0.0
        for closure in (self.closure(demo)[:, -1] for demo in demos):
            blocked = np.r_[False, (closure > BLOCKED[0]) & (closure < BLOCKED[1]), False]
            begins, ends = np.flatnonzero(np.diff(blocked)).reshape(-1, 2).T
            if (ends - begins).max(initial=0) >= LEAST_HOLD * len(closure):
                first = begins[(ends - begins).argmax()]
                votes += np.sign(closure[first - 1] - 0.5) if first else 0
        if votes <= len(demos) / 2:
            return self
        return self._replace(gripper=self.gripper[[1, 0, 2]] * [1, 1, -1])

    def trusting(self, trust: Array) -> "InverseDynamics":
        """A goal that is doubted in some reading still steers that, but hardly the others."""
        count, weights = len(self.weights) // 3, self.weights.copy()
        own = np.arange(count)[:, None] == np.abs(weights[:count]).argmax(0)
        weights[:count] *= np.where(own, 1, trust[:count, None])
        return self._replace(weights=weights)

    def action_units(self, paths: Array) -> Array:
        """`[action]`: the size of a fair correction to `paths` `[demos, time, pose]`, against the
        largest. A wrist that they hardly turn would only be thrown off by a large one."""
        moves = np.diff(paths, axis=1)[..., : len(self.weights) // 3]
        used = np.abs(moves @ self.weights[: moves.shape[2]]).mean((0, 1))
        arm = np.sqrt(used / (used.max() + 1e-9)).clip(LEAST_USED)
        return np.r_[arm, [1] * bool(self.gripper.size)]

    @property
    def arm(self) -> Array:
        """`[proprio]`: 1 for the arm's readings, and 0 for the gripper's."""
        return 1.0 * (np.arange(len(self.reach)) < len(self.reach) - bool(self.gripper.size))

    @property
    def unit(self) -> Array:
        """`[proprio]`: divides a change into agent steps, or into 0 where it is not steered."""
        return np.where(self.reach > 0, self.reach, np.inf)

    @property
    def scale(self) -> Array:
        """`[proprio]`: turns the arm's readings into agent steps, and the gripper's into 0."""
        return self.arm / self.unit

    def action(self, previous: Array, pose: Array, waypoint: Array) -> Array:
        """`[batch, action]`. A waypoint's gripper value is a command: 0 opens, and 1 closes."""
        arm = slice(-1 if self.gripper.size else None)
        moves = _inputs(previous[:, arm], pose[:, arm], waypoint[:, arm]) @ self.weights
        if not self.absolute:
            moves /= np.abs(moves).max(axis=1, keepdims=True).clip(1)  # keeps the direction
        moves = moves.clip(-1, 1)
        if not self.gripper.size:
            return moves
        closing = self.gripper[2]
        return np.c_[moves, np.where(waypoint[:, -1] > 0.5, closing, -np.sign(closing))]

    def goals(self, path: Array, times: Array) -> Array:
        """What to aim at from each of the waypoints `times`."""
        goals = path[(times + LOOKAHEAD).clip(max=len(path) - 1)]
        if self.gripper.size:  # it needs no lead, since the path waits for it
            goals[:, -1] = path[(times + 1).clip(max=len(path) - 1), -1]
        return goals

    def closure(self, poses: Array) -> Array:
        """The poses, with the gripper's reading as a share of its travel: 0 is open."""
        if not self.gripper.size:
            return poses
        opened, closed, _ = self.gripper
        share = (opened - poses[..., -1:]) / (opened - closed or 1)
        return np.concatenate([poses[..., :-1], share], axis=-1)


def as_moves(dynamics: InverseDynamics | None, poses: Array, actions: Array) -> Array:
    """Flat chunks as SAC takes them: a target counts from the one that would hold the pose.

    Otherwise a network would spend its precision on where the arm is, and not on where it goes.
    """
    origin, unit = _move_axes(dynamics, poses, actions.shape[-1])
    return ((actions - origin) / unit).astype(actions.dtype)


def as_actions(dynamics: InverseDynamics | None, poses: Array, moves: Array) -> Array:
    origin, unit = _move_axes(dynamics, poses, moves.shape[-1])
    return (origin + unit * moves).clip(-1, 1).astype(np.float32)


def _move_axes(dynamics: InverseDynamics | None, poses: Array, width: int) -> tuple[Any, Any]:
    if not (dynamics and dynamics.absolute):
        return 0, 1
    count, gripper = len(dynamics.weights) // 3, int(bool(dynamics.gripper.size))
    held = poses[..., :count] @ dynamics.weights[2 * count : -1] + dynamics.weights[-1]
    origin = np.concatenate([held, np.zeros((*held.shape[:-1], gripper))], axis=-1)
    unit = np.r_[[LONGEST_MOVE] * held.shape[-1], [1] * gripper]
    return np.tile(origin, width // len(unit)), np.tile(unit, width // len(unit))


def _hindsight(poses: Array) -> tuple[Array, Array, Array]:
    time = np.arange(len(poses) - 1)
    return poses[(time - 1).clip(0)], poses[time], poses[(time + LOOKAHEAD).clip(0, len(time))]


def _inputs(previous: Array, pose: Array, goal: Array) -> Array:
    return np.c_[goal - pose, pose - previous, pose, np.ones(len(pose))]


def _robust_fit(inputs: Array, targets: Array) -> tuple[Array, Array]:
    """Least absolute error, since an arm that meets a wall says nothing of how it moves."""
    trust = np.ones((len(inputs), 1))
    for _ in range(REWEIGHTINGS):
        penalty = 1e-3 * (trust * inputs**2).sum(0) + 1e-9
        weights = ridge(inputs, targets, penalty, trust)
        errors = np.abs(inputs @ weights - targets)
        trust = 1 / errors.mean(axis=1, keepdims=True).clip(0.03)
    return weights, errors.mean(0)
