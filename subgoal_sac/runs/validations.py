"""A run's `validation.csv`, which has a row for each validation."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from subgoal_sac.core import storage
from subgoal_sac.core.errors import UserError, first_line

FILE = "validation.csv"


class Validation(NamedTuple):
    sim_steps: int
    success_rate: float
    episodes: int  # those that were played
    cut_short: bool  # It ended once it could not pass, so its rate is only a rough one.


def write(folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    storage.write_csv(folder / FILE, rows, Validation._fields)


def read(folder: Path) -> list[Validation]:
    if not (path := folder / FILE).exists():
        return []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [
                Validation(
                    int(row["sim_steps"]),
                    float(row["success_rate"]),
                    int(row["episodes"]),
                    row["cut_short"].lower() == "true",
                )
                for row in csv.DictReader(file)
            ]
    except (ValueError, KeyError, TypeError, AttributeError, csv.Error) as error:
        raise UserError(f"{path} is damaged ({first_line(error)}). Delete it.") from None
