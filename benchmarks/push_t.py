"""Learns gym-pusht from the frames alone of people's demos, and adds its scores to a table.

pip install gym-pusht 'pymunk<7' zarr
python benchmarks/push_t.py --demos=pusht_cchi_v7_replay.zarr
"""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from absl import app, flags
from closed_loop import ENCODER, add_row, row_of

from subgoal_sac import api

TASK = "gym/gym_pusht:gym_pusht/PushT-v0"
CONFIG = {
    "env.kwargs": {"obs_type": "pixels_agent_pos"},
    "env.proprio": "agent_pos",
    "render.camera": "pixels",  # Its `render` also draws the last action, which no demo shows.
    "demos.episodes": 206,
    "demos.use_poses": False,
    "cores": 1,
}


def measure(given: flags.FlagValues) -> dict[str, Any]:
    config = ENCODER | CONFIG | {"num_train_steps": given.steps, "eval_frequency": given.steps}
    run = api.train(
        TASK, demos=given.demos, config=config, seed=given.seed, experiment_name="push_t"
    )
    episodes = api.evaluate(run.folder, config={"cores": 1})["rollouts"]
    return row_of(run.folder) | {"coverage": round(fmean(e["best_reward"] for e in episodes), 3)}


def main(_: list[str]) -> None:
    given = flags.FLAGS
    add_row(Path(given.table), "push_t", "PushT", given.seed, partial(measure, given))


if __name__ == "__main__":
    flags.DEFINE_string("demos", None, "Diffusion Policy's Push-T set.", required=True)
    flags.DEFINE_integer("seed", 0, "Of the run.")
    flags.DEFINE_integer("steps", 50_000, "Of the run.")
    flags.DEFINE_string("table", "docs/results.csv", "The table to add to.")
    app.run(main)
