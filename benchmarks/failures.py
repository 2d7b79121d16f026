"""A contact sheet of runs that fall short: a few frames of one failed evaluation episode each.

python benchmarks/failures.py --runs=checkpoints/runs/videos --image=failures.png
"""

from pathlib import Path

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.runs import evidence

FRAMES = 4
COLUMNS = 3
INCHES = 1.12  # of a frame, at matplotlib's 100 dots each

RUNS = flags.DEFINE_string("runs", None, "The folder that holds the runs.", required=True)
IMAGE = flags.DEFINE_string("image", None, "The file to write.", required=True)
BELOW = flags.DEFINE_float("below", 0.9, "Runs whose success is under this are shown.")


def failure_strip(run: evidence.Evidence) -> Array:
    video = run.arrays[f"video{run.outcomes.index(False)}"]
    seen, _subgoals = np.split(video, 2, axis=2)
    return np.hstack(list(keyframes(seen, FRAMES)))


def main(_: list[str]) -> None:
    found = (evidence.Evidence.read(path.parent) for path in Path(RUNS.value).rglob(evidence.FILE))
    runs = [run for run in found if run and False in run.outcomes]
    runs = [run for run in runs if run.signals["success_rate"] < BELOW.value]
    if not runs:
        raise app.UsageError(f"No run under {RUNS.value} falls short and has filmed a failure.")
    runs.sort(key=lambda run: (run.signals["success_rate"], run.task))
    rows = -(-len(runs) // COLUMNS)
    figure = Figure((COLUMNS * FRAMES * INCHES, 1.3 * rows * INCHES), layout="constrained")
    for index, run in enumerate(runs):
        panel = figure.add_subplot(rows, COLUMNS, index + 1)
        panel.imshow(failure_strip(run))
        panel.set_title(f"{run.task}: {run.signals['success_rate']:.0%}", loc="left")
        panel.set_axis_off()
    figure.savefig(IMAGE.value)


if __name__ == "__main__":
    app.run(main)
