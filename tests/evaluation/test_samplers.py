"""Worked examples. Most chunks have one action value, so a distance is a difference."""

import numpy as np
import pytest
import torch

from subgoal_sac.evaluation.policies import chunk_diffusion
from subgoal_sac.evaluation.policies.samplers import ChunkNoise, Sampler, _contrast


def chunks(*rows):
    return np.array(rows, float)[..., None]


def choose(name, strong, prior=(), weak=None, execute=1, mode_factor=3, normalise=np.asarray):
    weak = strong[:0] if weak is None else weak
    prior = np.array(prior, float).reshape(-1, strong.shape[2])
    chosen = Sampler(name, mode_factor, 0.5, 0.99, normalise).choose(strong, weak, prior, execute)
    return chosen.squeeze().tolist()


@pytest.mark.parametrize("name", ["random", "ema", "coherence", "sg", "ac", "sgac"])
def test_without_a_prior_the_first_sample_is_taken(name):
    assert choose(name, chunks([1, 2, 3], [0, 0, 0])) == [1, 2, 3]


@pytest.mark.parametrize("name", ["random", "sg"])
def test_a_prior_does_not_touch_a_plain_sample(name):
    assert choose(name, chunks([1, 2, 3]), prior=[1.1, 2.1]) == [1, 2, 3]


def test_ema_blends_the_overlap():
    assert choose("ema", chunks([4, 8, 3]), prior=[0, 2]) == [2, 5, 3]


def test_coherence_weighs_the_near_future_most():
    # The weights are 2/3 and 1/3, so the distances are 4/3 and 1.
    assert choose("coherence", chunks([2, 0, 5], [0, 3, 9]), prior=[0, 0]) == [0, 3, 9]


def test_contrast_is_near_the_strong_and_far_from_the_weak():
    strong = chunks([0, 0], [1, 1], [5, 5])
    assert _contrast(strong, strong[:0], 1).tolist() == [1, 1, 4]
    weak = chunks([0, 0], [-1, -1], [6, 6])
    assert _contrast(strong, weak, 1).tolist() == [1 - 0, 1 - 1, 4 - 1]
    assert choose("contrast", strong, weak=weak) == [1, 1]
    assert choose("contrast", strong, mode_factor=1) == [1, 1]  # every other one is a neighbour


def test_bid_contrasts_among_the_most_coherent():
    strong = chunks([0, 0], [1, 9], [5, 9], [6, 9])
    weak = chunks([0, 0], [0, 1], [7, 9], [8, 9])
    # Two of each are kept, and r = 1 / 2. back = (0, 1), pos = (5, 5), neg = (0, 4.5).
    assert choose("bid", strong, prior=[0], weak=weak, mode_factor=2) == [1, 9]
    # One of each is kept: coherence alone decides.
    assert choose("bid", strong, prior=[0], weak=weak, mode_factor=4) == [0, 0]
    # All are kept, with two neighbours: pos - neg = (5.75, -1, 0, 0.75).
    assert choose("bid", strong, weak=weak) == [1, 9]


@pytest.mark.parametrize("name", ["ac", "sgac"])
def test_ac_keeps_the_old_plan_only_if_every_step_to_be_run_agrees(name):
    new, old = np.array([[[2.0, 0], [0, 1], [7, 7]]]), [[1, 0], [1, 1]]
    assert choose(name, new, old, execute=1) == [[1, 0], [1, 1], [7, 7]]
    assert choose(name, new, old, execute=2) == new[0].tolist()
    assert choose(name, new, old, normalise=lambda a: a - [1.5, 0]) == new[0].tolist()


def test_self_guidance_extrapolates_from_the_earlier_observation(monkeypatch):
    network = chunk_diffusion.ChunkDiffusion(history=1, dim=1, horizon=2, action_dim=1, width=8)
    monkeypatch.setattr(network, "forward", lambda noisy, _, history: history.expand_as(noisy))
    now, earlier = torch.full((1, 1, 1), 0.4), torch.full((1, 1, 1), 0.2)
    for guidance, expected in ((0, 0.4), (0.5, 0.5)):
        drawn = network.sample(torch.randn(3, 2, 1), now, earlier, guidance)
        torch.testing.assert_close(drawn, torch.full((3, 2, 1), expected))


def test_noise_follows_the_plans_own_change_and_lingers():
    noise, ramp, flat = ChunkNoise(1.0), chunks([0, 1, 3])[0], np.zeros((3, 1))
    added = (noise(ramp, np.random.default_rng(0)) - ramp)[:, 0]
    assert 0.5 <= abs(added[0]) <= 1.5
    assert added / added[0] == pytest.approx([1, 3, 3])
    assert noise(flat, np.random.default_rng(1))[:, 0] == pytest.approx(0.9 * added)
    assert not ChunkNoise(1.0)(flat, np.random.default_rng(0)).any()
