"""Videos and plots of evaluation episodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.episode import Episode
from subgoal_sac.utils import storage


def beside_subgoal(episode: Episode) -> Array:
    """Each frame, with the active subgoal on its right."""
    subgoals = [episode.plans[step.plan].frames[step.subgoal] for step in episode.steps]
    return np.concatenate([episode.frames, subgoals], axis=2)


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
