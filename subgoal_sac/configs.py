"""What a Python config file starts from."""

from ml_collections import ConfigDict

from subgoal_sac.config import Config


def get_config() -> ConfigDict:
    """The packaged defaults, for a config file to change and return."""
    return ConfigDict(Config().model_dump())
