"""Every phase, the switch included, in under a minute. It learns nothing."""

from ml_collections import ConfigDict

from subgoal_sac import configs


def get_config() -> ConfigDict:
    config = configs.get_config()
    config.update(
        save_dir="checkpoints/debug",
        num_train_steps=2400,
        num_seed_steps=400,
        episode_length=100,
        eval_frequency=1200,
        checkpoint_frequency=400,
        log_frequency=200,
        num_eval_episodes=2,
        num_validation_episodes=2,
        threshold_for_vgen=0.0,
        demos={"episodes": 2},
        render={"image_size": 64},
        encoder={"projection_dim": 16},
        embedding={"fit_updates": 50, "refit_frequency": 500, "refit_updates": 20},
        practice={"steps": 600, "refit_frequency": 200},
        keypoints={"starts": 4, "updates": 20},
        diffusion={"updates": 100},
        guide={"episodes": 2, "fit_updates": 50},
        switch={"guard": False, "check_frequency": 0},
        sac={"hidden_dim": 32, "batch_size": 32, "compile": False},
        planner={"image_size": 32, "patch": 4, "width": 16, "updates": 30},
    )
    return config
