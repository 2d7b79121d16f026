"""Writes the folder that `policy.py` reads."""

import json
import tempfile
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.export import runtime
from subgoal_sac.export.networks import write_networks
from subgoal_sac.utils import storage
from subgoal_sac.video_planner import frame_regression
from subgoal_sac.video_planner.pixel_planner import VideoPlanner
from subgoal_sac.video_planner.scene import motion

Shape = tuple[int, int]

PACKAGE = "subgoal_sac"
# All that `runtime` imports of the package. Import-linter keeps them to NumPy and ONNX Runtime.
MODULES = (
    "agent assembly control/follower core/arrays core/plans core/seeds export/runtime "
    "perception/keypoints perception/observation rewards/tracker rewards/waypoint_tracker "
    "robots/dynamics robots/pose video_planner/adapter video_planner/decoder "
    "video_planner/diffusion video_planner/frame_planner video_planner/guard "
    "video_planner/planner video_planner/prior"
)


def check_empty(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} already exists. Give --out a new or empty folder.")


def export(policy: Policy, out: Path) -> None:
    """The folder appears whole, or not at all."""
    config, generator = policy.config, policy.generator
    planner = (
        generator.planner if generator and policy.switched and config.plans_from_frames else None
    )
    if not isinstance(planner, VideoPlanner | None):
        raise UserError(f"The outside planner {config.planner.source} cannot be exported.")
    if planner and config.follows:
        raise UserError("A run that reads its plans off generated frames cannot be exported.")
    saved: dict[str, Any] = {
        "format_version": runtime.FORMAT_VERSION,
        "cameras": len(config.render.camera.split(",")),
        **config.render.model_dump(include={"image_size", "fit"}),
        **config.model_dump(include={"action_repeat", "epsilon"}),
        "stride": config.stride,
        "switched": policy.switched,
        "settings": policy.settings._asdict(),
        "tasks": [task.state() for task in policy.tasks],
        "projection": policy.encoder.projection.state(),
        "pose_map": policy.pose_map._asdict(),
        "dynamics": policy.dynamics._asdict() if policy.dynamics and config.follows else None,
        "targets": [] if config.follows else [each.tracker.targets for each in policy.rewards],
        "video": planner and _video(policy, planner),
    }
    arrays: dict[str, Any] = {}

    def reference(array: Array) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {runtime.ARRAY: name}

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        (folder := Path(scratch, "whole")).mkdir()
        saved["networks"] = write_networks(policy, planner, folder)
        text = json.dumps(saved, indent=2, default=reference) + "\n"
        (folder / "policy.json").write_text(text, "utf-8")
        np.savez_compressed(folder / "arrays.npz", **arrays)
        _copy_code(folder)
        folder.replace(out)


def _copy_code(folder: Path) -> None:
    def read(module: str) -> str:
        return resources.files(PACKAGE).joinpath(f"{module}.py").read_text("utf-8")

    sources = {module: read(module) for module in MODULES.split()}
    name = f"agent_{storage.fingerprint(sources)}"
    files = {f"{name}/{module}": text for module, text in sources.items()}
    for module, text in (files | {f"{name}/__init__": "", "policy": read("export/policy")}).items():
        storage.write_text(folder / f"{module}.py", text.replace(PACKAGE, name))


def _video(policy: Policy, planner: VideoPlanner) -> dict[str, Any]:
    assert policy.generator and policy.generator.adapter
    shape, (height, width) = policy.config.frame_shape, planner.scene.first.shape[2:]
    tasks = []
    for task in policy.tasks:
        code = planner.code([task.text])
        ways = [fit.state() | {"firsts": fit.starts} for fit in planner.ways(task.text)]
        tasks.append({"code": np.zeros((1, 1)) if code is None else code.numpy(), "ways": ways})
    return {
        "tasks": tasks,
        "adapter": policy.generator.adapter._asdict(),
        "sampling_steps": policy.generator.steps,
        "free_mean": frame_regression.FREE_MEAN,
        "change": motion(torch.zeros(()), planner.scene.change).numpy(),
        "shrink": _filter(shape, (height, width)),
        "enlarge": _filter((height, width), shape),
        "thin": _thinning((height, width), frame_regression.THINNING, frame_regression.BLUR),
    }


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
