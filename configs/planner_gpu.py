"""A larger frame model, and longer fits, for a GPU."""

from ml_collections import ConfigDict

from subgoal_sac import configs


def get_config() -> ConfigDict:
    config = configs.get_config()
    config.update(
        render={"image_size": 128},
        planner={
            "image_size": 128,
            "patch": 2,
            "width": 96,
            "layers": 6,
            "batch_size": 32,
            "lr": 2e-3,
            "updates": 4000,
        },
        diffusion={"updates": 10_000},
    )
    return config
