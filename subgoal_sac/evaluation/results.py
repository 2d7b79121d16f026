"""What an evaluation reports, and the folder from which it can go on."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

import numpy as np
from scipy import stats

from subgoal_sac.core import storage
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Demo, EnvSettings
from subgoal_sac.core.video import write_video
from subgoal_sac.datasets.sources import reading
from subgoal_sac.datasets.store import MANIFEST, Store
from subgoal_sac.evaluation.chunk_driver import Rollout
from subgoal_sac.evaluation.plan_use import plan_summary
from subgoal_sac.evaluation.policies.options import Options
from subgoal_sac.runs.migrations.evaluations import stored_episode, stored_settings

FORMAT_VERSION = 1
SETTINGS, EPISODES = "settings.json", "episodes.jsonl"
STEPS_PER_SECOND = 30

Row = dict[str, Any]


def row_of(rollout: Rollout, options: Options) -> Row:
    success = rollout.solved
    return {
        "task": rollout.task,
        "trial": rollout.trial,
        "member": rollout.member,
        "success": success,
        "final_success": None if options.stop_at_success else success and rollout.successes[-1],
        "finish_step": rollout.successes.index(True) + 1 if success else len(rollout.successes),
        "policy_calls": rollout.calls,
        "best_reward": max(rollout.rewards),
        "best_reward_step": int(np.argmax(rollout.rewards)) + 1,
        "clipped_actions": sum(rollout.clipped[: len(rollout.successes)]),
        "start": rollout.trial % rollout.starts if rollout.starts else rollout.trial,
        **(rollout.remarks or {}),
    }


def summary(rows: Sequence[Row]) -> Row:
    names = dict.fromkeys(row["task"] for row in rows)
    by_task = {name: _rates([row for row in rows if row["task"] == name]) for name in names}
    return _rates(rows) | {"tasks": by_task}


def _rates(rows: Sequence[Row]) -> Row:
    rate = fmean(row["success"] for row in rows)
    # Episodes from one start are not independent. Rows of earlier releases do not name theirs.
    starts = len({(row["task"], row.get("start", row["trial"])) for row in rows})
    low, high = stats.binomtest(round(rate * starts), starts).proportion_ci(method="wilson")
    finals = [row["final_success"] for row in rows]
    rates: Row = {
        "episodes": len(rows),
        "starts": starts,
        "success_rate": rate,
        "success_low": round(float(low), 4),
        "success_high": round(float(high), 4),
        "final_success_rate": None if None in finals else fmean(finals),
    }
    if None not in (clipped := [row["clipped_actions"] for row in rows]):
        rates["clipped_actions"] = sum(clipped)
    if not all("plan_source" in row for row in rows):
        return rates
    reached = fmean(row["subgoals_reached"] for row in rows)
    return rates | plan_summary(rows) | {"subgoals_reached": round(reached, 4)}


def _file_name(task: str) -> str:
    return quote(task.replace("/", "-"), safe="")


class Folder:
    def __init__(self, path: Path, settings: Row, fingerprint: str, options: Options) -> None:
        """Goes on from the episodes that it holds, if they had the same `settings` and policy."""
        self._path, self._options, self.rows = path, options, []
        if not (path / SETTINGS).exists():
            if any(path.glob("[!.]*")):
                raise UserError(f"{path} holds other files. Give --out a new or empty folder.")
        elif (path / EPISODES).exists():
            self._check(settings, fingerprint)
            # An episode is played again if its video is wanted only now.
            self.rows = [
                row
                for row in self._read()
                if row["trial"] >= options.videos or self._video(row).exists()
            ]
        content = {"format_version": FORMAT_VERSION, "fingerprint": fingerprint}
        content["settings"] = settings
        storage.write_text(path / SETTINGS, json.dumps(content, indent=2) + "\n")

    def _check(self, settings: Row, fingerprint: str) -> None:
        with reading(path := self._path / SETTINGS):
            stored = json.loads(path.read_bytes())
            storage.check_format(path, stored["format_version"], FORMAT_VERSION)
            before = Options().model_dump() | stored_settings(stored["settings"])
        changes = [
            f"{key} was {before[key]!r}, now {value!r}"
            for key, value in settings.items()
            if before.get(key, value) != value
        ]
        if changes:
            raise UserError(
                f"{self._path} holds another evaluation: {'; '.join(changes)}. Change --out."
            )
        if not (self._options.resume or (fingerprint and fingerprint == stored.get("fingerprint"))):
            raise UserError(
                f"{self._path} already holds episodes, and nothing shows that the very same policy "
                "played them. Pass --resume if it did, or else change --out."
            )

    def _read(self) -> list[Row]:
        with reading(path := self._path / EPISODES), path.open("rb+") as file:
            whole = [line for line in file if line.endswith(b"\n")]  # a kill may cut the last
            file.truncate(sum(map(len, whole)))
            rows = [json.loads(line) for line in whole if line.strip()]
        return [stored_episode(row, self._options.stop_at_success) for row in rows]

    def _stem(self, row: Row) -> str:
        member = f"_rollout{row['member']}" if self._options.group > 1 else ""
        return f"{_file_name(row['task'])}_trial{row['trial']:03d}{member}"

    def _video(self, row: Row) -> Path:
        outcome = "success" if row["success"] else "failure"
        return self._path / "videos" / f"{self._stem(row)}_{outcome}.mp4"

    def add(self, rollout: Rollout, settings: EnvSettings) -> None:
        """The row comes last: an episode that has one has all of its files."""
        options, row = self._options, row_of(rollout, self._options)
        if rollout.trial < options.videos:
            write_video(self._video(row), np.stack(rollout.frames), STEPS_PER_SECOND)
        if options.dump:
            arrays: Row = {key: [call[key] for call in rollout.dumps] for key in rollout.dumps[0]}
            with storage.replacing(self._path / "dumps" / f"{self._stem(row)}.npz") as file:
                np.savez_compressed(file, **arrays)
        if options.trajectories != "none":
            self._keep(rollout, self._path / "demos" / _file_name(rollout.task), settings)
        with (self._path / EPISODES).open("a", encoding="utf-8") as lines:
            lines.write(json.dumps(row) + "\n")

    def _keep(self, rollout: Rollout, folder: Path, settings: EnvSettings) -> None:
        options = self._options
        store = Store(folder) if (folder / MANIFEST).exists() else Store.create(folder, settings)
        if store.attempts > rollout.trial * options.group + rollout.member:
            return  # it was kept just before a kill
        demo = Demo(
            np.stack(rollout.frames),
            np.stack(rollout.actions) if options.actions == "native" else None,
            np.stack(rollout.states) if options.state == "low_dim" else None,
        )
        store.append(demo if options.trajectories == "all" or any(rollout.successes) else None)

    def finish(self, rows: Sequence[Row], result: Row) -> None:
        overall = {key: value for key, value in result.items() if key != "tasks"}
        rates = [{"task": name, **row} for name, row in {**result["tasks"], "all": overall}.items()]
        storage.write_csv(self._path / "episodes.csv", rows)
        storage.write_csv(self._path / "summary.csv", rates)
        storage.write_text(self._path / "summary.json", json.dumps(result, indent=2) + "\n")
