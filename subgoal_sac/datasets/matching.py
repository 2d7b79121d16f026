"""Whether demos look like the live camera. A mismatch would otherwise train for days at 0%."""

from itertools import product

import cv2
import numpy as np

from subgoal_sac import seeds, tasks
from subgoal_sac.datasets.demos import Demos, Live
from subgoal_sac.images import FLIPS, flip, square
from subgoal_sac.records import Array

SIZE = 64
SAMPLES = 5
ALIKE = 0.4  # the correlation under which two pictures show different scenes
MARGIN = 0.03  # by which another reading must win, since some scenes are nearly symmetric
FAULTS = {
    "vertical": "upside down",
    "horizontal": "mirrored",
    "both": "upside down and mirrored (turned by 180 degrees)",
}


def mismatches(demos: Demos, live: Live) -> list[str]:
    """Each names its fix."""
    name = live.settings.name
    others = {s.task for s in demos.sources if s.task and not tasks.same_scene(s.task, name)}
    if others:
        return [f"The demos show {', '.join(sorted(others))}, not {name}. Check --env_name."]
    if not demos.cameras:
        return []
    firsts = np.median([demos.frames(source, 1)[0] for source in demos.sources[:SAMPLES]], axis=0)
    starts = [seeds.start(seeds.Stream.DEMO_START, index) for index in range(SAMPLES)]
    cameras = live.spec.cameras
    typical = np.median([live.first_views(start, cameras) for start in starts], axis=0)
    views = {camera: _small(view) for camera, view in zip(cameras, typical, strict=True)}
    pairs = zip(np.hsplit(firsts, len(demos.cameras)), live.settings.cameras, strict=True)
    found = (_compare(_small(shown), camera, views, demos) for shown, camera in pairs)
    return list(dict.fromkeys(problem for problems in found for problem in problems))


def _compare(shown: Array, camera: str, views: dict[str, Array], demos: Demos) -> list[str]:
    scores = {
        (name, turn): _correlation(_outlines(flip(shown, turn)), _outlines(views[name]))
        for name, turn in product(views, FLIPS)
    }
    scores[camera, "none"] += MARGIN
    best, turn = max(scores, key=scores.__getitem__)
    if scores[best, turn] < ALIKE:
        return [
            f"The demos look like none of the simulator's cameras ({', '.join(views)}). Check "
            "--env_name and demos.camera, or go on with --config.demos.check=false."
        ]
    problems = []
    if best != camera:
        problems.append(
            f"The demos come from another camera: {best}, not {camera}. "
            f"Pass --config.render.camera={best}."
        )
    if turn != "none":
        # Flips compose as the bits of their place in the list do.
        fix = FLIPS[FLIPS.index(turn) ^ FLIPS.index(demos.config.flip)]
        problems.append(f"The demos are {FAULTS[turn]}. Pass --config.demos.flip={fix}.")
    warmth = [view[..., 0] - view[..., 2] for view in (flip(shown, turn), views[best])]
    if np.vdot(*warmth) < -0.3 * max(np.vdot(w, w) for w in warmth):
        swap = str(not demos.config.swap_colours).lower()
        problems.append(
            f"The demos' colours are swapped (BGR). Pass --config.demos.swap_colours={swap}."
        )
    return problems


def _small(view: Array) -> Array:
    return square(view.astype(np.float32), SIZE)


def _outlines(view: Array) -> Array:
    """Edges outlast changes of light, and tell cameras apart better than broad shades do."""
    grey = view.mean(axis=2)
    edges = cv2.GaussianBlur(grey, (0, 0), 0.8) - cv2.GaussianBlur(grey, (0, 0), 4)
    return np.sign(edges) * np.sqrt(np.abs(edges))


def _correlation(first: Array, second: Array) -> float:
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
