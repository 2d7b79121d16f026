"""From what a user names to a policy."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from typing import Any

from subgoal_sac.core import extras, user_code
from subgoal_sac.core.errors import UserError
from subgoal_sac.evaluation.policies.diffusion_policy import ClonedPolicy
from subgoal_sac.evaluation.policies.function import FunctionPolicy
from subgoal_sac.evaluation.policies.interface import ChunkPolicy
from subgoal_sac.evaluation.policies.options import Options
from subgoal_sac.evaluation.policies.run import RunPolicy, has_users_encoder
from subgoal_sac.evaluation.policies.samplers import USE_WEAK

PolicySource = str | PathLike[str] | Callable[[dict[str, Any]], Any]


def is_ours(source: PolicySource) -> bool:
    """Whether it is a run or a clone, and not a function or a server."""
    named = isinstance(source, str) and ("://" in source or user_code.names_function(source))
    return not (named or callable(source))


def is_run(source: PolicySource) -> bool:
    """Whether it stands for a run's folder, which may yet turn out to be missing."""
    return not callable(source) and is_ours(source) and not Path(source).expanduser().is_file()


def check_requests(source: PolicySource, options: Options, changes: Mapping[str, Any]) -> None:
    """Refuses what this kind of policy, or this sampler, cannot honour."""
    if options.weak_policy and options.sampler not in USE_WEAK:
        raise UserError(f"--weak_policy is used only by --sampler={' or '.join(USE_WEAK)}.")
    if is_run(source):
        return
    if options.plans != "reached":
        raise UserError("--plans is for a training run's folder. Other policies have no plans.")
    if options.best and not (options.weak_policy and is_run(options.weak_policy)):
        raise UserError("--best is for a training run's folder. Other policies have one version.")
    if changes:
        raise UserError(
            f"Cannot apply {', '.join(changes)} to this policy. A config may set only the scene: "
            "render.*, the simulator's env.*, episode_length and settle_steps."
        )


def load_pair(
    stack: ExitStack,
    source: PolicySource,
    options: Options,
    changes: Mapping[str, Any] | None = None,
) -> tuple[ChunkPolicy, ChunkPolicy | None]:
    """The policy, and the weak one that some samplers need. `stack` closes them."""
    strong = stack.enter_context(closing(load(source, options, changes)))
    if not options.weak_policy:
        return strong, strong.weak
    return strong, stack.enter_context(closing(load(options.weak_policy, options)))


def load(
    source: PolicySource, options: Options, changes: Mapping[str, Any] | None = None
) -> ChunkPolicy:
    """`changes` are config keys for a run's policy."""
    if callable(source):
        return FunctionPolicy(getattr(source, "__qualname__", type(source).__name__), source)
    if isinstance(source, str) and source.startswith(("ws://", "wss://")):
        with extras.explained():
            from subgoal_sac.evaluation.policies.client import ServerPolicy
        return ServerPolicy(source, options.timeout_s, options.send_api_key)
    if isinstance(source, str) and user_code.names_function(source):
        return FunctionPolicy(source, user_code.load_function(source))
    if isinstance(source, str) and "://" in source:
        raise UserError(f"A policy server's address begins with ws:// or wss://, unlike {source}.")
    path = Path(source).expanduser()
    if path.is_file():
        cloned = ClonedPolicy(path, options.device)
        if not (cloned.looks and has_users_encoder(cloned.learned_with)):
            cloned.fingerprint = cloned.name  # The name holds a hash of the file.
        return cloned
    # Without sampling, a group's rollouts would all be alike.
    return RunPolicy(
        path,
        options.best,
        options.device,
        explore=options.group > 1,
        plans=options.plans,
        changes=changes,
    )
