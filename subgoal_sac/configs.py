"""What a Python config file starts from."""

from ml_collections import ConfigDict

from subgoal_sac.config import Config
from subgoal_sac.config.files import Defaults


def get_config() -> ConfigDict:
    """The packaged defaults, for a config file to change and return."""
    return Defaults.of(Config().model_dump())
