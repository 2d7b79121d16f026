"""`subgoal-sac train`."""

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.config import Job
from subgoal_sac.config.loading import checked, load_config, typed_keys
from subgoal_sac.core.tasks import canonical_names


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_training(given)
    flags.DEFINE_string(
        "env_name", None, "Such as door-open, or several with commas.", given, required=True
    )
    flags.DEFINE_string("experiment_name", None, "The run's name; by default the task's.", given)
    flags.DEFINE_integer("seed", 0, "Decides every random draw.", flag_values=given)
    flags.DEFINE_bool("resume", False, "Continue the run, or start it if it is new.", given)
    flags.DEFINE_string("init_from", "", "A run of the same robot and camera to begin from.", given)
    parsed = parsing.parse("train --env_name=TASK [flags]", given, arguments)
    keys = typed_keys(given.config, parsed.overrides)
    env_name = canonical_names(given.env_name)
    settings = {
        "env_name": env_name,
        "experiment_name": given.experiment_name or env_name,
        "seed": given.seed,
        "init_from": given.init_from,
        "num_envs": given.num_envs,
        "randomize_initial_state": given.randomize_initial_state,
        "config": load_config(None, keys),
    }
    job = checked(Job, settings)
    typed = {name: settings[name] for name in settings.keys() - {"config"} if given[name].present}

    from subgoal_sac.training.launch import launch

    launch(job, given.device, given.resume, typed=typed | keys)
