"""Learns gym-pusht from the frames alone of people's demos, and prints its coverage scores.

pip install gym-pusht 'pymunk<7' zarr
python benchmarks/push_t.py --demos=pusht_cchi_v7_replay.zarr
"""

from statistics import fmean

from absl import app, flags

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


def main(_: list[str]) -> None:
    given = flags.FLAGS
    config = CONFIG | {"num_train_steps": given.steps}
    run = api.train(
        TASK, demos=given.demos, config=config, seed=given.seed, experiment_name="push_t"
    )
    for plans, keys in ("Sampled", {}), ("Mean", {"diffusion.sampling_steps": 1}):
        result = api.evaluate(run.folder, config=keys | {"cores": 1})
        score = fmean(row["best_reward"] for row in result["rollouts"])
        print(f"{plans} plans: score {score:.3f}, success {result['success_rate']:.2f}")


if __name__ == "__main__":
    flags.DEFINE_string("demos", None, "Diffusion Policy's Push-T set.", required=True)
    flags.DEFINE_integer("seed", 0, "Of the run.")
    flags.DEFINE_integer("steps", 6000, "Of the run.")
    app.run(main)
