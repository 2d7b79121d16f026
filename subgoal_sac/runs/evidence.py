"""What a run's latest evaluation leaves for its page. Reading it needs no torch."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from subgoal_sac.core import storage
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.runs.migrations.evidence import from_version_1

FORMAT_VERSION = 2
FILE = "evidence.npz"
GOOD_ENOUGH = 0.9  # A run with this much success needs no diagnosis.


class FilmedEpisode(NamedTuple):
    """A filmed episode. Keypoints are `[time, keypoints, 2]`, and NaN where there is none."""

    video: Array  # each frame, with the active subgoal on its right
    plan: Array  # the first one's keyframes
    progress: Array  # [2, time] simulator steps, and the progress there
    subgoals: Array  # [time] the active one
    events: Array  # [time] the values of the tracker's `Event`
    seen: Array  # the keypoints in the frame
    expected: Array  # where the plan had them; at a replan, the plan that was given up
    wanted: Array  # where they are in the active subgoal

    def as_arrays(self, index: int) -> dict[str, Array]:
        return {f"{name}{index}": array for name, array in self._asdict().items()}


@dataclass
class Evidence:
    """Of the run's task that does worst."""

    task: str
    sim_steps: int
    switched_at: int | None
    seconds: dict[str, float]  # by phase
    signals: dict[str, float]  # what a diagnosis rests on; `training.signals` defines them
    outcomes: list[bool]  # of the filmed episodes
    arrays: dict[str, Array] = field(default_factory=dict)

    def rollout(self, index: int) -> FilmedEpisode:
        return FilmedEpisode(*(self.arrays[f"{name}{index}"] for name in FilmedEpisode._fields))

    def write(self, folder: Path) -> None:
        facts = {key: value for key, value in vars(self).items() if key != "arrays"}
        parts: dict[str, Any] = {"facts": json.dumps({"format_version": FORMAT_VERSION, **facts})}
        parts.update(self.arrays)
        with storage.replacing(folder / FILE) as file:
            np.savez_compressed(file, **parts)

    @classmethod
    def read(cls, folder: Path) -> "Evidence | None":
        if not (path := folder / FILE).exists():
            return None
        try:
            with np.load(path) as stored:
                arrays = dict(stored)
            facts = json.loads(str(arrays.pop("facts")))
            if facts["format_version"] == 1:
                from_version_1(facts, arrays)
            storage.check_format(path, facts.pop("format_version"), FORMAT_VERSION)
            return cls(**facts, arrays=arrays)
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError) as error:
            raise UserError(f"{path} is damaged ({first_line(error)}). Delete it.") from None
