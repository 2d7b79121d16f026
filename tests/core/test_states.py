from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Event
from subgoal_sac.core.states import from_state, to_state


class Disc(NamedTuple):
    radius: float


class Box(NamedTuple):
    sides: Array


@dataclass
class Scene:
    shapes: list[Disc | Box | None]
    event: Event
    notes: dict[int, str]
    _cache: list[int] = field(default_factory=list)


def test_records_become_plain_values_and_come_back_without_their_caches():
    state = to_state(Scene([Box(np.ones(2)), None, Disc(3)], Event.KEEP, {1: "a"}, [7]))
    shapes = [{"sides": np.ones(2)}, None, {"radius": 3}]
    np.testing.assert_equal(state, {"shapes": shapes, "event": "keep", "notes": {1: "a"}})
    scene = from_state(Scene, state)
    assert list(map(type, scene.shapes)) == [Box, type(None), Disc]
    assert (scene.event, scene.notes, scene._cache) == (Event.KEEP, {1: "a"}, [])
