"""One HTML file for a run, which needs no server and no network."""

import base64
import io
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from subgoal_sac.core.arrays import Array
from subgoal_sac.evaluation.plan_use import describe_plans
from subgoal_sac.reports import diagnosis
from subgoal_sac.runs import run_files
from subgoal_sac.runs.evidence import Evidence
from subgoal_sac.utils import storage
from subgoal_sac.utils.video import encode_video

BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
CURVES = {
    "success_rate": ("With SAC", BLUE),
    "base_success_rate": ("Base policy alone", ORANGE),
    "validation_success_rate": ("Validation", "grey"),
}
MAX_READINGS = 8


def write_page(folder: Path, path: Path) -> list[str]:
    """Returns the likeliest causes of its failures."""
    (job, encoder), evidence = run_files.read_config(folder), Evidence.read(folder)
    rows = sorted(run_files.read_scores(folder), key=lambda row: float(row["sim_steps"]))
    parts: dict[str, Any] = {"curves": _plot(lambda axes: _curves(axes, rows, evidence))}
    causes = []
    if evidence:
        causes = diagnosis.causes(evidence, rows[-1], job.config)
        arrays = evidence.arrays
        parts["episodes"] = list(_episodes(evidence))
        parts["labels"] = _labels(arrays) if "labels" in arrays else None
        parts["stalls"] = _plot(lambda axes: _stalls(axes, arrays["stalls"]))
        parts["reward"] = _plot(lambda axes: _reward(axes, arrays))
        parts["time"] = _plot(lambda axes: _time(axes, evidence.seconds))
    source = resources.files(__package__).joinpath("run_page.html").read_text("utf-8")
    page = jinja2.Environment(autoescape=True).from_string(source)
    config = (folder / run_files.CONFIG).read_text("utf-8")
    facts = {"job": job, "encoder": encoder, "last": rows[-1], "config": config}
    facts["plans"] = describe_plans(rows[-1])
    storage.write_text(path, page.render(evidence=evidence, causes=causes, **facts, **parts))
    return causes


def _curves(axes: Axes, rows: list[dict[str, str]], evidence: Evidence | None) -> None:
    for column, (label, colour) in CURVES.items():
        if points := [
            (float(r["sim_steps"]), 100 * float(r[column])) for r in rows if r.get(column)
        ]:
            axes.plot(*np.transpose(points), "o-", color=colour, label=label, clip_on=False)
    if evidence and evidence.switched_at is not None:
        axes.axvline(evidence.switched_at, color=GREEN, linestyle="--", label="The switch")
    axes.set(xlabel="Simulator steps", ylabel="Success, %", ylim=(0, 100), xlim=(0, None))
    axes.legend()


def _episodes(evidence: Evidence) -> Iterator[dict[str, Any]]:
    for index, solved in enumerate(evidence.outcomes):
        video, plan, curve = (evidence.arrays[f"{k}{index}"] for k in ("video", "plan", "progress"))
        film, strip = io.BytesIO(), io.BytesIO()
        encode_video(film, video)
        Image.fromarray(np.hstack([*plan])).save(strip, "png")
        figure = Figure(figsize=(3.6, 2.2), layout="constrained")
        axes = figure.subplots()
        axes.plot(*curve, color=GREEN if solved else ORANGE)
        axes.set(xlabel="Simulator step", ylabel="Progress along the plan", ylim=(0, 1))
        yield {
            "solved": solved,
            "video": _link("video/mp4", film),
            "plan": _link("image/png", strip),
            "progress": _picture(figure),
        }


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
    for row, clip, path in zip(panels, clips, paths, strict=False):
        for axes, frame, time in zip(row, clip, times, strict=True):
            axes.imshow(frame)
            text = "\n".join(f"{value:.3g}" for value in path[time])
            box = {"facecolor": "white", "alpha": 0.7, "pad": 1.5, "linewidth": 0}
            axes.text(0.03, 0.03, text, size=7, bbox=box, transform=axes.transAxes)
            axes.set_axis_off()
    for index, axes in enumerate(below.subplots(1, paths.shape[2], squeeze=False)[0]):
        axes.plot(paths[..., index].T, color=BLUE, alpha=0.3, linewidth=1)
        axes.plot(times, paths[0, times, index], "o", color=ORANGE)
        axes.set(title=f"Reading {index + 1}", xlabel="Agent step")
    return _picture(figure)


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


def _plot(draw: Callable[[Axes], None]) -> str:
    figure = Figure(figsize=(5.4, 3), layout="constrained")
    draw(figure.subplots())
    return _picture(figure)


def _picture(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=130)
    return _link("image/png", file)


def _link(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
