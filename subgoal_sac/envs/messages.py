"""Messages between a trainer and its workers, whose Python and NumPy may be other versions."""

import io
import operator
import pickle
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

PROTOCOL = 5


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy's own pickles name private modules, which version 2 moved."""
        if isinstance(value, np.generic):
            return operator.getitem, (np.asarray(value), ())
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OV":
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        return NotImplemented


def send(pipe: Connection, message: object) -> None:
    """The other end reads it with a plain `recv`."""
    buffer = io.BytesIO()
    _Pickler(buffer, PROTOCOL).dump(message)
    pipe.send_bytes(buffer.getbuffer())
