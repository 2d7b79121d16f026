"""`subgoal-sac audit`."""

import json
from pathlib import Path

import yaml
from absl import flags

from subgoal_sac.cli import parsing


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("run", None, "The run's folder.", given, required=True)
    flags.DEFINE_integer("episodes", 10, "Starts to try each behaviour from.", 1, 1000, given)
    flags.DEFINE_string("device", "auto", "auto, cpu, cuda or cuda:N.", given)
    flags.DEFINE_bool("json", False, "Print one JSON object.", given)
    parsing.parse("audit --run=DIR [flags]", given, arguments)

    from subgoal_sac.envs.pool import EnvPool
    from subgoal_sac.training import audit
    from subgoal_sac.training.saved_policy import load_policy

    folder = Path(given.run).expanduser()
    job, policy, _ = load_policy(folder, best=False, device=given.device)
    with EnvPool(job.config.env_settings(job.env_name), size=1, cores=1) as pool:
        trials = audit.run_trials(policy, pool, given.episodes)
    picture = folder / "plots" / "audit.png"
    audit.plot(picture, trials, job.config.stride)
    result = audit.judge(trials) | {"plot": str(picture)}
    print(json.dumps(result) if given.json else yaml.safe_dump(result, sort_keys=False).rstrip())
