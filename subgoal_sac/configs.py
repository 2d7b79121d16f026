"""Config files and `--config.KEY=VALUE` overrides, checked and turned into a `Config`."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from ml_collections import ConfigDict
from pydantic import BaseModel, ValidationError

from subgoal_sac.config import Config, flatten
from subgoal_sac.errors import UserError, first_line, suggest

Model = TypeVar("Model", bound=BaseModel)


def get_config() -> ConfigDict:
    """The packaged defaults, for a config file to change and return."""
    return ConfigDict(Config().model_dump())


def load_config(
    path: str | None, overrides: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> Config:
    known, written = flatten(Config().model_dump()), _read(Path(path).expanduser()) if path else {}
    values = flatten(defaults or {}) | flatten(written) | flatten(overrides)
    tree: dict[str, Any] = {}
    for key, value in values.items():
        if key not in known:
            raise UserError(f"Unknown config key '{key}'.{suggest(key, known)}")
        section, _, name = key.rpartition(".")
        if isinstance(value, str) and type(known[key]) is int:
            value = _number(value)
        (tree.setdefault(section, {}) if section else tree)[name] = value
    return checked(Config, tree)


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


def _number(text: str) -> float | str:
    """Step counts are often typed as 1e5."""
    try:
        return float(text)
    except ValueError:
        return text


def _read(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise UserError(f"The config file {path} does not exist.")
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            values = dict(yaml.safe_load(path.read_bytes()) or {})
            values.pop("run", None)  # a run's config.yaml also records how it was run
            return values
        return dict(ConfigDict(runpy.run_path(str(path))["get_config"]()).to_dict())
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"Cannot read the config {path}{line}: {error.problem}.") from None
    except Exception as error:  # a user's code may raise anything
        raise UserError(
            f"Cannot read the config {path} ({type(error).__name__}: {first_line(error)}). "
            "It must be a Python file with a get_config() function, or a YAML mapping."
        ) from None
