"""SAC on the same features and proprioception, paid by the success flag alone."""

from ml_collections import ConfigDict

from subgoal_sac import configs


def get_config() -> ConfigDict:
    config = configs.get_config()
    config.update(
        threshold_for_vgen=2.0,
        base_policy="none",
        encoder={"subgoal_dim": 0},
        embedding={"loss": "none"},
        reward={"progress": 0.0},
    )
    return config
