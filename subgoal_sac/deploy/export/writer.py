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

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.deploy.export import runtime
from subgoal_sac.deploy.export.networks import write_networks
from subgoal_sac.models import Models
from subgoal_sac.utils import storage
from subgoal_sac.video_planner.pixels import frame_regression
from subgoal_sac.video_planner.pixels.pixel_planner import VideoPlanner
from subgoal_sac.video_planner.pixels.scene import motion
from subgoal_sac.wiring import settings_of

Shape = tuple[int, int]

PACKAGE = "subgoal_sac"
# All that `runtime` imports of the package. Import-linter keeps them to NumPy and ONNX Runtime.
MODULES = {
    "": "agent assembly",
    "control/": "follower",
    "core/": "arrays errors plans regression seeds",
    "deploy/export/": "runtime",
    "perception/": "camera familiarity homography keypoints observation outlines",
    "rewards/": "progress tracker",
    "robots/": "dynamics pose robot rotations",
    "video_planner/": "adapter decoder diffusion frame_planner guard "
    "object_frame path_regression planner prior",
}


def check_empty(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} already exists. Give --out a new or empty folder.")


def export(models: Models, out: Path) -> None:
    """The folder appears whole, or not at all."""
    config, generator = models.config, models.generator
    planner = (
        generator.planner if generator and models.switched and config.plans_from_frames else None
    )
    if not isinstance(planner, VideoPlanner | None):
        raise UserError(f"The outside planner {config.planner.source} cannot be exported.")
    if named := config.parts.named():
        raise UserError(
            f"A run with parts of your own cannot be exported: {', '.join(named.values())}."
        )
    if planner and config.has_waypoints:
        raise UserError("A run that reads its plans off generated frames cannot be exported.")
    saved: dict[str, Any] = {
        "format_version": runtime.FORMAT_VERSION,
        "cameras": len(config.render.camera.split(",")),
        **config.render.model_dump(include={"image_size", "fit"}),
        "action_repeat": config.action_repeat,
        "stride": config.stride,
        "switched": models.switched,
        "settings": settings_of(models)._asdict(),
        "tasks": [task.state() for task in models.tasks],
        "projection": models.encoder.projection.state(),
        **models.robot.state(),
        "targets": []
        if config.has_waypoints
        else [each.progress.targets for each in models.rewards],
        "video": planner and _video(models, planner),
    }
    arrays: dict[str, Any] = {}

    def reference(array: Array) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {runtime.ARRAY: name}

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        (folder := Path(scratch, "whole")).mkdir()
        saved["networks"] = write_networks(models, planner, folder)
        text = json.dumps(saved, indent=2, default=reference) + "\n"
        (folder / "policy.json").write_text(text, "utf-8")
        np.savez_compressed(folder / "arrays.npz", **arrays)
        _copy_code(folder)
        folder.replace(out)


def _copy_code(folder: Path) -> None:
    def read(module: str) -> str:
        return resources.files(PACKAGE).joinpath(f"{module}.py").read_text("utf-8")

    modules = [part + name for part, names in MODULES.items() for name in names.split()]
    sources = {module: read(module) for module in modules}
    name = f"agent_{storage.fingerprint(sources)}"
    files = {f"{name}/{module}": text for module, text in sources.items()}
    for module, text in (
        files | {f"{name}/__init__": "", "policy": read("deploy/export/policy")}
    ).items():
        storage.write_text(folder / f"{module}.py", text.replace(PACKAGE, name))


def _video(models: Models, planner: VideoPlanner) -> dict[str, Any]:
    assert models.generator and models.generator.adapter
    shape, (height, width) = models.config.frame_shape, planner.scene.first.shape[2:]
    tasks = []
    for task in models.tasks:
        code = planner.code([task.text])
        modes = [fit.state() | {"firsts": fit.starts} for fit in planner.modes(task.text)]
        tasks.append({"code": np.zeros((1, 1)) if code is None else code.numpy(), "modes": modes})
    return {
        "tasks": tasks,
        "adapter": models.generator.adapter._asdict(),
        "sampling_steps": models.generator.steps,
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
