"""LIBERO's five suites, which are robosuite 1.4 tasks."""

import runpy
from dataclasses import replace
from pathlib import Path
from typing import Any

from subgoal_sac.core import memory
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import EnvSettings
from subgoal_sac.envs.adapters import libero_assets
from subgoal_sac.envs.adapters.initial_states import read_initial_states
from subgoal_sac.envs.adapters.robosuite import HEADLESS, Robosuite
from subgoal_sac.envs.meshes import texture_data


def task_file(name: str, folder: str, suffix: str) -> Path:
    from libero import libero  # it prompts only on a terminal, which a worker never has

    root = Path(libero.__file__).parent
    # Importing the `benchmark` package would load torch.
    suites = runpy.run_path(str(root / "benchmark/libero_suite_task_map.py"))["libero_task_map"]
    suite, _, index = name.partition("/")
    return root / folder / suite / f"{suites[suite][int(index)]}{suffix}"


def stock_env(name: str, **options: Any) -> Any:
    from libero import libero

    # Left to itself, LIBERO would download them in each worker at once.
    libero._assets_path_cache = str(libero_assets.locate(Path(libero.__file__).parents[1]))
    from libero.libero.envs.env_wrapper import ControlEnv

    # The wrapper's own reset retries for ever, whatever the error.
    return ControlEnv(str(task_file(name, "bddl_files", ".bddl")), **options).env


class Libero(Robosuite):
    settle_steps = 10  # objects start in the air

    def __init__(self, settings: EnvSettings) -> None:
        super().__init__(settings)
        self.spec = replace(self.spec, bddl=task_file(settings.name, "", "").name)

    def step(self, action: Array) -> tuple[bool, bool]:
        """LIBERO's `done` only repeats its success, which a later step may undo."""
        return super().step(action)[0], False

    def _attach(self) -> None:
        """OpenGL has its own copy of the textures, which are two thirds of the model."""
        super()._attach()
        memory.discard(texture_data(self._model))
        memory.trim()

    def _place_objects(self) -> None:
        """What lies on or in a fixture is placed as if that were still where it was built."""
        for fixture in self.env.fixtures_dict.values():
            body, built = self._model.body(fixture.root_body), fixture.get_obj()
            body.pos = built.get("pos", "0 0 0").split()
            body.quat = built.get("quat", "1 0 0 0").split()
        super()._place_objects()

    def _make(self) -> tuple[Any, str]:
        name = self.settings.name
        # The benchmark's instruction is its file's name, after any scene's.
        words = task_file(name, "", "").name.split("_")
        text = " ".join(word for word in words if not word.isupper())
        return stock_env(name, **HEADLESS), text

    def _task_objects(self) -> list[int]:
        """A scene also holds objects that its task leaves alone."""
        named = (self.env.obj_body_id.get(name) for name in self.env.obj_of_interest)
        loose = super()._task_objects()
        return [body for body in named if body in loose]

    def _read_initial_states(self) -> Array | None:
        official = task_file(self.settings.name, "init_files", ".pruned_init")
        path = self.settings.initial_states or str(official)
        return self._checked(read_initial_states(path), path)
