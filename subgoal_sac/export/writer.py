"""Writes the folder that `policy.py` reads."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Array
from subgoal_sac.export import policy as loader
from subgoal_sac.export.networks import write_networks
from subgoal_sac.imitation.follower import MOST_STEPS_OFF_PATH
from subgoal_sac.imitation.inverse_dynamics import LOOKAHEAD
from subgoal_sac.rewards.tracker import MIN_SEGMENT
from subgoal_sac.video_planner import regression, starts
from subgoal_sac.video_planner.planner import VideoPlanner
from subgoal_sac.video_planner.scene import motion

Parts = dict[str, dict[str, Any]]
Shape = tuple[int, int]


def check_empty(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} already exists. Give --out a new or empty folder.")


def export(policy: Policy, out: Path) -> None:
    """The folder appears whole, or not at all."""
    config, generator = policy.config, policy.plans.generator
    planner = generator.planner if generator else None
    if not isinstance(planner, VideoPlanner | None):
        raise UserError(f"The outside planner {config.planner.source} cannot be exported.")
    if planner and config.switch.replan_after:
        raise UserError("An exported policy plans once, but this run has switch.replan_after.")
    settings = {
        "format_version": loader.FORMAT_VERSION,
        "texts": [task.text for task in policy.plans.tasks],
        "cameras": len(config.render.camera.split(",")),
        **config.render.model_dump(include={"image_size", "fit"}),
        **config.model_dump(include={"action_repeat", "chunk_len", "frame_stack", "epsilon"}),
        "stride": config.stride,
        "horizon": config.horizon,
        "sampling_steps": config.planner.sampling_steps,
        "reward_targets": config.switch.reward_targets,
        "lookahead": LOOKAHEAD,
        "most_off": MOST_STEPS_OFF_PATH,
        "min_segment": MIN_SEGMENT,
    }
    parts = _robot(policy)
    for task in range(len(policy.plans.tasks)):
        parts |= _task(policy, task)
    for name, more in _video(policy, planner).items() if planner else ():
        parts[name] = parts.get(name, {}) | more
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        (folder := Path(scratch, "whole")).mkdir()
        settings["networks"] = write_networks(policy, planner, folder)
        arrays = {f"{name}/{key}": x for name, part in parts.items() for key, x in part.items()}
        np.savez_compressed(folder / "arrays.npz", **arrays)
        (folder / "policy.json").write_text(json.dumps(settings, indent=2) + "\n", "utf-8")
        shutil.copyfile(loader.__file__, folder / "policy.py")
        folder.replace(out)


def _robot(policy: Policy) -> Parts:
    scale = policy.obs_encoder.scale_proprio
    robot = {"mean": scale.mean, "basis": np.zeros((0, 0)) if scale.basis is None else scale.basis}
    if not policy.follower:
        return {"robot": robot}
    dynamics, shape = policy.follower.dynamics, policy.config.frame_shape
    seen = starts.HEIGHT, starts.HEIGHT * shape[1] // shape[0]
    return {
        "robot": robot | dynamics._asdict() | {"arm": dynamics.arm, "unit": dynamics.unit},
        "start": _filter(shape, seen),
        "blur": _thinning(seen, starts.THINNING, starts.BLUR / starts.THINNING),
    }


def _task(policy: Policy, index: int) -> Parts:
    task, reward = policy.plans.tasks[index], policy.rewards[index]
    own = {"bounds": task.bounds, "plans": task.plans, "targets": reward.tracker.targets[0]}
    parts: Parts = {str(index): own}
    if paths := policy.plans.paths.get(index):
        if policy.config.embedding.loss == "time":
            own["targets"] = (paths.times / paths.times[-1])[:, None]
        own |= {"paths": paths.demos, "times": paths.times, "ways": paths.ways}
        own |= dict(zip(("starts", "start_ways", "told"), paths.starts, strict=True))
        own |= paths.models[0].encoder._asdict()
        parts[str(index)] |= {"pose_scale": reward.pose_scale, "colour_width": 2 * starts.CHANGE**2}
        for way, model in enumerate(paths.models):
            parts[f"{index}.{way}"] = {k: x for k, x in model._asdict().items() if k != "encoder"}
    return parts


def _video(policy: Policy, planner: VideoPlanner) -> Parts:
    assert policy.plans.generator
    shape, (height, width) = policy.config.frame_shape, planner.scene.first.shape[2:]
    parts: Parts = {
        "adapter": policy.plans.generator.adapter._asdict(),
        "video": {"change": motion(torch.zeros(()), planner.scene.change).numpy()},
        "shrink": _filter(shape, (height, width)),
        "enlarge": _filter((height, width), shape),
        "thin": _thinning((height, width), regression.THINNING, regression.BLUR),
    }
    for index, task in enumerate(policy.plans.tasks):
        code, ways = planner.code([task.text]), planner.ways(task.text)
        parts[str(index)] = {"code": np.zeros((1, 1)) if code is None else code.numpy()}
        paths = policy.plans.paths.get(index)
        for way in range(len(paths.models) if paths else 1) if ways else ():
            fit = ways[way % len(ways)]
            more = {"firsts": fit.starts, "free_mean": regression.FREE_MEAN}
            parts[f"{index}.{way}"] = fit.state() | more
    return parts


def _thinning(shape: Shape, factor: int, blur: float) -> dict[str, Array]:
    def blurred(matrix: Array) -> Array:
        return cv2.GaussianBlur(matrix, (1, 0), sigmaX=blur, sigmaY=blur)

    return _filter(shape, (shape[0] // factor, shape[1] // factor), blurred)


def _filter(
    old: Shape, new: Shape, then: Callable[[Array], Array] = np.asarray
) -> dict[str, Array]:
    """`images.resize`, and what follows it down each column, as a matrix for each axis."""
    method = cv2.INTER_AREA if old[0] > new[0] else cv2.INTER_LINEAR
    return {
        axis: then(
            cv2.resize(np.eye(before, dtype=np.float32), (before, after), interpolation=method)
        )
        for axis, before, after in zip(("rows", "columns"), old, new, strict=True)
    }
