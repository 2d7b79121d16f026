"""Arrays whose rows cost much, and are computed only when they are first needed."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from subgoal_sac.core.arrays import Array

T = TypeVar("T", bound=type)


class LazyRows:
    """`row` must be a pure function, so that it cannot matter when a row is asked for."""

    def __init__(self, row: Callable[[int], Array], keys: Array) -> None:
        self._row, self._keys = cache(row), keys

    def __getitem__(self, index: int) -> Array:
        return self._row(int(self._keys[index]))

    def __array__(self, *_: object, **__: object) -> Array:
        return np.stack([self[index] for index in range(len(self._keys))])

    def __reduce__(self) -> Any:
        return np.asarray, (np.asarray(self),)  # A function cannot be pickled.


class _WholeArray:
    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, record: object, value: Array | LazyRows) -> None:
        vars(record)[self._name] = value

    def __get__(self, record: object, owner: type | None = None) -> Any:
        if record is None:
            return self
        value = vars(record)[self._name] = np.asarray(vars(record)[self._name])
        return value


def takes_lazy_rows(*fields: str) -> Callable[[T], T]:
    """These fields of a dataclass may be given `LazyRows`, and still read as plain arrays."""

    def decorate(record: T) -> T:
        for name in fields:
            setattr(record, name, _WholeArray(name))
        return record

    return decorate
