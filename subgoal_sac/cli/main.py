"""Picks the command, and turns users' mistakes and stops into short messages."""

import gc
import importlib
import sys
from importlib import metadata
from typing import NoReturn

from subgoal_sac.core import console, extras, stopping
from subgoal_sac.core.errors import UserError, suggest

COMMANDS = {
    "train": "train a policy, or resume a run",
    "record": "record demos from a scripted expert",
    "inspect": "show what a demo set holds, and whether it matches the simulator",
    "planner": "train a video planner, sample from it or score it",
    "clone": "train a diffusion policy on demos with actions",
    "evaluate": "score a run or any other policy",
    "serve": "offer a policy over openpi's websocket protocol",
    "export": "write a policy that needs only NumPy and ONNX Runtime",
    "audit": "check whether a run's reward ranks behaviours rightly",
    "sweep": "run tasks x seeds x overrides, here or on SLURM",
    "report": "draw curves and tables from runs, and a page on why one fails",
    "doctor": "check the installation, and your env",
}
COLLECT_AFTER = 50_000  # new objects; at Python's own 700, collecting slows the imports by a third


def main(arguments: list[str] | None = None) -> NoReturn:
    stopping.install()
    gc.set_threshold(COLLECT_AFTER)
    try:
        try:
            _dispatch(sys.argv[1:] if arguments is None else arguments)
        except (ImportError, RuntimeError):
            stopping.check()  # a library that a signal cuts short may report its own error
            raise
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except stopping.Stopped as stop:
        print(f"Stopped by {stop}.", file=sys.stderr)
        sys.exit(stop.exit_code)
    sys.exit(0)


def _dispatch(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        print("Usage: subgoal-sac COMMAND [--help]\n")
        print("\n".join(f"  {command:10}{job}" for command, job in COMMANDS.items()))
    elif name == "--version":
        print(metadata.version("subgoal-sac"))
    elif name in COMMANDS:
        with console.messages(), extras.explained():
            importlib.import_module(f"subgoal_sac.cli.{name}").run(rest)
    else:
        raise UserError(f"Unknown command '{name}'.{suggest(name, COMMANDS)} See --help.")
