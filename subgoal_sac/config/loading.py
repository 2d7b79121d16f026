"""Config files and `--config.KEY=VALUE` overrides, checked and turned into a `Config`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from subgoal_sac.config import Config, Job, files, flatten
from subgoal_sac.config.fields import Names, check_size
from subgoal_sac.core.errors import UserError, suggest

Model = TypeVar("Model", bound=BaseModel)


def _fields(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _fields(type(field.default), f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


FIELDS = dict(_fields(Config))
SECTIONS = {key.rpartition(".")[0] for key in FIELDS} - {""}
FLAGS = {*Job.model_fields, "device", "resume"} - {"config"}
# These keys hold text, which a file or a caller may also give as a mapping or as a list.
JSON_KEYS = {key for key, field in FIELDS.items() if field.default == "{}"}
LIST_KEYS = {key for key, field in FIELDS.items() if get_args(Names)[1] in field.metadata}


def load_config(
    path: str | None, overrides: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> Config:
    tree: dict[str, Any] = {}
    for key, value in (dict(_leaves(defaults or {})) | typed_keys(path, overrides)).items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = _converted(key, value)
    return checked(Config, tree)


def typed_keys(path: str | None, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys that a user has set, with their values as they were written."""
    return (_read(Path(path).expanduser()) if path else {}) | dict(_leaves(overrides))


def resumed_job(stored: Job, typed: Mapping[str, Any]) -> Job:
    """A run's stored settings, and over them the flags and config keys that were typed."""
    flags = {key: value for key, value in typed.items() if key in FLAGS}
    keys = {key: value for key, value in typed.items() if key not in FLAGS}
    kept = flatten(stored.config.model_dump())
    return checked(Job, stored.model_dump() | flags | {"config": load_config(None, keys, kept)})


def checked(model: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, fault['loc']))}={fault['input']!r}: {fault['msg']}"
            if fault["type"] != "value_error"
            else ": ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])
            for fault in error.errors()
        ]
        raise UserError(f"Bad value. {'; '.join(problems)}.") from None


def _read(path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in _leaves(files.read(path)):
        if key in values:  # once with a dot, and once in its section
            raise UserError(f"The config {path} sets {key} twice. Write each key once.")
        if key in JSON_KEYS and isinstance(value, Mapping):  # no key says what its parts are
            value = dict(_leaves(files.read(path, typed=True)))[key]
        values[key] = value
    return values


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value. Refuses unknown keys."""
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if key in FIELDS:
            yield key, value
        elif key in FLAGS:
            raise UserError(f"'{key}' is a flag, not a config key. Pass --{key}.")
        elif key not in SECTIONS:
            raise UserError(f"Unknown config key '{key}'.{suggest(key, [*FIELDS, *SECTIONS])}")
        elif isinstance(value, Mapping):
            yield from _leaves(value, f"{key}.")
        elif value is not None:  # None is a section whose keys are all commented out
            example = next(known for known in FIELDS if known.startswith(f"{key}."))
            raise UserError(f"'{key}' is a section, with keys such as {example}, not {value!r}.")


def _converted(key: str, value: Any) -> Any:
    """The value in the form that its field takes, from any form that people write."""
    field = FIELDS[key]
    check_size(value, key)
    if value is None and field.default is not None:
        if field.default == "":
            return ""
        raise UserError(f"{key} has no value. Give it one, or leave the key out.")
    if isinstance(value, bool) and field.annotation in (int, float):  # pydantic would make it 1
        raise UserError(f"Bad value. {key}={value}: Input should be a number.")
    if isinstance(value, Mapping) and key in JSON_KEYS:
        return json.dumps(dict(value), default=str)
    if isinstance(value, list | tuple) and key in LIST_KEYS:
        return ",".join(map(str, value))
    if not isinstance(value, str):
        return value
    if get_origin(field.annotation) is Literal:
        return value.lower() if value.lower() in get_args(field.annotation) else value
    if key in LIST_KEYS:
        return ",".join(part.strip() for part in value.split(","))
    return _number(value) if field.annotation is int else value


def _number(text: str) -> float | str:
    """Step counts are often typed as 1e5."""
    try:
        return float(text)
    except ValueError:
        return text
