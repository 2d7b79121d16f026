"""Videos and plots of evaluation episodes."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from subgoal_sac.core import storage
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode

SHOWN_HEIGHT = 224  # pixels, at least, so that a mark is finer than an object
COLUMNS = 4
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


def plot_distances(path: Path, episodes: Sequence[Episode]) -> None:
    """A panel for each episode, with a line of its own for each subgoal."""
    columns = min(len(episodes), COLUMNS)
    rows = -(-len(episodes) // columns)
    figure = Figure(figsize=(1 + 3 * columns, 1 + 1.7 * rows))
    margins = {"left": 0.8 / (1 + 3 * columns), "bottom": 0.7 / (1 + 1.7 * rows), "right": 0.98}
    figure.subplots_adjust(**margins, top=1 - 0.3 / (1 + 1.7 * rows), hspace=0.5)
    for index, episode in enumerate(episodes):
        panel, times = (
            figure.add_subplot(rows, columns, index + 1),
            np.cumsum([0, *episode.sim_steps]),
        )
        steps = zip(times, episode.steps, strict=True)
        for (plan, subgoal), group in groupby(steps, lambda each: (each[1].plan, each[1].subgoal)):
            when, distances = zip(*((t, x.tracking.to_subgoal) for t, x in group), strict=True)
            panel.plot(when, distances, ".-", color=f"C{subgoal % 10}", markersize=3)
            panel.annotate(str(subgoal), (when[0], distances[0]), fontsize="small")
            if plan > episode.steps[max(int(np.searchsorted(times, when[0])) - 1, 0)].plan:
                panel.axvline(when[0], color="grey", linestyle="--", linewidth=0.8)
        outcome = "success" if episode.solved else "failure"
        panel.set_title(f"Episode {index}: {outcome}", loc="left", fontsize="medium")
        panel.set(ylim=(0, None))
    figure.supxlabel("Simulator step (a dashed line is a new plan)")
    figure.supylabel("Distance to the active subgoal")
    with storage.replacing(path) as file:
        figure.savefig(file, format="png")
