"""One HTML file for a run, which needs no server and no network."""

from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from subgoal_sac.core import storage
from subgoal_sac.core.arrays import Array
from subgoal_sac.evaluation.plan_use import describe_plans
from subgoal_sac.reports import diagnosis
from subgoal_sac.reports.inline_media import BLUE, GREEN, ORANGE, figure_link, plot_link
from subgoal_sac.reports.rollout_views import rollout_view
from subgoal_sac.runs import run_files, validations
from subgoal_sac.runs.evidence import Evidence
from subgoal_sac.runs.media import with_keypoints
from subgoal_sac.runs.validations import Validation

CURVES = {
    "success_rate": ("Evaluation", BLUE, "o-"),
    "base_success_rate": ("Teacher alone", ORANGE, ".--"),
}
MAX_READINGS = 8


def write_page(folder: Path, path: Path) -> list[str]:
    """Returns the likeliest causes of its failures."""
    (job, encoder), evidence = run_files.read_config(folder), Evidence.read(folder)
    rows = sorted(run_files.read_scores(folder), key=lambda row: float(row["sim_steps"]))
    checks = validations.read(folder)
    parts: dict[str, Any] = {
        "curves": plot_link(lambda axes: draw_curves(axes, rows, checks, evidence))
    }
    causes = []
    if evidence:
        causes = diagnosis.causes(evidence, rows[-1], job.config)
        arrays = evidence.arrays
        parts["episodes"] = [
            rollout_view(evidence.rollout(index), solved)
            for index, solved in enumerate(evidence.outcomes)
        ]
        if np.isfinite(arrays.get("demo_keypoints", np.nan)).any():
            parts["starts"] = plot_link(lambda axes: _starts(axes, arrays))
        parts["labels"] = _labels(arrays) if "labels" in arrays else None
        if arrays["stalls"].any():
            parts["stalls"] = plot_link(lambda axes: _stalls(axes, arrays["stalls"]))
        if job.config.learns_embedding:  # Only then is the learned progress the reward.
            parts["reward"] = plot_link(lambda axes: _reward(axes, arrays))
        parts["time"] = plot_link(lambda axes: _time(axes, evidence.seconds))
    source = resources.files(__package__).joinpath("run_page.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True).from_string(source)
    config = (folder / run_files.CONFIG).read_text("utf-8")
    facts = {"job": job, "encoder": encoder, "last": rows[-1], "config": config}
    facts["plans"] = describe_plans(rows[-1])
    storage.write_text(path, page.render(evidence=evidence, causes=causes, **facts, **parts))
    return causes


def draw_curves(
    axes: Axes, rows: list[dict[str, str]], checks: list[Validation], evidence: Evidence | None
) -> None:
    # A run of an earlier release kept only the validations that came with an evaluation.
    known, column = {check.sim_steps for check in checks}, "validation_success_rate"
    points = [(check.sim_steps, 100 * check.success_rate) for check in checks]
    steps = [(int(float(row["sim_steps"])), row.get(column)) for row in rows]
    points += [(step, 100 * float(rate)) for step, rate in steps if rate and step not in known]
    if points:
        axes.plot(*np.transpose(sorted(points)), "o-", c="grey", label="Validation", clip_on=False)
    if rough := [(c.sim_steps, 100 * c.success_rate) for c in checks if c.cut_short]:
        style: dict[str, Any] = {"c": "grey", "mfc": "white", "clip_on": False}
        axes.plot(*np.transpose(rough), "o", label="Validation, cut short", **style)
    for column, (label, colour, line) in CURVES.items():
        if scores := [
            (float(r["sim_steps"]), 100 * float(r[column])) for r in rows if r.get(column)
        ]:
            axes.plot(*np.transpose(scores), line, color=colour, label=label, clip_on=False)
    if evidence and evidence.switched_at is not None:
        axes.axvline(evidence.switched_at, color=GREEN, linestyle="--", label="The switch")
    axes.set(xlabel="Simulator steps", ylabel="Success, %", ylim=(0, 100), xlim=(0, None))
    axes.legend(fontsize="small")


def _starts(axes: Axes, arrays: dict[str, Array]) -> None:
    frame, starts, solved = (
        arrays["labelled"][0, 0],
        arrays["start_keypoints"],
        arrays["start_solved"],
    )
    axes.imshow(frame, extent=(0, 100 * frame.shape[1] / len(frame), 100, 0), alpha=0.5)
    for label, points, marker, colour in (
        ("Demos", arrays["demo_keypoints"][:, 0], ".", BLUE),
        ("Successes", starts[solved], "+", GREEN),
        ("Failures", starts[~solved], "x", ORANGE),
    ):
        axes.plot(*points.reshape(-1, 2).T, marker, color=colour, markersize=4, label=label)
    axes.set_axis_off()
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _labels(arrays: dict[str, Array]) -> str:
    paths, times, clips = (
        arrays["labels"][..., :MAX_READINGS],
        arrays["label_times"],
        arrays["labelled"],
    )
    figure = Figure(figsize=(11, 1.7 * len(clips) + 2), layout="constrained")
    grid = figure.add_gridspec(2, height_ratios=[1.7 * len(clips), 2])
    above, below = (figure.add_subfigure(cell) for cell in (grid[0], grid[1]))
    panels = above.subplots(len(clips), len(times), squeeze=False)
    tracks = arrays.get("demo_keypoints", np.zeros((*clips.shape[:2], 0, 2)))
    for row, clip, path, track in zip(panels, clips, paths, tracks, strict=False):
        for axes, frame, time, keypoints in zip(row, clip, times, track, strict=True):
            axes.imshow(with_keypoints(frame, keypoints))
            text = "\n".join(f"{value:.3g}" for value in path[time])
            box = {"facecolor": "white", "alpha": 0.7, "pad": 1.5, "linewidth": 0}
            axes.text(0.03, 0.03, text, size=7, bbox=box, transform=axes.transAxes)
            axes.set_axis_off()
    for index, axes in enumerate(below.subplots(1, paths.shape[2], squeeze=False)[0]):
        axes.plot(paths[..., index].T, color=BLUE, alpha=0.3, linewidth=1)
        axes.plot(times, paths[0, times, index], "o", color=ORANGE)
        axes.set(title=f"Pose {index + 1}", xlabel="Agent step")
    return figure_link(figure)


def _stalls(axes: Axes, counts: Array) -> None:
    axes.bar([*map(str, range(1, len(counts))), "none"], counts, color=ORANGE)
    axes.set(xlabel="The first subgoal not reached", ylabel="Failures", ylim=(0, counts.max() + 1))
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]


def _reward(axes: Axes, arrays: dict[str, Array]) -> None:
    for name, colour in ("demos", BLUE), ("successes", GREEN), ("failures", ORANGE):
        if len(curves := arrays[name]):
            time = np.linspace(0, 100, curves.shape[1])
            axes.plot(time, curves.T, color=colour, alpha=0.15, linewidth=1)
            axes.plot(time, curves.mean(0), color=colour, linewidth=2, label=name.title())
    axes.set(xlabel="% of the episode", ylabel="Learned progress", ylim=(0, 1))
    axes.legend()


def _time(axes: Axes, seconds: dict[str, float]) -> None:
    names = sorted(seconds, key=seconds.__getitem__)
    axes.barh([name.replace("_", "-") for name in names], [seconds[n] for n in names], color=BLUE)
    axes.set(xlabel="Seconds")
