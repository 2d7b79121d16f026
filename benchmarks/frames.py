"""How well a run's frame model draws held-out episodes, given their true poses and keypoints.

python benchmarks/frames.py --run=DIR [--episodes=12]

Each frame is drawn from its episode's first, as an episode's subgoals are. `first_frame_psnr` is
that of drawing nothing. `keypoint_error` is from the keypoints that were asked for to those that
the run's own detector finds in the drawing, for objects that move, in percent of the height.
"""

import json
from pathlib import Path

import cv2
import numpy as np
from absl import app, flags

from subgoal_sac.core.plans import JITTER, is_visible
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import scores
from subgoal_sac.runs.saved_models import load_models
from subgoal_sac.video_planner.drawing import Views

RUN = flags.DEFINE_string("run", None, "The run's folder.", required=True)
EPISODES = flags.DEFINE_integer("episodes", 12, "From the evaluation starts.", 1)
FRAMES = 7  # of each episode, evenly spaced until it is solved


def main(_: list[str]) -> None:
    job, models, _hardware = load_models(Path(RUN.value), best=False, device="cpu")
    if not (models.planners and (detector := models.tasks[0].detector)):
        raise app.UsageError(f"{RUN.value} has no keypoints, or has not switched.")
    episodes = scores.evaluation_episodes(EPISODES.value)
    with EnvPool(job.config.env_settings(job.env_name), 1, 1) as pool:
        list(scores.play(models, pool, episodes, scores.FLAGGED))
    knowledge, frame_model = models.planners[0].knowledge, models.planners[0].frame_model
    prior, references, (gain, offset) = knowledge.prior, knowledge.references, knowledge.opening
    psnr, undrawn, errors, found = [], [], [], []
    for episode in episodes:
        poses = np.stack([step.pose for step in episode.steps]) * gain + offset
        places = np.stack([step.tracking.keypoints for step in episode.steps])
        first = Views(np.stack(episode.frames), poses, places).take(slice(1))
        for time in np.linspace(0, len(poses) - 1, FRAMES + 1)[1:].round().astype(int):
            drawn = references.drawn(frame_model.draw, first, poses[time], places[time])
            psnr.append(cv2.PSNR(drawn, episode.frames[time]))
            undrawn.append(cv2.PSNR(episode.frames[0], episode.frames[time]))
            read, confidence = detector(*next(models.encoder.frozen.maps(drawn[None])))
            shown = episode.steps[time].tracking.visible & (prior.travel > JITTER)
            found += is_visible(confidence)[shown].tolist()
            errors += np.linalg.norm(read - places[time], axis=1)[shown].tolist()
    figures = {
        "psnr": np.mean(psnr),
        "first_frame_psnr": np.mean(undrawn),
        "keypoint_error": np.median(errors),
        "keypoints_within_2": np.mean(np.less(errors, 2) & found),
    }
    print(json.dumps({name: round(float(value), 2) for name, value in figures.items()}))


if __name__ == "__main__":
    app.run(main)
