import pickle
from dataclasses import replace

import numpy as np

from subgoal_sac.core.lazy_rows import LazyRows
from subgoal_sac.core.plans import Plan, Waypoints
from subgoal_sac.core.states import from_state, to_state

TIMES = np.array([0, 0, 3, 7])


def lazy_plan(drawn):
    def row(time):
        drawn.append(time)
        return np.full(2, time)

    rows = LazyRows(row, TIMES)
    return Plan(rows, rows, TIMES, Waypoints.empty(8), generated=True)


def test_a_plan_draws_only_the_subgoals_that_are_asked_for_and_each_once():
    drawn = []
    plan = lazy_plan(drawn).along(Waypoints.empty(9))
    assert [plan.features_of(keyframe)[0] for keyframe in (2, 2, 1)] == [3, 3, 0]
    assert drawn == [3, 0] and len(plan.waypoints.poses) == 9


def test_to_other_code_it_has_plain_arrays():
    stored, pickled = to_state(lazy_plan([])), pickle.dumps(lazy_plan([]))
    for plan in (
        lazy_plan([]),
        replace(lazy_plan([])),
        from_state(Plan, stored),
        pickle.loads(pickled),
    ):
        frames = plan.frames
        assert type(frames) is np.ndarray and frames[:, 0].tolist() == TIMES.tolist()
