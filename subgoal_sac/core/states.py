"""The one way to store a record: as nested dicts of its fields, which their types restore."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")


def to_state(value: Any) -> Any:
    """A field whose name begins with an underscore is a cache, and is left out."""
    if kinds := _fields(value.__class__):
        return {name: to_state(getattr(value, name)) for name in kinds}
    if isinstance(value, dict):
        return {key: to_state(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_state(item) for item in value]
    return value.value if isinstance(value, Enum) else value


def from_state(kind: type[T], state: Any) -> T:
    return _restored(kind, state)


def _restored(kind: Any, state: Any) -> Any:
    if state is None:
        return None
    if isinstance(kind, UnionType):  # Of several kinds of record, it is the one with these fields.
        names, choices = set(state) if isinstance(state, dict) else set(), get_args(kind)
        return _restored(next((x for x in choices if names <= set(_fields(x))), choices[0]), state)
    if get_origin(kind) in (list, Sequence):
        return [_restored(get_args(kind)[0], item) for item in state]
    if kinds := _fields(kind):
        return kind(
            **{name: _restored(x, state[name]) for name, x in kinds.items() if name in state}
        )
    return kind(state) if isinstance(kind, type) and issubclass(kind, Enum) else state


@cache
def _fields(kind: Any) -> dict[str, Any]:
    """The type of each, if it is a dataclass or a named tuple."""
    names = [x.name for x in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", ())
    return {name: get_type_hints(kind)[name] for name in names if not name.startswith("_")}
