"""Nested arrays and plain values on disk: written whole or not at all, and checked when read."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from subgoal_sac.core import storage
from subgoal_sac.core.errors import UserError, first_line


class Damaged(UserError):
    pass


def save(state: dict[str, Any], path: Path) -> None:
    """NumPy arrays are stored, and come back, as tensors."""
    try:
        with storage.replacing(path) as file:
            torch.save(as_tensors(state), file)
    except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise UserError(
            f"Cannot write {path}: {first_line(cause)}. Earlier checkpoints are intact: "
            "free some space and pass --resume."
        ) from None


def load(path: Path) -> dict[str, Any]:
    """Never builds objects other than tensors and plain values."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:  # torch does not check the sums that it writes
                raise ValueError("wrong checksum")
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError:
        raise Damaged(f"{path} holds more than tensors and plain values.") from None
    except (zipfile.BadZipFile, ValueError, RuntimeError, EOFError, TypeError) as error:
        raise Damaged(f"{path} is damaged: {first_line(error)}.") from None


def as_arrays(value: Any) -> Any:
    """What `load` gave, with NumPy arrays in place of its tensors."""
    if isinstance(value, dict):
        return {key: as_arrays(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_arrays(item) for item in value]
    return value.numpy() if isinstance(value, torch.Tensor) else value


def as_tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_tensors(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_tensors(item) for item in value]
    if isinstance(value, np.generic):  # It would be pickled, and the file refused at loading.
        return value.item()
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value
