"""A planner of AVDC's size, for a GPU."""

from ml_collections import ConfigDict

from subgoal_sac import configs


def get_config() -> ConfigDict:
    config = configs.get_config()
    config.update(
        render={"image_size": 128},
        planner={
            "model": "pixels",
            "image_size": 128,
            "patch": 1,
            "width": 128,
            "stages": "1,2,3,4,5",
            "layers": 3,
            "batch_size": 16,
            "lr": 1e-4,
            "ema_decay": 0.999,
            "shift": 4,
            "updates": 60_000,
            "sampling_steps": 10,
        },
    )
    return config
