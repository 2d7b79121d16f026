"""`subgoal-sac serve`."""

import logging
from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError

log = logging.getLogger(__name__)


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_policy(given, "A file from `clone`.")
    flags.DEFINE_bool("best", False, "Serve a run's best policy, not its latest.", given)
    flags.DEFINE_bool("explore", False, "Sample a run's actions, and not take the mean.", given)
    flags.DEFINE_string("host", "127.0.0.1", "Anyone who can reach it may call the policy.", given)
    flags.DEFINE_integer("port", 8000, "0 takes a free one.", 0, 65535, given)
    parsing.define_device(given)
    parsing.parse("serve (--run=DIR | --policy=FILE) [flags]", given, arguments)
    path = Path(parsing.chosen_policy(given)).expanduser()
    if path.is_file() and (given.best or given.explore):
        raise UserError("--best and --explore are for a run's folder, not a file from `clone`.")

    from subgoal_sac.deploy.server import open_server
    from subgoal_sac.evaluation.policies.diffusion_policy import ClonedPolicy
    from subgoal_sac.evaluation.policies.run import RunPolicy
    from subgoal_sac.runs.devices import prepare

    prepare(given.device, Config())
    policy = (
        ClonedPolicy(path, given.device)
        if path.is_file()
        else RunPolicy(path, given.best, given.device, given.explore)
    )
    try:
        server = open_server(policy, given.host, given.port)
    except OSError as error:
        raise UserError(f"Cannot listen on {given.host}:{given.port}: {error.strerror}") from None
    with server:
        log.info("Serving %s at ws://%s:%d", path, *server.socket.getsockname()[:2])
        server.serve_forever()
