"""What a run's latest evaluation leaves for its page. Reading it needs no torch."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.utils import storage

FORMAT_VERSION = 1
FILE = "evidence.npz"
GOOD_ENOUGH = 0.9  # A run with this much success needs no diagnosis.


@dataclass
class Evidence:
    """Of the run's task that does worst."""

    task: str
    sim_steps: int
    switched_at: int | None
    seconds: dict[str, float]  # by phase
    signals: dict[str, float]  # what a diagnosis rests on; docs/runs.md defines them
    outcomes: list[bool]  # of the filmed episodes
    arrays: dict[str, Array] = field(default_factory=dict)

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
            storage.check_format(path, facts.pop("format_version"), FORMAT_VERSION)
            return cls(**facts, arrays=arrays)
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError) as error:
            raise UserError(f"{path} is damaged ({first_line(error)}). Delete it.") from None
