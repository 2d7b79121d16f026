"""Between the simulator's pictures, states and actions and those that a policy knows."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from subgoal_sac.core import tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.images import flip, resize
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.evaluation.policies.interface import finite
from subgoal_sac.evaluation.policies.options import Options

BOUND_KEYS = {"min_max": ("min", "max"), "quantile": ("q01", "q99")}
ACTION_KEYS, STATE_KEYS = ("action", "actions"), ("state", "proprio", "observation.state")
# As shares of an action's range. A regressor overshoots a little; far more means other units.
ROUNDING, MAX_OVERSHOOT = 1e-6, 0.1


@dataclass(frozen=True)
class Bounds:
    low: Array
    high: Array
    mask: Array  # False leaves a value as it is

    def cut_to(self, width: int) -> "Bounds":
        """Without the zeros that pad them to a model's width, as openpi's are."""
        if len(self.low) < width or self.low[width:].any() or self.high[width:].any():
            raise UserError(f"--stats has bounds for {len(self.low)} values, not {width}.")
        return Bounds(self.low[:width], self.high[:width], self.mask[:width])

    def normalise(self, values: Array) -> Array:
        scaled = 2 * (values - self.low) / (self.high - self.low + 1e-8) - 1
        return np.where(self.mask, scaled.clip(-1, 1), values).astype(values.dtype)

    def restore(self, values: Array) -> Array:
        raw = (values + 1) / 2 * (self.high - self.low + 1e-8) + self.low
        return np.where(self.mask, raw, values)


def read_bounds(options: Options) -> tuple[Bounds | None, Bounds | None]:
    """Of actions and of states, from a file as OpenVLA, openpi or LeRobot writes it."""
    if (options.normalisation == "none") != (not options.stats):
        raise UserError("--normalisation and --stats go together.")
    if options.stats_key and not options.stats:
        raise UserError("--stats_key names a data set in a file. Pass --stats.")
    if not options.stats:
        return None, None

    def bounds(entry: dict[str, Any]) -> Bounds:
        rows = [entry[key] for key in BOUND_KEYS[options.normalisation]]
        low, high, mask = np.array([*rows, entry.get("mask", np.ones(len(rows[0])))], float)
        if not np.isfinite([low, high]).all() or (low > high).any():
            raise ValueError("its bounds must be finite, and in order")
        return Bounds(low, high, mask > 0)

    try:
        tree = json.loads(Path(options.stats).read_bytes())
        names = []
        while not any(key in tree for key in ACTION_KEYS):
            if options.stats_key not in tree and len(tree) != 1:
                raise ValueError(f"pass --stats_key with one of {', '.join(tree)}")
            names.append(options.stats_key if options.stats_key in tree else next(iter(tree)))
            tree = tree[names[-1]]
        if options.stats_key not in ("", *names):
            raise ValueError(f"it has no data set '{options.stats_key}'. Drop --stats_key")
        actions, states = (
            next((bounds(tree[key]) for key in keys if key in tree), None)
            for keys in (ACTION_KEYS, STATE_KEYS)
        )
    except json.JSONDecodeError as error:
        raise UserError(f"{options.stats} is not valid JSON: {error}") from None
    except (OSError, ValueError, LookupError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise UserError(f"Cannot read the bounds in {options.stats}: {cause}") from None
    return actions, states


class Conventions:
    def __init__(self, options: Options, task: str, spec: EnvSpec) -> None:
        self._options, self._task, self._spec = options, task, spec
        bounds, self._state_bounds = read_bounds(options)
        self._arms = tasks.arms(task)
        self._width = len(spec.low) + 3 * self._arms * (options.actions == "absolute_6d")
        self.action_bounds = bounds.cut_to(self._width) if bounds else None
        self._padded_width = len(bounds.low) if bounds else self._width

    def images(self, frames: Array, camera: str = "") -> Array:
        """One camera's `[history, size, size, 3]`; by default the task's fixed camera's."""
        options, side, family = self._options, frames.shape[1], tasks.family(self._task)
        if options.rotate and (camera or family.camera) not in family.turned_cameras:
            # robosuite's raw picture is ours with its rows reversed, so the turn only mirrors ours.
            way = "horizontal" if family.draws_states else "both"
            frames = np.stack([flip(frame, way) for frame in frames])
        if options.crop < 1:
            kept, middle = max(1, round(side * options.crop**0.5)), (side - 1) / 2
            frames = np.stack(
                [cv2.getRectSubPix(f, (kept, kept), (middle, middle)) for f in frames]
            )
        return resize(frames, options.image_size or side, options.image_size or side)

    def state(self, states: Array) -> Array:
        bounds = self._state_bounds
        return bounds.cut_to(states.shape[-1]).normalise(states) if bounds else states

    def raw_actions(self, name: str, chunks: Array) -> Array:
        if chunks.shape[-1] not in (self._width, self._padded_width):
            raise UserError(
                f"{name} gave actions of {chunks.shape[-1]} values, but {self._task} takes "
                f"{self._width} with --actions={self._options.actions}."
            )
        chunks = finite(name, chunks[..., : self._width])
        return self.action_bounds.restore(chunks) if self.action_bounds else chunks

    def beyond_range(self, name: str, actions: Array) -> list[bool]:
        """Which of raw `[steps, action]` will be clipped. Those far out of range are refused."""
        if self._options.actions != "native":  # Poses have no declared range.
            return [False] * len(actions)
        sent, low, high = self._converted(actions), self._spec.low, self._spec.high
        excess = np.maximum(low - sent, sent - high) / np.maximum(high - low, ROUNDING)
        if excess.max() > MAX_OVERSHOOT and not self._options.clip_actions:
            step, index = np.unravel_index(excess.argmax(), excess.shape)
            raise UserError(
                f"{name} gave {sent[step, index]:.4g} for action {index}, but {self._task} takes "
                f"{low[index]:.4g} to {high[index]:.4g}. If it uses other units, see "
                "--normalisation and --actions. If it relies on clipping, pass --clip_actions."
            )
        return [bool(beyond) for beyond in excess.max(axis=1) > ROUNDING]

    def for_simulator(self, actions: Array) -> Array:
        """From raw `[steps, action]`."""
        sent, spec = finite("the policy", self._converted(actions)), self._spec
        if self._options.actions == "native":
            return sent.clip(spec.low, spec.high).astype(spec.low.dtype)
        return sent

    def _converted(self, actions: Array) -> Array:
        options, spec = self._options, self._spec
        if options.actions == "absolute_6d":
            arms = np.hsplit(actions, self._arms)
            actions = np.hstack(
                [np.hstack([a[:, :3], _axis_angle(a[:, 3:9]), a[:, 9:]]) for a in arms]
            )
        if options.gripper_from_zero or options.binarise_gripper or options.invert_gripper:
            columns = np.arange(1, self._arms + 1) * len(spec.low) // self._arms - 1
            grip = 2 * actions[:, columns] - 1 if options.gripper_from_zero else actions[:, columns]
            grip = np.where(grip > 0, 1, -1) if options.binarise_gripper else grip
            grip = -grip if options.invert_gripper else grip
            actions = actions.copy()
            actions[:, columns] = EnvSpec(spec.low[columns], spec.high[columns]).from_unit(grip)
        return actions


def _axis_angle(six: Array) -> Array:
    """From a rotation matrix's first two rows, which need be neither unit nor orthogonal."""
    rows = six[:, :3], np.cross(np.cross(six[:, :3], six[:, 3:]), six[:, :3])
    lengths = np.linalg.norm(rows, axis=2, keepdims=True)
    if lengths.min() < 1e-9:
        raise UserError("A 6D rotation needs two vectors that are neither zero nor parallel.")
    first, second = rows / lengths
    return Rotation.from_matrix(np.stack([first, second, np.cross(first, second)], 1)).as_rotvec()
