"""Files of flattened simulator states, a row for each evaluation episode."""

import _codecs
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.naming import natural_order


class _ArraysOnly(pickle.Unpickler):
    """LIBERO's files are pickles, which could otherwise run any code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "_reconstruct": np.empty(0).__reduce__()[0],
            "ndarray": np.ndarray,
            "dtype": np.dtype,
            "encode": _codecs.encode,
        }
        if name not in allowed:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}, not only arrays")
        return allowed[name]


def read_initial_states(location: str) -> Array:
    path = Path(location)
    try:
        rows = np.array(_read(path), float, ndmin=2)
    except (OSError, ValueError, KeyError, EOFError, pickle.PickleError, zipfile.BadZipFile) as e:
        raise UserError(f"Cannot read initial states from {path}: {first_line(e)}") from None
    return rows


def _read(path: Path) -> Any:
    if path.suffix.lower() == ".npy":
        return np.load(path)
    if path.suffix.lower() in (".hdf5", ".h5"):
        import h5py  # a simulator's own venv may lack it

        with h5py.File(path) as file:
            demos = file["data"]
            return [demos[name]["states"][0] for name in sorted(demos, key=natural_order)]
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{folder}/data.pkl") as file:
            return _ArraysOnly(file).load()
