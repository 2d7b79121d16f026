from types import SimpleNamespace

import numpy as np
import pytest

from subgoal_sac.training.path_ending import best_end, gains, sweep_gain

LENGTH, DEMOS_END = 10, 4


def episode(flags, lead=0, swept=0):
    """One that takes a waypoint a step, on a plan that first travels `lead` steps to the path."""
    flags = [0] * lead + [flag == "#" for flag in flags]
    steps = [
        SimpleNamespace(plan=0, tracking=SimpleNamespace(waypoint=i)) for i in range(len(flags))
    ]
    plan = SimpleNamespace(waypoints=SimpleNamespace(poses=np.zeros(len(flags)), swept=swept))
    return SimpleNamespace(plans=[plan], steps=steps, successes=flags[1:], solved=any(flags))


@pytest.mark.parametrize("lead", [0, 3])
@pytest.mark.parametrize(
    ("episodes", "end"),
    [
        (["....###..."] * 2 + [".....#####"] * 5, 6),
        (["....###..."] + [".....#####"] * 5, 9),
        (["....###..."] * 2 + ["........##"], 9),
        ([".........."] * 5, 9),
    ],
    ids=["it passes through the goal", "once is chance", "others need the rest", "never solved"],
)
def test_a_path_ends_where_the_task_is_most_often_solved(episodes, end, lead):
    total = sum(gains(episode(flags, lead), LENGTH, DEMOS_END) for flags in episodes)
    assert best_end(total) == end


@pytest.mark.parametrize(
    ("flags", "gain"),
    [("........#.", 1), ("..........", 0), ("...####...", -1), ("...#######", None)],
    ids=["it finds the goal", "it finds nothing", "it undoes a success", "it was not needed"],
)
def test_a_sweep_is_judged_only_by_what_it_changed(flags, gain):
    assert sweep_gain(episode(flags, swept=4)) == gain
    assert sweep_gain(episode(flags)) is None
