"""`subgoal-sac record`."""

from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.config.loading import load_config
from subgoal_sac.core.tasks import canonical_name
from subgoal_sac.datasets.recording import record
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.utils.cores import usable_cores

MAX_WORKERS = 8


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_config(given)
    flags.DEFINE_string("env_name", None, "The task, such as door-open.", given, required=True)
    flags.DEFINE_integer("episodes", 20, "Successful episodes to keep.", 1, 100_000, given)
    flags.DEFINE_string("out", None, "The folder to fill.", given, required=True)
    parsed = parsing.parse("record --env_name=TASK --out=DIR [flags]", given, arguments)
    config = load_config(given.config, parsed.overrides)
    settings = config.env_settings(canonical_name(given.env_name))
    workers = min(usable_cores(config.cores), given.episodes, MAX_WORKERS)
    with EnvPool(settings, workers, workers) as pool:
        demos = record(pool, given.episodes, Path(given.out).expanduser())
    print(f"{demos.episodes} demos are in {demos.folder}")
    share = demos.episodes / demos.attempts
    print(f"The expert solved {demos.episodes} of {demos.attempts} attempts ({share:.0%}).")
