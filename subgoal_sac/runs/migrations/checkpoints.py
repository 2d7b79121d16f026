"""Turns checkpoints of earlier format versions into the present one."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from subgoal_sac.config.migration import stored_job
from subgoal_sac.core import tensor_files
from subgoal_sac.runs.migrations.open_loop_runs import from_version_4
from subgoal_sac.runs.migrations.residual_runs import from_version_5


def upgraded(state: dict[str, Any], path: Path) -> dict[str, Any]:
    """The state that was read from `path`, with its settings as a `Job`."""
    flags = state.pop("job")
    job = stored_job(flags, flags.pop("config"))
    lent = _demo_frames_beside(path, state) if job.config.has_waypoints else {}
    state |= lent
    for version, upgrade in (1, _from_version_1), (2, _from_version_2):
        if state["format_version"] == version:
            state = upgrade(state)
    if state["format_version"] in (3, 4):  # These differ only in what their labellers had seen.
        state = from_version_4(state, job.config, job.body)
    if state["format_version"] == 5:
        state = from_version_5(state, job.config)
    return {key: value for key, value in state.items() if key not in lent} | {"job": job}


def _demo_frames_beside(path: Path, state: dict[str, Any]) -> dict[str, Any]:
    """An old best policy holds only keyframes, which are too few to fit keypoints well."""
    if "learner" in state or state["format_version"] > 4:
        return {}
    for other in sorted(path.parent.glob("step_*.pt"), reverse=True):
        with suppress(tensor_files.Damaged):
            whole = tensor_files.load(other)
            if whole.get("format_version") == state["format_version"]:
                return {key: whole[key] for key in ("practice", "progress")}
    return {}


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Its runs never practised, and their plans have no paths."""
    state["policy"] |= {"dynamics": None, "paths": []}
    if "learner" in state:  # the best policy is kept alone
        replay = state["learner"]["replay"]["data"]
        replay["proprio"], replay["base"] = replay.pop("hand"), replay.pop("suggested")
    return state | {"format_version": 2, "practice": None}


def _from_version_2(state: dict[str, Any]) -> dict[str, Any]:
    """Its demos take one way, and its tasks share a labeller."""
    policy, practice = state["policy"], state.get("practice")
    policy["senses"]["stage"] = -3
    for paths in policy["paths"]:
        paths |= {"models": [paths.pop("model")], "ways": torch.zeros(len(paths["demos"])).long()}
    if practice:
        labelling = practice.pop("labelling")
        for task in practice["tasks"]:
            task["labelling"] = labelling
            task["labeller"] = {"stills": task.pop("stills")}
    return state | {"format_version": 3}
