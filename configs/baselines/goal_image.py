"""SAC paid by the success flag, less the features' distance to the demos' last frames."""

from ml_collections import ConfigDict

from subgoal_sac import configs


def get_config() -> ConfigDict:
    config = configs.get_config()
    config.update(
        threshold_for_vgen=2.0,
        base_policy="none",
        sample_per_seq=2,
        reward={"progress": 0.0, "distance": 1.0},
        embedding={"loss": "none"},
    )
    return config
