"""The trainer's use of an external reward model."""

from pathlib import Path

import numpy as np

from subgoal_sac.config import Config, RewardModelConfig
from subgoal_sac.core import user_code
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.deploy.progress_model import SubgoalProgress
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import ExternalReward
from subgoal_sac.rewards import prediction
from subgoal_sac.rewards.robometer import Robometer


def load_model(options: RewardModelConfig, device: str) -> prediction.Model:
    if options.source.startswith(("http://", "https://")):
        return Robometer(options.source, options.timeout_s)
    if user_code.names_function(options.source):
        return user_code.load_function(options.source)
    return SubgoalProgress.from_run(Path(options.source), device=device)


def external_reward(config: Config, pool: EnvPool, hardware: Hardware) -> ExternalReward | None:
    options = config.reward_model
    if not options.source:
        return None
    model = load_model(options, str(hardware.device))
    cap, texts = (
        prediction.frame_cap(model, options.max_frames),
        [p.spec.text for p in pool.by_task()],
    )
    # Ours has learned from the cameras side by side; any other scores each alone.
    views = 1 if isinstance(model, SubgoalProgress) else len(pool.settings.cameras)

    def score(episodes: list[Episode]) -> list[bool]:
        videos = [[np.hsplit(f, views) for f in prediction.spread(e.frames, cap)] for e in episodes]
        with user_code.blamed(options.source):
            answers = prediction.predict(model, videos, [texts[e.task] for e in episodes])
        for episode, answer in zip(episodes, answers, strict=True):
            episode.add_prediction(float(answer.progress.mean()), float(answer.success.mean()))
        vote = options.stop_votes, options.success_threshold
        return [prediction.voted_success(episode.estimates, *vote) for episode in episodes]

    return score
