"""Draws a run's generated subgoals for the first evaluation start, over what the robot then did.

python benchmarks/plan_picture.py --run=DIR --image=docs/images/plan.png
"""

from pathlib import Path

import cv2
import numpy as np
from absl import app, flags
from PIL import Image

from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores
from subgoal_sac.runs.saved_models import load_models

ENLARGED = 1.5

RUN = flags.DEFINE_string("run", None, "The run's folder.", required=True)
IMAGE = flags.DEFINE_string("image", None, "The picture to write.", required=True)


def main(_: list[str]) -> None:
    job, models, _hardware = load_models(Path(RUN.value), best=False, device="cpu")
    (episode,) = episodes = scores.evaluation_episodes(1)
    with EnvPool(job.config.env_settings(job.env_name), 1, 1) as pool:
        scores.evaluate(models, pool, episodes)
    if not (plan := episode.plans[0]).generated:
        raise app.UsageError(f"{RUN.value} has not switched to generated plans.")
    reached = [step.tracking.waypoint for step in episode.steps if step.plan == 0]
    times = np.searchsorted(reached, plan.times).clip(max=len(reached) - 1)
    strip = np.vstack([np.hstack([*plan.frames]), np.hstack([episode.frames[t] for t in times])])
    large = cv2.resize(strip, None, fx=ENLARGED, fy=ENLARGED, interpolation=cv2.INTER_CUBIC)
    Image.fromarray(large).save(IMAGE.value, optimize=True)


if __name__ == "__main__":
    app.run(main)
