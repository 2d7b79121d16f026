"""Demos from a simulator's scripted expert."""

from dataclasses import asdict
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from subgoal_sac import seeds, stopping, storage
from subgoal_sac.datasets.store import MANIFEST, DemoSet
from subgoal_sac.errors import UserError
from subgoal_sac.records import Demo, EnvSettings

SPARE_ATTEMPTS = 20
ATTEMPTS_PER_SUCCESS = 10


class Experts(Protocol):
    settings: EnvSettings
    size: int

    def demonstrate(self, starts: list[int]) -> list[Demo | None]: ...


def record(experts: Experts, episodes: int, folder: Path) -> DemoSet:
    """Fills `folder` up to `episodes` successes, going on from whatever it holds."""
    if folder.is_dir() and not (folder / MANIFEST).exists() and any(folder.glob("[!.]*")):
        raise UserError(f"{folder} holds other files. Record into a new or empty folder.")
    with storage.exclusive(folder, wait=True):
        exists = (folder / MANIFEST).exists()
        demos = DemoSet(folder) if exists else DemoSet.create(folder, experts.settings)
        if demos.env != asdict(experts.settings):
            raise UserError(f"{folder} holds demos of another task or camera. Choose a new folder.")
        if demos.episodes < episodes:
            _fill(demos, experts, episodes)
    return demos


def cached_recording(experts: Experts, episodes: int, cache: Path) -> DemoSet:
    key = storage.fingerprint([asdict(experts.settings), episodes])
    return record(experts, episodes, cache / f"{experts.settings.name}-{key}")


def check_expert(task: str, solved: int, attempts: int) -> None:
    if attempts >= SPARE_ATTEMPTS + ATTEMPTS_PER_SUCCESS * solved:
        raise UserError(
            f"The scripted expert solved {task} in {solved} of {attempts} attempts. "
            "Raise episode_length, or set demos.path."
        )


def _fill(demos: DemoSet, experts: Experts, episodes: int) -> None:
    with tqdm(desc="Recording demos", total=episodes, initial=demos.episodes, unit="demo") as bar:
        while demos.episodes < episodes:
            check_expert(experts.settings.name, demos.episodes, demos.attempts)
            stopping.check()
            count = min(experts.size, episodes - demos.episodes)
            starts = [
                seeds.start(seeds.Stream.DEMO_START, demos.attempts + i) for i in range(count)
            ]
            for demo in experts.demonstrate(starts):
                demos.append(demo)
                bar.update(demo is not None)
