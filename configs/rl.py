"""The defaults. Copy this file and change keys before returning; docs/config.md lists them."""

from ml_collections import ConfigDict

from subgoal_sac import configs


def get_config() -> ConfigDict:
    return configs.get_config()
