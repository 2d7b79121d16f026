"""Episodes from a function of the user's."""

from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from subgoal_sac.core import user_code
from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.sources import UNNAMED, Source, View

MAX_EPISODES = 1000


def read(name: str, path: Path) -> list[Source]:
    function = user_code.load_function(name)
    with user_code.blamed(name):
        episodes = [np.asarray(frames) for frames in islice(function(path), MAX_EPISODES)]
    if not episodes or any(e.ndim != 4 or e.shape[3] != 3 or e.dtype != np.uint8 for e in episodes):
        raise UserError(f"{name} must give each episode as uint8 [time, height, width, 3].")
    return [
        Source(f"{path}:{index}", {UNNAMED: View(partial(len, frames), partial(iter, frames))})
        for index, frames in enumerate(episodes)
    ]
