"""From what a user names to a policy."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from subgoal_sac.core.errors import UserError
from subgoal_sac.policies.cloned import ClonedPolicy
from subgoal_sac.policies.function import FunctionPolicy
from subgoal_sac.policies.interface import ChunkPolicy
from subgoal_sac.policies.options import Options
from subgoal_sac.policies.run import RunPolicy
from subgoal_sac.utils import extras, user_code

PolicySource = str | PathLike[str] | Callable[[dict[str, Any]], Any]


def load(source: PolicySource, options: Options) -> ChunkPolicy:
    if options.plans != "reached" and (callable(source) or not Path(source).expanduser().is_dir()):
        raise UserError("--plans is for a training run's folder. Other policies have no plans.")
    if callable(source):
        return FunctionPolicy(getattr(source, "__qualname__", type(source).__name__), source)
    if isinstance(source, str) and source.startswith(("ws://", "wss://")):
        with extras.explained():
            from subgoal_sac.policies.client import ServerPolicy
        return ServerPolicy(source, options.timeout_s)
    if isinstance(source, str) and user_code.names_function(source):
        return FunctionPolicy(source, user_code.load_function(source))
    if isinstance(source, str) and "://" in source:
        raise UserError(f"A policy server's address begins with ws:// or wss://, unlike {source}.")
    path = Path(source).expanduser()
    if path.is_file():
        return ClonedPolicy(path, options.device)
    # Without sampling, a group's rollouts would all be alike.
    return RunPolicy(
        path, options.best, options.device, explore=options.group > 1, plans=options.plans
    )
