import numpy as np
import pytest
import torch
from common import ROOT
from hypothesis import given
from hypothesis import strategies as st

from subgoal_sac.agents.networks import Sizes
from subgoal_sac.agents.replay import FEWEST_BEST, Layout, Replay
from subgoal_sac.config import SacConfig
from subgoal_sac.config.loading import load_config
from subgoal_sac.training.learner import replay_layout

HORIZON, KEYFRAMES, DISCOUNT = 6, 4, 0.9
CPU = torch.device("cpu")
ENDINGS = st.tuples(st.integers(1, HORIZON), st.booleans(), st.sampled_from([0.25, 0.5, 1.0]))


def fill(replay, endings, **fields):
    rng, episodes = np.random.default_rng(0), []
    for index, (length, terminated, last_duration) in enumerate(endings):
        passed, inputs = rng.integers(KEYFRAMES, size=length + 1), rng.normal(size=(length + 1, 7))
        subgoals = rng.normal(size=(KEYFRAMES, len(replay.layout.subgoal)))
        inputs[:, replay.layout.subgoal] = subgoals[np.minimum(passed + 1, KEYFRAMES - 1)]
        episode = {
            "passed": passed,
            "inputs": inputs.astype(np.float16),
            "taught": rng.normal(size=(length, 2)).astype(np.float16),
            "actions": np.full((length, 2), index),
            "duration": np.array([1.0] * (length - 1) + [last_duration]),
            "success": np.zeros(length),
            "corrected": np.zeros(length, bool),
            "length": np.array(length),
            "terminated": np.array(terminated),
            **{name: np.array(0) for name in ("task", "solved", "return")},
            **{name: np.array(values[index]) for name, values in fields.items()},
        }
        rewards = rng.normal(size=HORIZON)
        replay.label(replay.add(episode), {"rewards": rewards[None].astype(np.float32)})
        episodes.append({**episode, "rewards": rewards})
    return episodes


def naive_transition(episode, time, n_step):
    total, discount, later = 0.0, 1.0, time
    while later < min(time + n_step, episode["length"]):
        total += discount * episode["rewards"][later]
        discount *= DISCOUNT ** episode["duration"][later]
        later += 1
    if later == episode["length"] and episode["terminated"]:
        discount = 0.0
    before, after = episode["inputs"][[time, later]]
    return before, episode["actions"][time], total, discount, after, episode["taught"][time]


@given(st.lists(ENDINGS, min_size=1, max_size=9), *[st.integers(1, 4)] * 2, st.booleans())
def test_batches_match_a_naive_model(endings, capacity, n_step, one_plan):
    replay = Replay(
        Layout(capacity, HORIZON, 7, 2, True, range(2, 2 + 3 * one_plan), KEYFRAMES), CPU
    )
    kept = {index % capacity: episode for index, episode in enumerate(fill(replay, endings))}
    restored = Replay(replay.layout, CPU)
    restored.load_state(replay.state())
    picks = [(slot, time) for slot, episode in kept.items() for time in range(episode["length"])]
    config = SacConfig(n_step=n_step, discount=DISCOUNT)
    batch = restored.transitions(torch.tensor(picks).T, config)
    expected = [naive_transition(kept[slot], time, n_step) for slot, time in picks]
    for field, values in zip(batch, zip(*expected, strict=True), strict=True):
        np.testing.assert_allclose(field, np.array(values), atol=1e-5)


def drawn(replay, pulls=(0,), **options):
    config = SacConfig(batch_size=4000, discount=DISCOUNT, **options)
    (batch,) = replay.batches(
        1, config, np.c_[pulls, np.zeros(len(pulls))], np.random.default_rng(0)
    )
    return batch


def test_steps_are_drawn_evenly_whatever_the_episodes_lengths():
    replay = Replay(Layout(2, HORIZON, 7, 2, True), CPU)
    fill(replay, [(1, False, 1.0), (4, False, 1.0)])
    batch = drawn(replay)
    assert batch.actions.mean() == pytest.approx(0.8, abs=0.02)
    assert len(batch.inputs.unique(dim=0)) == 5


@pytest.mark.parametrize(
    ("successes", "best"),
    [(0, range(32, 40)), (3, [0, 1, 2, *range(35, 40)]), (20, range(10, 20))],
)
def test_half_of_a_batch_is_of_the_best_episodes_and_only_successes_are_cloned(successes, best):
    replay, order = Replay(Layout(40, HORIZON, 7, 2, True), CPU), np.arange(40)
    fill(replay, [(2, False, 1.0)] * 40, solved=order < successes, **{"return": order})
    batch = drawn(replay, clone_weight=3)
    (favoured, others), cloned = batch.actions[:, 0].chunk(2), batch.actions[batch.cloning > 0, 0]
    assert set(favoured.tolist()) == set(best) and len(others.unique()) == 40
    assert set(cloned.tolist()) == set(best) & set(range(successes))
    assert set(batch.cloning.tolist()) <= {0, 6}


def test_a_persons_actions_are_cloned_and_not_those_that_they_had_to_mend():
    replay, corrected = Replay(Layout(2, HORIZON, 7, 2, True), CPU), [[0, 0, 1, 1], [0, 0, 0, 0]]
    helped, alone = fill(replay, [(4, False, 1.0)] * 2, corrected=corrected, solved=[0, 1])
    batch = drawn(replay)
    cloned = set(batch.inputs[batch.cloning > 0, 0].tolist())
    assert cloned == {*helped["inputs"][2:4, 0].tolist(), *alone["inputs"][:4, 0].tolist()}


def test_the_teacher_pulls_only_until_an_episodes_first_success():
    replay = Replay(Layout(1, HORIZON, 7, 2, True), CPU)
    (episode,) = fill(replay, [(5, False, 1.0)], success=[[0, 0.5, 1, 0, 0]])
    batch = drawn(replay, pulls=(1,))
    pulled = set(batch.inputs[batch.pull > 0, 0].tolist())
    assert pulled == set(episode["inputs"][:2, 0].tolist())


def test_each_task_has_its_own_best_episodes_and_its_own_pull():
    replay, tasks = Replay(Layout(40, HORIZON, 7, 2, True), CPU), np.arange(40) % 2
    fill(replay, [(2, False, 1.0)] * 40, task=tasks, solved=tasks)
    assert np.bincount(tasks[replay.best()]).tolist() == [FEWEST_BEST, 10]
    batch = drawn(replay, pulls=(5, 7))
    assert (batch.pull == 5 + 2 * (batch.actions[:, 0] % 2)).all()


@pytest.mark.parametrize("path", sorted((ROOT / "configs").rglob("*.py")), ids=lambda p: p.name)
def test_a_million_agent_steps_take_under_5_gb(path):
    config = load_config(str(path), {}).for_task("door-open")
    config = config.model_copy(update={"replay_buffer_capacity": 10**6 * config.stride})
    layout = replay_layout(config, Sizes.of(config, config.encoder.projection_dim or 2048, 4, 4))
    assert layout.episodes * layout.horizon == 10**6
    assert layout.bytes() < 5e9
