import numpy as np
import pytest
import torch
from common import ROOT
from hypothesis import given
from hypothesis import strategies as st

from subgoal_sac.agent import POSE_REPEATS
from subgoal_sac.agents.networks import Sizes
from subgoal_sac.agents.replay import Layout, Replay
from subgoal_sac.config.loading import load_config
from subgoal_sac.training.learner import replay_layout

HORIZON, KEYFRAMES, DISCOUNT = 6, 4, 0.9
CPU = torch.device("cpu")
ENDINGS = st.tuples(st.integers(1, HORIZON), st.booleans(), st.sampled_from([0.25, 0.5, 1.0]))


def fill(replay, endings):
    rng, episodes = np.random.default_rng(0), []
    for length, terminated, last_duration in endings:
        passed, goals = rng.integers(KEYFRAMES, size=length + 1), rng.normal(size=(length + 1, 3))
        if replay.layout.keyframes:
            goals = rng.normal(size=(KEYFRAMES, 3))[np.minimum(passed + 1, KEYFRAMES - 1)]
        episode = {
            "passed": passed,
            "features": rng.normal(size=(length + 1, 3)).astype(np.float16),
            "proprio": rng.normal(size=(length + 1, 2)).astype(np.float16),
            "goal": goals.astype(np.float16),
            "base": rng.normal(size=(length + 1, 4)).astype(np.float16),
            "actions": rng.normal(size=(length, 2)),
            "duration": np.array([1.0] * (length - 1) + [last_duration]),
            "success": np.zeros(length),
            "length": np.array(length),
            "terminated": np.array(terminated),
        }
        rewards = rng.normal(size=HORIZON)
        replay.label(replay.add(episode), rewards=rewards[None].astype(np.float32))
        episodes.append({**episode, "rewards": rewards})
    return episodes


def naive_observation(episode, time, stack):
    history = [episode["features"][max(t, 0)] for t in range(time - stack + 1, time + 1)]
    goal, pose, base = (episode[name][time] for name in ("goal", "proprio", "base"))
    return np.concatenate([*history, goal, *[pose] * POSE_REPEATS, base])


def naive_transition(episode, time, n_step, stack):
    total, discount, later = 0.0, 1.0, time
    while later < min(time + n_step, episode["length"]):
        total += discount * episode["rewards"][later]
        discount *= DISCOUNT ** episode["duration"][later]
        later += 1
    if later == episode["length"] and episode["terminated"]:
        discount = 0.0
    before, after = (naive_observation(episode, t, stack) for t in (time, later))
    return before, episode["actions"][time], total, discount, after


@given(st.lists(ENDINGS, min_size=1, max_size=9), *[st.integers(1, 4)] * 3, st.booleans())
def test_batches_match_a_naive_model(endings, capacity, n_step, stack, one_plan):
    replay = Replay(Layout(capacity, HORIZON, 3, 2, 2, 3, 4, one_plan * KEYFRAMES), CPU)
    kept = {index % capacity: episode for index, episode in enumerate(fill(replay, endings))}
    restored = Replay(replay.layout, CPU)
    restored.load_state(replay.state())
    slots, times = restored.sample(400, np.random.default_rng(0))
    picks = list(zip(slots.tolist(), times.tolist(), strict=True))
    assert set(picks) == {(slot, t) for slot, e in kept.items() for t in range(e["length"])}
    batch = restored.batch(slots, times, n_step, DISCOUNT, stack)
    expected = [naive_transition(kept[slot], time, n_step, stack) for slot, time in picks]
    for field, values in zip(batch, zip(*expected, strict=True), strict=True):
        np.testing.assert_allclose(field, np.array(values), atol=1e-5)


def test_steps_are_drawn_evenly_whatever_the_episodes_lengths():
    replay = Replay(Layout(2, HORIZON, 3, 2, 2, 3, 4), CPU)
    fill(replay, [(1, False, 1.0), (4, False, 1.0)])
    slots, _ = replay.sample(5000, np.random.default_rng(0))
    assert slots.float().mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("path", sorted((ROOT / "configs").rglob("*.py")), ids=lambda p: p.name)
def test_a_million_agent_steps_take_under_5_gb(path):
    config = load_config(str(path), {}).for_task("door-open")
    config = config.model_copy(update={"replay_buffer_capacity": 10**6 * config.stride})
    layout = replay_layout(config, Sizes.of(config, config.encoder.projection_dim or 2048, 4, 4))
    assert layout.episodes * layout.horizon == 10**6
    assert layout.bytes() < 5e9
