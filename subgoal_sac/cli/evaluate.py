"""`subgoal-sac evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("run", None, "The run's folder.", given, required=True)
    flags.DEFINE_integer("episodes", None, "By default the run's own number.", 1, 100_000, given)
    flags.DEFINE_integer("num_envs", 4, "Simulators that run side by side.", 1, 256, given)
    flags.DEFINE_bool("best", False, "Score the best policy, not the latest.", given)
    flags.DEFINE_string("device", "auto", "auto, cpu, cuda or cuda:N.", given)
    flags.DEFINE_bool("json", False, "Print one JSON object.", given)
    parsing.parse("evaluate --run=DIR [flags]", given, arguments)

    from subgoal_sac.envs.pool import EnvPool
    from subgoal_sac.training.evaluation import evaluate, evaluation_episodes
    from subgoal_sac.training.saved_policy import load_policy

    job, policy, hardware = load_policy(Path(given.run).expanduser(), given.best, given.device)
    episodes = evaluation_episodes(given.episodes or job.config.num_eval_episodes)
    with EnvPool(job.config.env_settings(job.env_name), given.num_envs, hardware.cores) as pool:
        score = asdict(evaluate(policy, pool, episodes))
    print(json.dumps(score) if given.json else "\n".join(f"{k}: {v}" for k, v in score.items()))
