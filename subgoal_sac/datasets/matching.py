"""Whether demos look like the live camera. A mismatch would otherwise train for days at 0%.

`benchmarks/camera_check.py` measures how often it is right.
"""

import logging
from collections.abc import Mapping

import numpy as np

from subgoal_sac.config import DemosConfig
from subgoal_sac.core import tasks
from subgoal_sac.core.images import composed, flip
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.datasets import likeness
from subgoal_sac.datasets.demos import Demos, Live
from subgoal_sac.datasets.likeness import (
    ALIKE,
    FAULTS,
    STRANGE_OBJECTS,
    SURE_COLOURS,
    Firsts,
)
from subgoal_sac.datasets.viewpoint import Viewpoint
from subgoal_sac.perception.homography import MAX_SHIFT

__all__ = ["ALIKE", "FAULTS", "STRANGE_OBJECTS", "composed", "mismatches"]

log = logging.getLogger(__name__)

MAX_DEMOS = 20
MIN_CONTRAST = 40  # a camera with less is blocked, or looks at nothing
DOUBTFUL_OBJECTS = 0.12
FEW_DEMOS = 3
GO_ON = "or go on with --config.demos.check=false."


def mismatches(demos: Demos, live: Live) -> list[str]:
    """The faults that it is sure of, each with its fix. It warns of what it cannot tell."""
    if others := _other_tasks(demos, live.settings.name):
        return [f"The demos show {', '.join(others)}, not {live.settings.name}. Check --env_name."]
    if not demos.cameras:
        return []
    on_time = [source for source in demos.sources if source.name not in demos.late]
    late = len(on_time) < min(FEW_DEMOS, len(demos))
    sources = demos.sources if late else on_time
    chosen = [sources[at] for at in np.unique(keyframes(np.arange(len(sources)), MAX_DEMOS))]
    firsts = np.concatenate([demos.frames(source, 1) for source in chosen])
    named = demos.named or all(source.task or source.bddl for source in chosen)
    views, problems = demos.live_views, []
    each = np.split(firsts, len(demos.cameras), axis=2), demos.cameras, live.settings.cameras
    for frames, stored, camera in zip(*each, strict=True):
        shown = Firsts(frames)
        if not (seen := likeness.likeliest_camera(shown, camera, views)):
            problems += _unknown_view(camera, views, demos.viewpoints.get(stored, Viewpoint()))
        elif faults := _view_faults(shown, seen, camera, views[seen], demos.config):
            problems += faults
        elif camera == live.settings.cameras[0]:  # one view of the objects is enough
            score = likeness.strange_objects(shown, views[camera], late)
            problems += _object_faults(score, len(frames), live.settings.name, named)
    return list(dict.fromkeys(problems))


def _other_tasks(demos: Demos, name: str) -> list[str]:
    named = {source.task for source in demos.sources if source.task}
    if tasks.family(name) == tasks.GYM:  # it may wrap a task that we know by another name
        named = {task for task in named if tasks.family(task) == tasks.GYM}
    others = sorted(task for task in named if not tasks.same_scene(task, name))
    return others if demos.config.task == "auto" else []


def _unknown_view(camera: str, views: Mapping[str, Firsts], view: Viewpoint) -> list[str]:
    if views[camera].contrast < MIN_CONTRAST:
        _cannot_tell(f"whether the demos come from {camera}, which shows almost nothing")
        return []
    size = views[camera].native_size
    distance = f"over {MAX_SHIFT * size:.0f} px off, or another scene"
    if view.homography and view.match >= ALIKE / 2:
        distance = (
            f"about {view.homography.offset * size:.0f} px off, and once warped its edges agree by "
            f"only {view.match:.2f}, where {ALIKE} is needed"
        )
    return [
        f"The demos look like none of the simulator's cameras ({', '.join(views)}), and cannot be "
        f"aligned with {camera}: at {size} px, their view is {distance}. Film from nearer that "
        "camera's place, or check --env_name, demos.camera and demos.crop."
    ]


def _view_faults(
    shown: Firsts, seen: str, camera: str, live: Firsts, config: DemosConfig
) -> list[str]:
    problems = []
    if seen != camera:
        problems.append(
            f"The demos come from another camera: {seen}, not {camera}. "
            f"Pass --config.render.camera={seen}."
        )
    if (turn := _turn(shown, live)) != "none":
        fix = composed(turn, config.flip)
        problems.append(f"The demos are {FAULTS[turn]}. Pass --config.demos.flip={fix}.")
    colours = likeness.correlation(flip(shown.warmth, turn), live.warmth)
    if colours <= -SURE_COLOURS:
        swap = str(not config.swap_colours).lower()
        problems.append(
            f"The demos' colours are swapped (BGR). Pass --config.demos.swap_colours={swap}."
        )
    elif colours < SURE_COLOURS:
        _cannot_tell("whether the demos' red and blue are swapped")
    return problems


def _turn(shown: Firsts, live: Firsts) -> str:
    """The flip that no mirror image clearly beats; the simplest, if there are several."""
    first, *others = likeness.possible_turns(shown, live)
    if others:
        fault = FAULTS[composed(first, others[0])]
        _cannot_tell(f"whether the demos are {fault}: the scene is nearly symmetric")
    return first


def _object_faults(score: float | None, count: int, task: str, named: bool) -> list[str]:
    """Demos that are `named` as of this task may come from another version of the simulator."""
    allowance = likeness.FEW_DEMOS_ALLOWANCE if count < FEW_DEMOS else 1
    if score is None:
        _cannot_tell(f"whether the demos show {task}: every episode begins alike")
    elif score > STRANGE_OBJECTS * allowance and not named:
        return [
            f"The demos seem to show another task: their objects are not those of {task}. "
            f"Check --env_name and render.goal_markers, {GO_ON}"
        ]
    elif score > DOUBTFUL_OBJECTS:
        _cannot_tell(f"whether the demos show {task}: their objects look different")
    elif count < FEW_DEMOS and not named:
        _cannot_tell(f"from under {FEW_DEMOS} demos whether they show {task}")
    return []


def _cannot_tell(what: str) -> None:
    log.warning("The check cannot tell %s. Compare the pictures of `subgoal-sac inspect`.", what)
