"""Users' own functions, named as `module:function`."""

import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from subgoal_sac.core.errors import UserError, first_line


def names_function(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[^\W\d][\w.]*", name))


def load_function(name: str) -> Callable[..., Any]:
    """The module is installed, on PYTHONPATH or in the working directory."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    with blamed(name):
        function = pkgutil.resolve_name(name)
    if not callable(function):
        raise UserError(f"{name} is not a function.")
    return function


@contextmanager
def blamed(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f" ({place.filename}, line {place.lineno})" if Path(place.filename).exists() else ""
        raise UserError(
            f"{name} failed with {type(error).__name__}: {first_line(error)}{where}"
        ) from error
