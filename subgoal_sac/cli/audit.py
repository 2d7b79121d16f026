"""`subgoal-sac audit`."""

from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.tasks import canonical_name


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("run", None, "The run's folder.", given, required=True)
    flags.DEFINE_string("env_name", None, "Which task, if the run has several.", given)
    flags.DEFINE_integer("episodes", 10, "Starts to try each behaviour from.", 1, 1000, given)
    parsing.define_device(given)
    parsing.define_json(given)
    parsing.parse("audit --run=DIR [flags]", given, arguments)

    from subgoal_sac.envs.pool import EnvPool
    from subgoal_sac.evaluation import audit
    from subgoal_sac.runs.saved_policy import load_policy

    folder = Path(given.run).expanduser()
    job, policy, _ = load_policy(folder, best=False, device=given.device)
    name = canonical_name(given.env_name) if given.env_name else job.env_name
    if name not in job.tasks:
        raise UserError(f"Pass --env_name with one of the run's tasks: {job.env_name}.")
    with EnvPool(job.config.env_settings(name), size=1, cores=1) as pool:
        trials = audit.run_trials(policy, job.tasks.index(name), pool, given.episodes)
    picture = folder / "plots" / "audit.png"
    audit.plot(picture, trials, job.config.stride)
    result = audit.verdict(trials) | {"plot": str(picture)}
    parsing.show(result, given.json)
