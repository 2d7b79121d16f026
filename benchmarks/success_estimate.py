"""Precision and recall of our success estimate, on episodes from starts that it has not seen.

The run's own policy makes them, with noise on its actions so that it often only nearly succeeds.

python benchmarks/success_estimate.py --run=checkpoints/runs/door-open/0
"""

import json
from pathlib import Path

import numpy as np
from absl import app, flags

from subgoal_sac.api import SubgoalProgress
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import AgentDriver
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.evaluation.scores import evaluation_episodes
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.runs.saved_models import load_models

RUN = flags.DEFINE_string("run", None, "The folder of a run of one task.", required=True)
EPISODES = flags.DEFINE_integer("episodes", 100, "Episodes to score.", 2)
THRESHOLD = 0.65
MOST_NOISE = 1.5


def rates(said: Array, true: Array) -> dict[str, float]:
    hits = (said & true).sum()
    return {
        "successes": int(true.sum()),
        "failures": int((~true).sum()),
        "precision": round(hits / max(1, said.sum()), 3),
        "recall": round(hits / max(1, true.sum()), 3),
    }


def main(_: list[str]) -> None:
    job, learned, hardware = load_models(Path(RUN.value), best=False, device="auto")
    episodes, rng = evaluation_episodes(EPISODES.value), np.random.default_rng(0)
    noises = {episode.key: rng.uniform(0, MOST_NOISE) for episode in episodes}

    class NoisyDriver(AgentDriver):
        def choose(self, episode: Episode) -> Array:
            noise = noises[episode.key] * rng.standard_normal(self.agent.action_dim)
            return (super().choose(episode) + noise).clip(-1, 1).astype(np.float32)

    with EnvPool(job.config.env_settings(job.env_name), job.num_envs, hardware.cores) as pool:
        driver = NoisyDriver(pool, job.config, build_agent(learned))
        list(RolloutRunner(pool, driver).run(episodes))
    config = job.config.model_dump()
    models = {
        "from_run": SubgoalProgress.from_run(RUN.value),
        "from_demos": SubgoalProgress.from_demos(env_name=job.env_name, config=config),
    }
    true, report = np.concatenate([episode.successes for episode in episodes]) > 0, {}
    solved = np.array([episode.solved for episode in episodes])
    report["tracker"] = {"episodes": rates(np.array([e.seems_solved for e in episodes]), solved)}
    for name, model in models.items():
        frames = [[frame[None] for frame in episode.frames[1:]] for episode in episodes]
        said = [model(film, [""] * len(film))[1] >= THRESHOLD for film in frames]
        report[name] = {
            "frames": rates(np.concatenate(said), true),
            "episodes": rates(np.array([row.any() for row in said]), solved),
        }
    print(json.dumps(report))


if __name__ == "__main__":
    app.run(main)
