"""Optional packages, and the extra that installs each."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

from subgoal_sac.core.errors import UserError

EXTRA_OF = {
    "accelerate": "video",
    "ftfy": "video",
    "libero": "libero",
    "msgpack": "serve",
    "robosuite": "robosuite",
    "submitit": "sweep",
    "transformers": "text",
    "wandb": "wandb",
    "websockets": "serve",
    "zarr": "zarr",
}


def hint(module: str) -> str:
    return f"the '{EXTRA_OF[module]}' extra (pip install '.[{EXTRA_OF[module]}]')"


@contextmanager
def explained() -> Iterator[None]:
    """Inside, importing an optional package that is absent names its extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module not in EXTRA_OF:
            raise
        raise UserError(f"This needs {module}, from {hint(module)}.") from None


def require(*modules: str) -> None:
    """For packages that a library needs without saying so."""
    with explained():
        for module in modules:
            importlib.import_module(module)
