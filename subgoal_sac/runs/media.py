"""Videos and plots of evaluation episodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from subgoal_sac.agents.policy import Policy
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.records import Array
from subgoal_sac.utils import storage


def beside_subgoal(policy: Policy, episode: Episode) -> Array:
    """Each frame, with the active subgoal on its right."""
    _, active, _ = policy.follow(episode)
    return np.concatenate([episode.frames, policy.plans.picture(episode)[active]], axis=2)


def plot_distances(path: Path, policy: Policy, episodes: Sequence[Episode]) -> None:
    figure = Figure(figsize=(7, 0.8 + 1.6 * len(episodes)), layout="constrained")
    panels = figure.subplots(len(episodes), sharex=True, squeeze=False)[:, 0]
    for index, (panel, episode) in enumerate(zip(panels, episodes, strict=True)):
        _, active, distance = policy.follow(episode)
        steps = np.cumsum([0, *episode.sim_steps])
        panel.plot(steps, distance)
        panel.axhline(policy.config.epsilon, color="grey", linestyle=":")
        for time in np.flatnonzero(np.diff(active)) + 1:
            panel.axvline(steps[time], color="tab:orange", linewidth=0.8)
            panel.text(steps[time], 0.85, f" {active[time]}", transform=panel.get_xaxis_transform())
        panel.set_title(
            f"Episode {index}: {'success' if episode.solved else 'failure'}", loc="left"
        )
    figure.supxlabel("Simulator step (a line marks each new subgoal)")
    figure.supylabel("Distance to the active subgoal")
    with storage.replacing(path) as file:
        figure.savefig(file, format="png")
