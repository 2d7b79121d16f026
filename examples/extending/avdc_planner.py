"""Plans with a checkpoint of AVDC, whose own code must be on the Python path.

AVDC_CHECKPOINT=ckpts/metaworld/model-24.pt subgoal-sac train --env_name=door-open \
    --config.planner.source=avdc_planner:draw

The checkpoint must have been trained on the run's own view of the scene.
"""

import importlib
import os
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

SIDE = 128  # AVDC cuts this square out of a larger frame, and pads its video with black.


@cache
def loaded() -> tuple[Any, Any]:
    avdc = importlib.import_module("flowdiffusion.inference_utils")
    path = Path(os.environ["AVDC_CHECKPOINT"])
    return avdc, avdc.get_video_model(str(path.parent), int(path.stem.removeprefix("model-")))


def draw(frame: NDArray[np.uint8], text: str) -> Any:
    """Eight frames with their channels first, of which the first is the given one."""
    avdc, model = loaded()
    return avdc.pred_video(model, cv2.resize(frame, (SIDE, SIDE)), text)
