"""What many tests share."""

import sys
from pathlib import Path

from subgoal_sac.config import DemosConfig
from subgoal_sac.datasets.demos import Demos
from subgoal_sac.datasets.readers import find_episodes

ROOT = Path(__file__).parents[2]
ENCODER = "timm/resnet18.a1_in1k"
SLIDER = "gym/users_code:Slider-v0"


def read_demos(path):
    return list(Demos(find_episodes(path)[1], DemosConfig(use_actions=True), 32, None))


def command(*arguments):
    return [sys.executable, "-m", "subgoal_sac", *map(str, arguments)]
