"""`subgoal-sac record`."""

from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.config.loading import load_config
from subgoal_sac.core.cores import usable_cores
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.tasks import canonical_name
from subgoal_sac.datasets.recording import record
from subgoal_sac.envs.pool import EnvPool

MAX_WORKERS = 8


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_config(given)
    flags.DEFINE_string("env_name", None, "The task, such as door-open.", given, required=True)
    flags.DEFINE_integer(
        "episodes", None, "Successes to keep, if not demos.episodes.", 1, 100_000, given
    )
    flags.DEFINE_string("out", None, "The folder to fill.", given, required=True)
    parsed = parsing.parse("record --env_name=TASK --out=DIR [flags]", given, arguments)
    config = load_config(given.config, parsed.overrides)
    # A run's config file may say how to read demos, but typed keys are meant for this command.
    for key in parsed.overrides:
        if key.startswith("demos.") and key not in ("demos.episodes", "demos.use_actions"):
            raise UserError(f"`record` writes the expert's demos to --out. Leave out {key}.")
    episodes = given.episodes or config.demos.episodes
    if "demos.episodes" in parsed.overrides and episodes != config.demos.episodes:
        raise UserError("--episodes and demos.episodes differ. Pass only one of them.")
    settings = config.env_settings(canonical_name(given.env_name))
    workers = min(usable_cores(config.cores), episodes, MAX_WORKERS)
    with EnvPool(settings, workers, workers) as pool:
        demos = record(pool, episodes, Path(given.out).expanduser())
    print(f"{demos.episodes} demos are in {demos.folder}")
    share = demos.episodes / demos.attempts
    print(f"The expert solved {demos.episodes} of {demos.attempts} attempts ({share:.0%}).")
