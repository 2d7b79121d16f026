"""Reads a Python, YAML or JSON config file into nested mappings."""

import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError

from subgoal_sac.config.fields import check_size
from subgoal_sac.config.migration import as_really_used
from subgoal_sac.core.errors import UserError, first_line


class _TextConstructor(SafeConstructor):
    """Leaves scalars as they were typed, since only its key says whether `007` is a number."""


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)


class Defaults(ConfigDict):
    """What a Python config starts from. It tells the keys that the file sets from the rest."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Defaults":
        config = cls()
        for key, value in values.items():
            config[key] = cls.of(value) if isinstance(value, Mapping) else value
        object.__setattr__(
            config, "_unset", {k for k, v in values.items() if not isinstance(v, Mapping)}
        )
        return config

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        object.__setattr__(self, "_unset", vars(self).get("_unset", set()) - {key})


def _set_keys(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    unset = vars(config).get("_unset", ()) if isinstance(config, Defaults) else ()
    return {
        key: _set_keys(value) if isinstance(value, ConfigDict) else value
        for key, value in config.items()
        if key not in unset
    }


def read(path: Path, *, typed: bool = False) -> Mapping[str, Any]:
    """The scalars of YAML and JSON are text, as on the command line, unless `typed`."""
    if not path.is_file():
        raise UserError(f"The config file {path} does not exist.")
    try:
        if path.suffix.lower() in (".yaml", ".yml", ".json"):  # JSON is part of YAML 1.2
            return _read_yaml(path, typed)
        return _set_keys(runpy.run_path(str(path))["get_config"]())
    except UserError:
        raise
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = error.problem
        if isinstance(error, DuplicateKeyError):  # its message goes on to dump both values
            problem = f"{problem.partition(' with value')[0]}. Write each key once"
        raise UserError(f"Cannot read the config {path}{line}: {problem}.") from None
    except Exception as error:  # a user's code may raise anything
        raise UserError(
            f"Cannot read the config {path} ({type(error).__name__}: {first_line(error)}). "
            "It must be a Python file with a get_config() function, or a YAML or JSON mapping."
        ) from None


def _read_yaml(path: Path, typed: bool) -> Mapping[str, Any]:
    yaml = YAML(typ="safe", pure=True)  # the optional C parser knows only YAML 1.1
    if not typed:
        yaml.Constructor = _TextConstructor
    check_size(content := path.read_bytes(), str(path))
    check_size(yaml.compose(content), str(path))  # Loading would already write out its merges.
    if (values := yaml.load(content)) is None:
        raise UserError(f"The config {path} is empty. Give it some keys, or leave it out.")
    if not isinstance(values, dict):
        raise TypeError("it holds no 'key: value' lines")
    if isinstance(run := values.pop("run", None), dict):  # It is a run's config.yaml.
        return as_really_used(values, str(run.get("env_name", "")))
    return values
