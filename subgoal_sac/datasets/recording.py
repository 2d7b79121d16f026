"""Demos from a simulator's scripted expert."""

from pathlib import Path
from typing import Protocol

from subgoal_sac.core import seeds, stopping, storage
from subgoal_sac.core.console import ProgressBar
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Demo, EnvSettings, EnvSpec
from subgoal_sac.datasets.store import MANIFEST, Store

CACHE_VERSION = 2  # Raise it when starts or pictures change.
SPARE_ATTEMPTS = 20
ATTEMPTS_PER_SUCCESS = 10


class Experts(Protocol):
    settings: EnvSettings
    size: int

    @property
    def spec(self) -> EnvSpec: ...

    def demonstrate(self, starts: list[int]) -> list[Demo | None]: ...


def record(experts: Experts, episodes: int, folder: Path) -> Store:
    """Fills `folder` up to `episodes` successes, going on from whatever it holds."""
    check_expert(experts)
    if folder.is_dir() and not (folder / MANIFEST).exists() and any(folder.glob("[!.]*")):
        raise UserError(f"{folder} holds other files. Record into a new or empty folder.")
    with storage.exclusive(folder, wait=True):
        exists = (folder / MANIFEST).exists()
        demos = Store(folder) if exists else Store.create(folder, experts.settings)
        if demos.env != experts.settings.recorded():
            raise UserError(f"{folder} holds demos of another task or camera. Choose a new folder.")
        if demos.episodes < episodes:
            _fill(demos, experts, episodes)
    return demos


def cached_recording(experts: Experts, episodes: int, cache: Path) -> Store:
    return record(experts, episodes, cache_folder(experts.settings, episodes, cache))


def cache_folder(settings: EnvSettings, episodes: int, cache: Path) -> Path:
    name = storage.fingerprint([CACHE_VERSION, settings.recorded(), episodes])
    return cache / f"{settings.name}-{name}"


def check_expert(experts: Experts, solved: int = 0, attempts: int = 0) -> None:
    task = experts.settings.name
    if not experts.spec.has_expert:
        raise UserError(f"{task} has no scripted expert. To train on it, set demos.path.")
    if attempts >= SPARE_ATTEMPTS + ATTEMPTS_PER_SUCCESS * solved:
        raise UserError(
            f"The scripted expert solved {task} in {solved} of {attempts} attempts. "
            "Raise episode_length, or set demos.path."
        )


def _fill(demos: Store, experts: Experts, episodes: int) -> None:
    with ProgressBar("Recording demos", episodes, "demos", demos.episodes) as bar:
        while demos.episodes < episodes:
            check_expert(experts, demos.episodes, demos.attempts)
            stopping.check()
            count = min(experts.size, episodes - demos.episodes)
            starts = [
                seeds.start(seeds.Stream.DEMO_START, demos.attempts + i) for i in range(count)
            ]
            for demo in experts.demonstrate(starts):
                demos.append(demo)
                bar.update(demo is not None)
