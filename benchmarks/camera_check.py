"""How often the check against the camera raises a false alarm, and how many faults it catches.

    python benchmarks/camera_check.py metaworld robosuite libero gym [--quality=stock]

A set is the first frames of a few episodes as a user would have them: from the stock renderer, at
224 px, compressed with H.264. Each task gives a set from its default camera, and a smaller one
from another, if it has one. Pictures are kept under --cache, so only the first run renders.
"""

import argparse
import io
import json
import logging.handlers
import os
import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import av
import numpy as np

from subgoal_sac.config import Config, DemosConfig
from subgoal_sac.core import seeds, tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import flip
from subgoal_sac.core.records import HAND_CAMERA, EnvSpec
from subgoal_sac.datasets.demos import Demos, Live
from subgoal_sac.datasets.matching import FAULTS, mismatches
from subgoal_sac.datasets.sources import UNNAMED, Source, View
from subgoal_sac.envs.backend import working_backend
from subgoal_sac.envs.simulator import Simulator, build

TASKS = {
    "metaworld": " ".join(tasks.METAWORLD_TASKS),
    "robosuite": "Door Lift NutAssemblyRound NutAssemblySquare PickPlaceCan Stack ToolHang "
    "TwoArmLift",
    "libero": "libero_spatial/0 libero_object/0 libero_goal/0 libero_10/0 libero_10/2 libero_10/5",
    "gym": "gym/Pusher-v5 gym/Reacher-v5",
}
OTHER_TASKS = 4  # drawn at random for each task, from the same simulator
SECOND_CAMERA_EPISODES = 3


class Rendered:
    """A task's first pictures, each rendered once."""

    def __init__(self, task: str, cache: Path, **render: Any) -> None:
        self.settings = Config.model_validate({"render": render}).env_settings(task)
        name = f"{task}-{self.settings.quality}-{self.settings.image_size}.pickle"
        self._path = cache / name.replace("/", "-")
        self._kept = pickle.loads(self._path.read_bytes()) if self._path.exists() else {}
        self._simulator: Simulator | None = None

    def _built(self) -> Simulator:
        self._simulator = self._simulator or build(self.settings)
        return self._simulator

    @property
    def spec(self) -> EnvSpec:
        if "spec" not in self._kept:
            self._kept["spec"] = self._built().spec
        return self._kept["spec"]

    def first_views(self, start: int, cameras: Sequence[str]) -> list[Array]:
        if missing := [camera for camera in cameras if (start, camera) not in self._kept]:
            self._built().reset(start)
            self._kept |= {(start, camera): self._built().render(camera) for camera in missing}
        return [self._kept[start, camera] for camera in cameras]

    def close(self) -> None:
        if self._simulator:
            self._simulator.close()
            self._simulator = None
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(pickle.dumps(self._kept))


def compressed(frame: Array) -> Array:
    with av.open(file := io.BytesIO(), "w", format="h264") as video:
        stream = cast(av.VideoStream, video.add_stream("libx264", rate=30))
        stream.height, stream.width = frame.shape[:2]
        video.mux([*stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")), *stream.encode()])
    with av.open(io.BytesIO(file.getvalue()), "r", format="h264") as stored:
        return next(stored.decode(video=0)).to_ndarray(format="rgb24")


def user_sets(task: str, number: int, options: argparse.Namespace) -> dict[str, list[Array]]:
    """By camera, with the default one first."""
    stock = Rendered(task, options.cache, quality="stock", image_size=224)
    own = stock.settings.camera
    rest = [camera for camera in stock.spec.cameras if camera not in (own, HAND_CAMERA)]
    second = [rest[number % len(rest)]] if rest else []
    sets = defaultdict(list)
    for index in range(options.episodes):
        cameras = [own, *second] if index < SECOND_CAMERA_EPISODES else [own]
        views = stock.first_views(
            seeds.start(seeds.Stream.DEMO_START, index, options.seed), cameras
        )
        for camera, view in zip(cameras, views, strict=True):
            sets[camera].append(compressed(view))
    stock.close()
    return sets


def outcome(firsts: Sequence[Array], live: Rendered, camera: str, fix: str) -> str:
    """`refused` only if the message holds `fix`."""
    live.settings = replace(live.settings, camera=camera)
    views = [View(partial(int, 2), partial(iter, [frame])) for frame in firsts]
    sources = [Source(f"demo {index}", {UNNAMED: view}) for index, view in enumerate(views)]
    logging.getLogger("subgoal_sac").handlers = [heard := logging.handlers.BufferingHandler(99)]
    demos = Demos(sources, DemosConfig(), live.settings.image_size, cast(Live, live))
    if problems := " ".join(mismatches(demos, cast(Live, live))):
        return "refused" if fix in problems else "refused with another fix"
    return "warned" if heard.buffer else "passed"


def trials(family: str, options: argparse.Namespace) -> Iterator[tuple[str, str, str]]:
    """The kind of set, what it was, and the outcome."""
    listed = list(enumerate(TASKS[family].split()))[:: options.every]
    sets = {task: user_sets(task, number, options) for number, task in listed}
    draw = np.random.default_rng(options.seed)
    for task, by_camera in sets.items():
        live = Rendered(task, options.cache, quality=options.quality, image_size=options.size)
        own = next(iter(by_camera))
        for camera, firsts in by_camera.items():
            name = f"{task} {camera}"
            yield "correct", name, outcome(firsts, live, camera, "")
            for turn in FAULTS:
                flipped = [flip(frame, turn) for frame in firsts]
                yield "flipped", f"{name} {turn}", outcome(flipped, live, camera, f"flip={turn}")
            swapped = [frame[..., ::-1] for frame in firsts]
            yield "colours swapped", name, outcome(swapped, live, camera, "swap_colours=true")
            for wrong in set(by_camera) - {camera}:
                yield "other camera", name, outcome(firsts, live, wrong, f"render.camera={camera}.")
        for other in draw.permutation([name for name in sets if name != task])[:OTHER_TASKS]:
            yield "other task", f"{other} for {task}", outcome(sets[other][own], live, own, "")
        live.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+", choices=TASKS)
    parser.add_argument("--quality", default=Config().render.quality, help="of the live camera")
    parser.add_argument("--size", type=int, default=Config().render.image_size)
    parser.add_argument("--episodes", type=int, default=5)
    parser.add_argument("--every", type=int, default=1, help="take only every nth task")
    parser.add_argument("--seed", type=int, default=2, help="the thresholds were set on seed 1")
    parser.add_argument("--cache", type=Path, default=Path("checkpoints/camera_check"))
    options = parser.parse_args()
    os.environ["MUJOCO_GL"] = working_backend()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for family in options.families:
        for kind, name, result in trials(family, options):
            counts[kind][result] += 1
            if result != ("passed" if kind == "correct" else "refused"):
                print(f"{kind}: {name}: {result}")
    print(json.dumps(counts, indent=2))


if __name__ == "__main__":
    main()
