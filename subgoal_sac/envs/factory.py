"""Takes a function that makes an env from a script or a notebook to a worker."""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium

from subgoal_sac.core.errors import UserError, first_line


class Factory:
    """It brings what only the caller's process has: its import path, and its env's registration."""

    def __init__(self, function: Callable[[], Any], env_id: str, same_python: bool) -> None:
        self._folders = [str(Path(folder).resolve()) for folder in sys.path if same_python]
        try:
            self._pickled = cloudpickle.dumps((function, gymnasium.registry.get(env_id)))
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise UserError(
                f"The env's function cannot be sent to a worker ({first_line(error)}). "
                "Let it make a new env each time, and hold on to none."
            ) from None

    def __call__(self) -> Any:
        sys.path += [folder for folder in self._folders if folder not in sys.path]
        function, spec = pickle.loads(self._pickled)
        if spec:
            gymnasium.registry.setdefault(spec.id, spec)
        return function()
