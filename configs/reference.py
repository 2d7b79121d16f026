"""The reference recipe: R3M-50, a TCC reward with subgoal bonuses, and XIRL's SAC settings."""

from ml_collections import ConfigDict

from subgoal_sac import configs


def get_config() -> ConfigDict:
    config = configs.get_config()
    config.update(
        action_repeat=1,
        settle_steps=10,
        use_hand=False,
        num_seed_steps=5000,
        replay_buffer_capacity=1_000_000,
        render={"image_size": 224},
        encoder={"name": "r3m-50", "features": "pooled", "projection_dim": 0},
        embedding={
            "loss": "tcc",
            "fit_updates": 2000,
            "refit_frequency": 0,
            "failure_weight": 0.0,
            "input_noise": 0.0,
            "coarse_noise": 0.0,
        },
        reward={
            "progress": 0.0,
            "success": 0.0,
            "distance": 0.1,
            "hit": 7.5,
            "finish": 15.0,
            "shortcut": 100.0,
        },
        sac={
            "hidden_dim": 1024,
            "layer_norm": False,
            "batch_size": 1024,
            "discount": 0.99,
            "n_step": 1,
            "init_temperature": 0.1,
            "target_entropy": -1.0,
            "actor_lr": 1e-4,
            "critic_lr": 1e-4,
            "alpha_lr": 1e-4,
            "weight_decay": 0.0,
            "critic_tau": 0.005,
            "actor_update_frequency": 1,
            "actor_tau": 1.0,
            "updates_per_step": 3,
            "best_share": 0.0,
            "search": 0.0,
        },
    )
    return config
