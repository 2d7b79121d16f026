"""`subgoal-sac inspect`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from PIL import Image

from subgoal_sac.cli import parsing
from subgoal_sac.config import Config
from subgoal_sac.config.loading import load_config
from subgoal_sac.core import seeds, stopping, storage, tasks
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.datasets.demos import FROM_STATES, Demos
from subgoal_sac.datasets.endings import without_idle_ends
from subgoal_sac.datasets.matching import mismatches
from subgoal_sac.datasets.readers import find_episodes
from subgoal_sac.datasets.selection import ALL, AUTO
from subgoal_sac.datasets.sources import Source, stored_cameras
from subgoal_sac.envs import interpreter
from subgoal_sac.envs.pool import EnvPool

log = logging.getLogger(__name__)

USAGE = "inspect PATH [--env_name=TASK] [flags]"
SHOWN_TEXTS = 10


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_config(given)
    flags.DEFINE_string("env_name", None, "Compare the demos with this task's camera.", given)
    flags.DEFINE_string("out", "contact_sheet.png", "Where the keyframes are drawn.", given)
    parsing.define_json(given)
    parsed = parsing.parse(USAGE, given, arguments, positional=True)
    if len(parsed.positional) != 1 or "demos.path" in parsed.overrides:
        raise UserError(f"Give one path. Usage: subgoal-sac {USAGE}")
    path = Path(parsed.positional[0]).expanduser()
    # With the path set, `auto` values become what they would in a run on these demos.
    config = load_config(given.config, parsed.overrides | {"demos.path": str(path)})
    task = given.env_name and tasks.canonical_name(given.env_name)
    with _kept_warnings() as warnings:
        kind, sources = find_episodes(path, config.demos.reader)
        report = {"format": kind, **_contents(sources)}
        try:
            report |= _look(sources, config, task, Path(given.out).expanduser())
        except UserError as error:
            report["problems"] = [str(error)]
    parsing.show(report | {"warnings": warnings} if given.json else report, given.json)
    if report["problems"]:
        raise UserError(" ".join(report["problems"]))


@contextmanager
def _kept_warnings() -> Iterator[list[str]]:
    warnings: list[str] = []

    class Keeper(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warnings.append(record.getMessage())

    package, keeper = logging.getLogger("subgoal_sac"), Keeper(logging.WARNING)
    package.addHandler(keeper)
    try:
        yield warnings
    finally:
        package.removeHandler(keeper)


def _contents(found: Sequence[Source]) -> dict[str, Any]:
    sources, lengths, damaged = [], [], []
    for source in found:
        try:
            lengths.append(source.length())
            sources.append(source)
        except UserError as error:
            damaged.append(str(error))
    if not sources:
        raise UserError(damaged[0])
    visible = [n for n, s in zip(lengths, sources, strict=True) if s.views or s.states]
    return {
        "episodes": len(sources),
        "frames": sum(visible),
        "lengths": lengths,
        "cameras": stored_cameras(sources),
        "actions": all(source.actions for source in sources),
        "states": all(source.states for source in sources),
        "tasks": sorted({source.task for source in sources} - {""}),
        "texts": sorted({s.text or s.title for s in sources} - {""})[:SHOWN_TEXTS],
        "damaged": damaged,
    }


def _look(sources: Sequence[Source], config: Config, task: str | None, out: Path) -> dict[str, Any]:
    """Reads the episodes that training would, and draws a row of keyframes for each."""
    first, options = next(source for source in sources if not source.damage), config.demos
    if not task and options.task == AUTO:  # there is nothing to choose a task by
        options = options.model_copy(update={"task": ALL})
    if not task and first.states and (not first.views or config.demos.camera == FROM_STATES):
        try:
            task = tasks.canonical_name(first.task)
            interpreter.check(config.env.python, task)
        except UserError as error:
            reason = error if first.task else "The file names no task: pass --env_name."
            return {"problems": [], "note": f"Frames must be drawn from the states. {reason}"}
    with ExitStack() as stack:
        live = stack.enter_context(EnvPool(config.env_settings(task), 1, 1)) if task else None
        demos = Demos(sources, options, config.render.image_size, live, align=options.check)
        rows = [_keyframes(demos, source, config.sample_per_seq) for source in demos.sources]
        problems = mismatches(demos, live) if live and options.check else []
        if live:
            start = seeds.start(seeds.Stream.DEMO_START, 0)
            view = np.hstack(live.first_views(start, live.settings.cameras))
            rows = [np.hstack([view, row]) for row in rows]
    with storage.replacing(out) as file:
        Image.fromarray(np.vstack(rows)).save(file, format="png")
    corrected = {f"demos.{key}": value for key, value in demos.corrections.items()}
    return {
        "used": _used(demos),
        "corrected": corrected,
        "aligned_px": {
            camera: round(view.homography.offset * config.render.image_size, 1)
            for camera, view in demos.viewpoints.items()
            if view.moved and view.homography
        },
        "late": demos.late,
        "mended": demos.mended,
        "contact_sheet": str(out),
        "problems": problems,
    }


def _keyframes(demos: Demos, source: Source, count: int) -> Array:
    stopping.check()
    frames = demos.read(source).frames
    if len(times := without_idle_ends(frames)) < 2:
        log.warning("Nothing moves in %s, so a run would refuse it.", source.name)
    return np.hstack([*frames[keyframes(times, count)]])


def _used(demos: Demos) -> dict[str, Any]:
    """What a run with the same flags would take from the set."""
    spare = len(demos.available) - len(demos)
    return {
        "episodes": len(demos),
        "frames": sum(demos.lengths),
        "cameras": demos.cameras or [FROM_STATES],
        "actions": demos.config.use_actions and all(source.actions for source in demos.sources),
        "names": [source.name for source in demos.sources],
        "left_out": demos.left_out | ({"past demos.episodes": spare} if spare else {}),
    }
