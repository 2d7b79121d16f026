"""Videos and plots of evaluation episodes."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.utils import storage

SHOWN_HEIGHT = 224  # pixels, at least, so that a mark is finer than an object
SEEN, PLANNED, OUTLINE = (255, 225, 0), (255, 0, 255), (0, 0, 0)


def beside_subgoal(episode: Episode) -> Array:
    """Each frame, with the active subgoal on its right."""
    subgoals = [episode.plans[step.plan].frames[step.subgoal] for step in episode.steps]
    return np.concatenate([episode.frames, subgoals], axis=2)


def with_keypoints(frame: Array, seen: Array | None = None, planned: Array | None = None) -> Array:
    """The frame enlarged, with a dot on each keypoint that is seen and a ring on each planned."""
    zoom = 2 * -(-SHOWN_HEIGHT // (2 * len(frame)))  # H.264 needs even sides.
    picture = frame.repeat(zoom, axis=0).repeat(zoom, axis=1)
    for keypoints, radius, colour, line in (planned, 9, PLANNED, 1), (seen, 2, SEEN, cv2.FILLED):
        if keypoints is not None:
            pixels = keypoints[np.isfinite(keypoints).all(1)] * len(picture) / 100
            for centre in pixels.astype(int).tolist():
                cv2.circle(picture, centre, radius + 1, OUTLINE, line)
                cv2.circle(picture, centre, radius, colour, line)
    return picture


def plot_distances(path: Path, episodes: Sequence[Episode], arrival: float) -> None:
    figure = Figure(figsize=(7, 0.8 + 1.6 * len(episodes)), layout="constrained")
    panels = figure.subplots(len(episodes), sharex=True, squeeze=False)[:, 0]
    for index, (panel, episode) in enumerate(zip(panels, episodes, strict=True)):
        times, steps = np.cumsum([0, *episode.sim_steps]), episode.steps
        panel.plot(times, [step.tracking.distance for step in steps])
        panel.axhline(arrival, color="grey", linestyle=":")
        for time, before, step in zip(times[1:], steps, steps[1:], strict=False):
            if step.plan > before.plan:
                panel.axvline(time, color="tab:red", linestyle="--")
            elif step.subgoal != before.subgoal:
                panel.axvline(time, color="tab:orange", linewidth=0.8)
                panel.text(time, 0.85, f" {step.subgoal}", transform=panel.get_xaxis_transform())
        panel.set_title(
            f"Episode {index}: {'success' if episode.solved else 'failure'}", loc="left"
        )
    figure.supxlabel("Simulator step (a line marks each new subgoal, and a dashed one a new plan)")
    figure.supylabel("Distance in the embedding")
    with storage.replacing(path) as file:
        figure.savefig(file, format="png")
