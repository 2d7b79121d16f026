"""`subgoal-sac inspect`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from PIL import Image

from subgoal_sac import seeds, storage, tasks
from subgoal_sac.cli import parsing
from subgoal_sac.config import Config
from subgoal_sac.configs import load_config
from subgoal_sac.datasets.demos import FROM_STATES, Demos
from subgoal_sac.datasets.keyframes import keyframes, moving
from subgoal_sac.datasets.matching import mismatches
from subgoal_sac.datasets.readers import find_episodes
from subgoal_sac.datasets.sources import Source
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.errors import UserError

USAGE = "inspect PATH [--env_name=TASK] [flags]"
SHOWN_TEXTS = 10


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_config(given)
    flags.DEFINE_string("env_name", None, "Compare the demos with this task's camera.", given)
    flags.DEFINE_string("out", "contact_sheet.png", "Where the keyframes are drawn.", given)
    parsing.define_json(given)
    parsed = parsing.parse(USAGE, given, arguments, positional=True)
    if len(parsed.positional) != 1:
        raise UserError(f"Give one path. Usage: subgoal-sac {USAGE}")
    config = load_config(given.config, parsed.overrides)
    task = given.env_name and tasks.canonical_name(given.env_name)
    kind, sources = find_episodes(Path(parsed.positional[0]).expanduser())
    report = {"format": kind, **_contents(sources)}
    try:
        report |= _look(sources, config, task, Path(given.out).expanduser())
    except UserError as error:
        report["problems"] = [str(error)]
    parsing.show(report, given.json)
    if report["problems"]:
        raise UserError(" ".join(report["problems"]))


def _contents(sources: Sequence[Source]) -> dict[str, Any]:
    lengths = [source.length() for source in sources]
    visible = [n for n, s in zip(lengths, sources, strict=True) if s.views or s.states]
    return {
        "episodes": len(sources),
        "frames": sum(visible),
        "lengths": lengths,
        "cameras": list(dict.fromkeys(camera for source in sources for camera in source.views)),
        "actions": all(source.actions for source in sources),
        "states": all(source.states for source in sources),
        "tasks": sorted({source.task for source in sources} - {""}),
        "texts": sorted({source.text for source in sources} - {""})[:SHOWN_TEXTS],
    }


def _look(sources: Sequence[Source], config: Config, task: str | None, out: Path) -> dict[str, Any]:
    """Reads the episodes that training would, and draws a row of keyframes for each."""
    first = sources[0]
    if not task and first.states and (not first.views or config.demos.camera == FROM_STATES):
        try:
            task = tasks.canonical_name(first.task)
        except UserError as error:
            reason = error if first.task else "The file names no task: pass --env_name."
            return {"problems": [], "note": f"Frames must be drawn from the states. {reason}"}
    with ExitStack() as stack:
        live = stack.enter_context(EnvPool(config.env_settings(task), 1, 1)) if task else None
        demos = Demos(sources, config.demos, config.render.image_size, live)
        count = config.sample_per_seq
        rows = [np.hstack([*demo.frames[keyframes(moving(demo.frames), count)]]) for demo in demos]
        problems = mismatches(demos, live) if live else []
        if live:
            start = seeds.start(seeds.Stream.DEMO_START, 0)
            view = np.hstack(live.first_views(start, live.settings.cameras))
            rows = [np.hstack([view, row]) for row in rows]
    with storage.replacing(out) as file:
        Image.fromarray(np.vstack(rows)).save(file, format="png")
    return {"contact_sheet": str(out), "problems": problems}
