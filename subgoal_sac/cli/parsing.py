"""absl flags, one set for each command, plus `--config.KEY=VALUE`."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from absl import flags

from subgoal_sac.config import Config, flatten
from subgoal_sac.core.errors import UserError, suggest

OVERRIDE = "--config."


@dataclass(frozen=True)
class Parsed:
    overrides: dict[str, str]
    positional: list[str]


def define_config(values: flags.FlagValues) -> None:
    text = "A Python or YAML config. Change single keys with --config.KEY=VALUE."
    flags.DEFINE_string("config", None, text, values)


def define_device(values: flags.FlagValues) -> None:
    flags.DEFINE_string("device", "auto", "auto, cpu, cuda or cuda:N.", values)


def define_json(values: flags.FlagValues) -> None:
    flags.DEFINE_bool("json", False, "Print one JSON object.", values)


def show(result: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    for key, value in result.items():  # one by one, or a flat result would share one line
        style = None if isinstance(value, list | dict) else False
        print(
            yaml.safe_dump(
                {key: value}, sort_keys=False, allow_unicode=True, default_flow_style=style
            ),
            end="",
        )


def define_policy(values: flags.FlagValues, others: str) -> None:
    flags.DEFINE_string("run", None, "A run's folder.", values)
    flags.DEFINE_string("policy", None, others, values)


def chosen_policy(values: flags.FlagValues) -> Path | str:
    if bool(values.run) == bool(values.policy):
        raise UserError("Pass either --run or --policy.")
    return Path(values.run) if values.run else values.policy


def define_training(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_integer("num_envs", 4, "Simulators that run side by side.", flag_values=values)
    define_device(values)
    flags.DEFINE_bool("randomize_initial_state", True, "Train on varied starts.", values)


def parse(
    usage: str, values: flags.FlagValues, arguments: list[str], positional: bool = False
) -> Parsed:
    if {"-h", "--help"} & set(arguments):
        print(f"Usage: subgoal-sac {usage}\n")
        for name in sorted(values):
            default = values[name].default
            shown = "" if default in (None, [], "") else f" (default: {default})"
            print(f"  --{name:25}{values[name].help}{shown}")
        sys.exit(0)
    overrides, rest = _split_overrides(arguments) if "config" in values else ({}, arguments)
    try:
        extra = values(["", *rest])[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname}", [f"--{name}" for name in values])
        if "config" in values and error.flagname in flatten(Config().model_dump()):
            hint = f" Did you mean {OVERRIDE}{error.flagname}?"
        raise UserError(f"Unknown flag --{error.flagname}.{hint}") from None
    except flags.Error as error:
        raise UserError(f"{error} Usage: subgoal-sac {usage}") from None
    if extra and not positional:
        raise UserError(f"Unexpected argument '{extra[0]}'. Usage: subgoal-sac {usage}")
    return Parsed(overrides, extra)


def _split_overrides(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """Takes `KEY=VALUE`, `KEY VALUE`, a bare `KEY` for true, and `--noconfig.KEY` for false."""
    overrides, rest, waiting = {}, [], list(arguments)
    while waiting:
        argument = waiting.pop(0)
        if argument.startswith("--noconfig."):
            overrides[argument.removeprefix("--noconfig.")] = "false"
        elif argument.startswith(OVERRIDE):
            key, equals, value = argument.removeprefix(OVERRIDE).partition("=")
            if not equals:
                value = waiting.pop(0) if waiting and not waiting[0].startswith("--") else "true"
            overrides[key] = value
        else:
            rest.append(argument)
    return overrides, rest
