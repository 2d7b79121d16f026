"""Writes the folder that `policy.py` reads."""

import json
import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core import storage
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.states import to_state
from subgoal_sac.deploy.export import runtime
from subgoal_sac.deploy.export.networks import write_networks
from subgoal_sac.models.learned import Models
from subgoal_sac.models.wiring import settings_of
from subgoal_sac.video_planner.diffusion import schedule

PACKAGE = "subgoal_sac"
# All that `runtime` imports of the package. Import-linter keeps them to NumPy and ONNX Runtime.
MODULES = {
    "": "agent",
    "core/": "arrays lazy_rows errors plans regression seeds states",
    "deploy/export/": "runtime",
    "models/": "assembly",
    "perception/": "camera familiarity heading homography keypoints observation outlines",
    "rewards/": "progress tracker",
    "robots/": "dynamics pose robot rotations",
    "teachers/": "follower",
    "video_planner/": "adapter contact demo_planner drawing frame_planner guard object_frame "
    "path_regression planner prior thumbnails",
}


def check_empty(out: Path) -> None:
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} already exists. Give --out a new or empty folder.")


def export(models: Models, out: Path) -> None:
    """The folder appears whole, or not at all."""
    config, planners = models.config, models.planners if models.switched else []
    if models.outside:
        raise UserError(f"The outside planner {config.planner.source} cannot be exported.")
    if named := config.users_policy_code:
        raise UserError(f"A run with parts of your own cannot be exported: {', '.join(named)}.")
    saved: dict[str, Any] = {
        "format_version": runtime.FORMAT_VERSION,
        "cameras": len(config.render.camera.split(",")),
        **config.render.model_dump(include={"image_size", "fit"}),
        "action_repeat": config.action_repeat,
        "stride": config.stride,
        "settings": settings_of(models)._asdict(),
        "tasks": to_state([*models.tasks]),
        "projection": to_state(models.encoder.projection),
        **to_state(models.robot),
        "targets": []
        if config.has_waypoints
        else [each.progress.targets for each in models.rewards],
        "planners": [to_state(planner.knowledge) for planner in planners],
        "sampling": [schedule(config.diffusion.sampling_steps), config.diffusion.temperature],
        "adapter": models.adapter and models.adapter._asdict(),
    }
    arrays: dict[str, Any] = {}

    def reference(array: Array) -> dict[str, str]:
        arrays[name := str(len(arrays))] = array
        return {runtime.ARRAY: name}

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        (folder := Path(scratch, "whole")).mkdir()
        saved["networks"] = write_networks(models, planners, folder)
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
