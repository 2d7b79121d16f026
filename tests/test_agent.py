"""The agent on a straight path, along which a hand pushes an object."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from subgoal_sac.agent import Agent, Parts
from subgoal_sac.config.schema import TrackerConfig
from subgoal_sac.core.plans import Event, Observation, Tracking
from subgoal_sac.core.records import Outcomes
from subgoal_sac.rewards.progress import PathProgress
from subgoal_sac.rewards.terms import Tracked, reward_terms
from subgoal_sac.rewards.tracker import WaypointTracker, _carried_along
from subgoal_sac.teachers.follower import NoTeacher
from subgoal_sac.video_planner.demo_planner import DemoPlanner
from subgoal_sac.video_planner.prior import Prior

END, PATIENCE = 20, 3
PROGRESS = PathProgress(np.ones(2), END, np.array([2.0 * END]))
TRACKER = WaypointTracker(
    np.ones(2), PROGRESS, 0.2, **TrackerConfig(patience=PATIENCE).model_dump()
)
PATH = np.c_[np.arange(END + 4), np.zeros(END + 4)]
PRIOR = Prior(
    np.stack([PATH] * 3),
    np.stack([20 + 2 * PATH[:, None]] * 3),
    np.arange(0, END + 1, 5),
    np.ones(2),
    np.zeros(len(PATH)),
)
PLANNER = DemoPlanner(PRIOR, np.zeros((3, 5, 1)), np.zeros((3, 5, 1)))


def seen(along, hand_off=0, object_off=0, confidence=1.0):
    keypoints = np.array([[20 + 2 * along, 20 + object_off]], float)
    pose = np.array([along, hand_off], float)
    return Observation(None, np.zeros(1), pose, keypoints, np.array([confidence]))


def states(observations, planner=PLANNER, **changes):
    parts = Parts(planner, replace(TRACKER, **changes), NoTeacher())
    agent = Agent(None, [parts], None, None, 0, 1, 1)
    found = [None]
    for obs in observations:
        found.append(agent.observe(found[-1], obs, 0, 0))
    return found[1:]


def events(*arguments, **changes):
    return [state.event for state in states(*arguments, **changes)[1:]]


def test_it_passes_every_subgoal_on_one_plan_and_then_stays():
    last = states([seen(min(time, END + 3)) for time in range(60)])[-1]
    assert (last.plans, last.tracking.passed, last.tracking.progress) == (1, 4, 1)


def test_a_hand_that_rests_or_goes_back_to_its_start_has_made_no_progress():
    there_and_back = [seen(time) for time in (*range(END), *range(END, -1, -1))]
    progress = [state.tracking.progress for state in states(there_and_back, replan=False)]
    assert (progress[END], progress[-1]) == (1, 0)
    assert max(state.tracking.progress for state in states([seen(0)] * 20)) < 1e-9


@pytest.mark.parametrize("confidence", [0, 1])
def test_a_hand_that_goes_through_the_motions_without_its_object_has_made_none(confidence):
    empty = [
        replace(seen(t, confidence=confidence), keypoints=seen(0).keypoints) for t in range(21)
    ]
    last = states(empty, replan=False)[-1].tracking
    assert last.progress < 0.01 and (last.waypoint, last.passed) == (END, 0)


def test_a_push_that_is_askew_earns_more_than_none_where_the_demos_first_approach():
    waypoints = states([seen(0)])[0].plan.waypoints
    course = 20 + 4 * (waypoints.keypoints - 40).clip(0) / 2
    prior = replace(PRIOR, tracks=np.stack([course] * 3))
    waypoints = replace(waypoints, keypoints=course)
    progress = PathProgress(np.ones(2), END, prior.travel, prior.carried)
    untouched = progress(np.array([10, 0]), course[0], waypoints)
    askew = progress(np.array([14, 0]), course[0] + [16, 12], waypoints)
    left_behind = progress(np.array([END, 0]), course[0], waypoints)
    assert left_behind < untouched < askew


def test_progress_depends_on_the_frame_and_the_plan_alone():
    ways = [*range(9)], [0, 8], [*range(15), 8], [0] * 9 + [8]
    found = [states([*map(seen, way), seen(9, hand_off=2)], replan=False)[-1] for way in ways]
    assert len({state.tracking.waypoint for state in found}) > 1
    assert [state.tracking.progress for state in found] == [pytest.approx(0.265, abs=0.01)] * 4


def test_an_object_that_is_not_to_move_does_not_count():
    plan = states([seen(0)])[0].plan
    both = replace(plan.waypoints, keypoints=plan.waypoints.keypoints.repeat(2, axis=1))
    progress, obs = PROGRESS._replace(travel=np.array([2.0 * END, 0.5])), seen(10)
    assert progress(obs.pose, np.r_[obs.keypoints, [[90, 90]]], both) == pytest.approx(
        0.5, abs=0.01
    )


def test_an_object_that_is_carried_a_little_off_its_plan_is_not_let_go():
    drifting = [seen(time, object_off=0.2 * time) for time in range(END)]
    assert Event.STRAYED not in events(drifting)
    assert Event.STRAYED in events([seen(0), *[seen(1, object_off=0.2 * END)] * 3])


def test_waypoints_advance_on_arrival_and_not_by_the_clock():
    away = [seen(0, hand_off=9)] * 30
    found = states([seen(0), *away, seen(0), seen(1)], patience=100)
    assert [state.tracking.waypoint for state in found] == [0] * 31 + [1, 2]


def test_waypoints_keep_up_with_a_policy_that_is_quicker_than_its_plan():
    found = states([seen(along) for along in range(0, 13, 6)])
    assert found[-1].tracking.waypoint >= 11 and found[-1].plans == 1


def test_a_hand_that_only_crosses_a_later_part_of_its_path_skips_nothing():
    crossing = replace(seen(8), keypoints=seen(0).keypoints)
    assert states([seen(0), crossing], stray_steps=100)[-1].tracking.waypoint == 0


def test_a_hand_that_leaves_its_object_behind_has_not_arrived():
    alone = [replace(seen(time), keypoints=seen(0).keypoints) for time in range(END)]
    found = states(alone, patience=100, stray_steps=100)
    assert found[-1].tracking.passed == 0


def test_an_object_between_two_far_waypoints_is_on_its_way():
    plan = states([seen(0)])[0].plan
    quick = replace(plan.waypoints, keypoints=20 + 10 * PATH[:, None])
    plan, halfway = replace(plan, waypoints=quick), seen(0).keypoints + np.array([5, 0])
    assert TRACKER.start(replace(seen(0), keypoints=halfway), plan).distance == pytest.approx(
        0, abs=1e-6
    )
    aside = replace(seen(0), keypoints=halfway + np.array([0, 3]))
    # The next waypoint is the nearer, as its tolerance has grown by a fifth of the way there.
    assert TRACKER.start(aside, plan).distance == pytest.approx(np.hypot(5, 3) / (1.5 + 2))


def test_an_object_that_strays_for_two_frames_calls_for_a_new_plan():
    off = seen(1, object_off=10)
    assert events([seen(0), off, off]) == [Event.KEEP, Event.STRAYED]
    assert states([seen(0), off, off])[-1].plans == 2
    assert events([seen(0), off, seen(1), off]) == [Event.KEEP, Event.ADVANCE, Event.KEEP]
    assert not any(event.needs_plan for event in events([seen(0), *[off] * 9], replan=False))


@pytest.mark.parametrize(
    ("other", "place", "strays"),
    [((70, 60), (71, 60), False), ((70, 60), (45, 50), True), ((20, 23), (20, 20), True)],
    ids=["jumped onto it", "moved elsewhere", "dropped where it lay, beside it"],
)
def test_a_keypoint_that_jumps_onto_a_like_object_has_not_strayed(other, place, strays):
    def beside(obs):
        return replace(obs, keypoints=np.r_[obs.keypoints, [other]], confidence=np.ones(2))

    tracks = np.concatenate([PRIOR.tracks, np.broadcast_to(other, PRIOR.tracks.shape)], axis=2)
    later = replace(seen(8), keypoints=np.array([place], float))
    episode = map(beside, [*map(seen, range(8)), later, later])
    prior = replace(PRIOR, tracks=tracks)
    progress = PROGRESS._replace(travel=prior.travel)
    found = events(episode, replace(PLANNER, prior=prior), progress=progress)
    assert (Event.STRAYED in found) == strays


def test_a_hidden_keypoint_goes_with_those_that_share_its_course():
    course = np.arange(11)[:, None, None] * np.array([[3.0, 0], [3, 0], [0, 0]])
    before = Tracking(np.zeros((3, 2)), np.ones(3, bool))
    believed = _carried_along(before, np.full((3, 2), 2.0), np.arange(3) == 0, course)
    assert believed.tolist() == [[2, 2], [2, 2], [0, 0]]


@pytest.mark.parametrize("closed", [0, 1])
def test_a_hidden_object_goes_with_a_closed_hand_until_it_is_seen_again(closed):
    scale, plan = np.array([1.0, 0]), states([seen(0)])[0].plan
    gripping = replace(plan.waypoints, poses=PATH + np.array([0, closed]))
    planner = SimpleNamespace(plan=lambda *_: replace(plan, waypoints=gripping))
    hidden = [seen(time, confidence=0) for time in range(1, 9)]
    dropped = replace(seen(9), keypoints=seen(0).keypoints)
    found = states([seen(0), *hidden, dropped], planner, scale=scale)
    assert [state.tracking.keypoints[0, 0] for state in found[-2:]] == [20 + 16 * closed, 20]


@pytest.mark.parametrize(("came", "again"), [(8, True), (12, False)])
def test_an_object_that_is_left_nearer_its_start_calls_for_a_new_plan_at_the_end(came, again):
    hand = [min(time, END + 3) for time in range(END + 12)]
    episode = [replace(seen(at), keypoints=seen(min(at, came)).keypoints) for at in hand]
    assert (Event.STRAYED in events(episode, object_tolerance=100)) == again


def test_a_hidden_object_has_not_strayed():
    hidden = [seen(time, object_off=30, confidence=0.01) for time in range(1, 9)]
    assert set(events([seen(0), *hidden])) == {Event.ADVANCE}


def test_the_plan_goes_on_without_a_hand_that_stalls_and_waits_for_one_that_comes_nearer():
    stuck = [seen(0, hand_off=9)] * (PATIENCE + 1)
    assert events([seen(0), *stuck]) == [Event.KEEP] * PATIENCE + [Event.ADVANCE]
    nearing = [seen(0, hand_off=off) for off in range(12, 3, -1)]
    assert set(events([seen(0), *nearing])) == {Event.KEEP}


def test_a_plan_that_runs_out_is_drawn_again():
    def short(situation, rng):
        plan = PLANNER.plan(situation, rng)
        return replace(plan, waypoints=replace(plan.waypoints, expires=2))

    found = events(map(seen, range(5)), SimpleNamespace(plan=short))
    assert found == [Event.ADVANCE, Event.RAN_OUT] * 2


def paid(found):
    rows = [[[getattr(state.tracking, name) for state in found]] for name in Tracked._fields]
    steps = np.ones((1, len(found) - 1))
    outcomes = Outcomes(np.array([steps.size]), steps, 0 * steps)
    return reward_terms(Tracked(*np.array(rows)), 4, outcomes, 0.95)


@pytest.mark.parametrize(
    "cycle",
    [[6] * 6, [*range(5, -1, -1), *range(1, 7)], [0, 0, 0, *range(1, 7)]],
    ids=["stalling", "going back and forth", "starting again"],
)
def test_progress_cannot_be_farmed_by_replanning(cycle):
    approach = [seen(time) for time in range(7)]
    found = states([*approach, *map(seen, cycle * 8)])
    terms, one_waypoint = paid(found), 1 / END
    assert found[-1].plans > 5
    rounds = terms["progress"][0, 6:].reshape(8, -1)
    assert rounds[4:].mean() <= rounds[:4].mean() + one_waypoint / 2, "it does not creep up"
    assert rounds.max() <= (6 + 3) * one_waypoint
    assert terms["hit"].sum() == 1
    onward = paid(states([seen(min(time, END)) for time in range(len(found))]))
    assert (onward["progress"] >= terms["progress"] - 1e-9).all()


def test_a_new_plan_does_not_forgive_an_object_that_has_not_come_along():
    behind = [replace(seen(time), keypoints=seen(min(time, 6)).keypoints) for time in range(13)]
    found = states([*behind, *behind[-1:] * 4])
    assert found[-1].plans > 1 and found[-1].plan.waypoints.progress[0] > 8 / END
    assert max(state.tracking.progress for state in found) < 6.5 / END


def test_progress_is_along_the_episodes_own_plan():
    def final_progress(direction):
        paths = PRIOR.paths * direction
        planner = replace(PLANNER, prior=replace(PRIOR, paths=paths))
        return paid(states(map(seen, range(END + 1)), planner, replan=False))["progress"][0, -1]

    assert (final_progress(1), final_progress(-1)) == (
        pytest.approx(1),
        pytest.approx(-1, abs=0.01),
    )
