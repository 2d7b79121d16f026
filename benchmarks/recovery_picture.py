"""Films a run as it recovers from a moved object, beside the subgoal that it has generated.

python benchmarks/recovery_picture.py --run=DIR --image=docs/images/recovery.gif

Dots are the keypoints that it sees, and rings are where its plan expects them.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from absl import app, flags
from PIL import Image

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.plans import Event
from subgoal_sac.core.records import EpisodeOptions
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.agent_driver import AgentDriver
from subgoal_sac.evaluation.runner import RolloutRunner
from subgoal_sac.evaluation.scores import FLAGGED, evaluation_episodes
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.runs.saved_models import load_models

SIDE, STARTS = 336, 20
FRAME_MS, PAUSE_MS = 110, 800

RUN = flags.DEFINE_string("run", None, "The run's folder.", required=True)
IMAGE = flags.DEFINE_string("image", None, "The GIF to write.", required=True)


def picture(episode: Episode, time: int) -> Array:
    step, tracking = episode.steps[time], episode.steps[time].tracking
    plan = episode.plans[step.plan]
    live, subgoal = (
        cv2.resize(frame, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        for frame in (episode.frames[time], plan.frames[step.subgoal])
    )
    expected = plan.waypoints.keypoints[tracking.waypoint]
    for points, radius, thickness in (expected, 11, 1), (tracking.keypoints, 2, -1):
        for x, y in (points[tracking.visible] * SIDE / 100).round().astype(int):
            cv2.circle(live, (x, y), radius, (255, 255, 0), thickness, cv2.LINE_AA)
    status = "the object has left the plan" if tracking.strayed else f"plan {step.plan + 1}"
    for frame, text in (live, status), (subgoal, "generated subgoal"):
        cv2.putText(frame, text, (8, SIDE - 10), 0, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
    return np.hstack([live, subgoal])


def main(_: list[str]) -> None:
    job, models, _hardware = load_models(Path(RUN.value), best=False, device="cpu")
    settings = job.config.env_settings(job.env_name)
    with EnvPool(replace(settings, episode_length=2 * settings.episode_length), 1, 1) as pool:
        driver = AgentDriver(pool, job.config, build_agent(models), until=FLAGGED)
        driver.options = EpisodeOptions(disturb="move_object")
        played = RolloutRunner(pool, driver).run(evaluation_episodes(STARTS))
        episode = next((e for e in played if e.solved and e.count(Event.STRAYED)), None)
    if episode is None:
        raise app.UsageError(f"{RUN.value} recovers from none of {STARTS} starts.")
    first, *others = (Image.fromarray(picture(episode, t)) for t in range(len(episode.steps)))
    durations = [PAUSE_MS if step.tracking.strayed else FRAME_MS for step in episode.steps]
    first.save(IMAGE.value, append_images=others, duration=[*durations[:-1], PAUSE_MS], loop=0)


if __name__ == "__main__":
    app.run(main)
