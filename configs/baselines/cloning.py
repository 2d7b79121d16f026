"""Behaviour cloning alone, on the demos' own actions."""

from ml_collections import ConfigDict

from subgoal_sac import configs


def get_config() -> ConfigDict:
    config = configs.get_config()
    config.update(
        threshold_for_vgen=2.0,
        base_policy="clone",
        use_sac=False,
    )
    return config
