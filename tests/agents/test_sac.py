import shutil
from unittest import mock

import numpy as np
import pytest
import torch
from devices import NEEDS_GPU
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from subgoal_sac.agents.adam import Adam
from subgoal_sac.agents.augmentation import InputNoise
from subgoal_sac.agents.distillation import distilled_actor
from subgoal_sac.agents.networks import LOG_STD_RANGE, Actor
from subgoal_sac.agents.replay import Batch
from subgoal_sac.agents.sac import Sac
from subgoal_sac.config import Config, SacConfig

CONFIG = SacConfig(
    hidden_dim=32, actor_lr=3e-3, critic_lr=3e-3, alpha_lr=3e-3, critic_tau=0.05, discount=0.9
)
NEEDS_COMPILER = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")


def new_agent(device="cpu", anchored=False):
    torch.manual_seed(0)
    agent = Sac(Actor(4, 2, CONFIG), CONFIG, torch.device(device), anchored)
    agent.expect_returns(0, 10)
    return agent


def move(states, actions):
    """A point must reach a goal. Only being near pays, so value has to travel back in time."""
    position, goal = (states[:, :2] + 0.2 * actions).clamp(-1, 1), states[:, 2:]
    return torch.cat([position, goal], 1), ((position - goal).norm(dim=1) < 0.25).float()


def train(agent, updates, pull=0.0, cloning=0.0, anchoring=0.0):
    rng, device = np.random.default_rng(0), agent.log_alpha.device
    for _ in range(updates):
        states, actions = torch.from_numpy(rng.uniform(-1, 1, (128, 6))).float().split(4, dim=1)
        following, rewards = move(states, actions)
        fields = states, actions, rewards, torch.full((128,), 0.9), following
        fields += 0.8 * states[:, 2:], torch.full((128,), pull), torch.full((128,), anchoring)
        fields += (cloning * (actions[:, 0] > 0),)
        batch = Batch(*(field.contiguous().to(device) for field in fields))
        agent.update(batch, rng)
    return batch


def test_an_anchored_actor_stays_near_its_first_weights():
    free, held = new_agent(anchored=True), new_agent(anchored=True)
    inputs = train(free, 150).inputs
    train(held, 150, anchoring=100.0)
    moves = [each.actor(inputs, 0 * inputs[:, :2]).means.abs().mean() for each in (free, held)]
    assert moves[1] < moves[0] / 5


def success_rate(agent):
    states = torch.rand(200, 4, generator=torch.Generator().manual_seed(1)) * 1.6 - 0.8
    for _ in range(15):
        states, near = move(states, agent.actor(states, torch.zeros(200, 2))[0])
    return near.mean()


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.slow
def test_it_learns_a_sparse_reaching_task(precision):
    agent = new_agent()
    agent.actor.precision = agent.critics.precision = agent.target.precision = precision
    assert success_rate(agent) < 0.2
    train(agent, 1500)
    assert success_rate(agent) > 0.9


def test_the_pull_holds_the_actor_to_its_teacher():
    def miss(pull):
        agent = new_agent()
        batch = train(agent, 250, pull)
        return (agent.actor(batch.inputs, torch.zeros(128, 2)).means - batch.taught).abs().mean()

    assert miss(30.0) < 0.05 < 0.2 < miss(0.0)


def test_only_the_marked_actions_are_cloned():
    agent = new_agent()
    states = train(agent, 100, cloning=100.0).inputs
    means = agent.actor(states, torch.zeros(128, 2)).means.mean(0)
    assert means.tolist() == pytest.approx([0.5, 0], abs=0.1)


@pytest.mark.parametrize("scale", [0.01, 100])
def test_returns_of_any_size_give_the_same_actor(scale):
    def learned(scale):
        torch.manual_seed(0)
        agent, rng = Sac(Actor(4, 2, CONFIG), CONFIG, torch.device("cpu")), np.random.default_rng(0)
        agent.expect_returns(-scale, 10 * scale)
        for _ in range(6):
            agent.update(batch._replace(returns=scale * batch.returns), rng)
        return agent.actor(batch.inputs, torch.zeros(128, 2)).means

    batch = train(new_agent(), 1)
    torch.testing.assert_close(learned(scale), learned(1), atol=1e-3, rtol=0)


def test_the_first_actor_copies_its_teacher_from_inputs_in_any_units():
    rng = np.random.default_rng(0)
    small, large = rng.uniform(-1, 1, (2, 2000, 2))
    examples = [
        {"metres": 5 + x / 1000, "pixels": 900 * y, "still": np.ones(1), "none": np.zeros(0)}
        for x, y in zip(small, large, strict=True)
    ]
    actions = np.float32(0.4 * (small - large))
    config = Config(sac=CONFIG, guide={"fit_updates": 600})
    actor = distilled_actor(examples, actions, 2, config, rng)
    inputs = np.float32([np.concatenate([*each.values()]) for each in examples])
    assert np.abs(actor.act(inputs, 0 * actions) - actions).mean() < 0.02


@pytest.mark.parametrize("width", [3, 4])
def test_the_first_actor_begins_from_inherited_weights_that_fit(width):
    config, rng = Config(sac=CONFIG, guide={"fit_updates": 1}), np.random.default_rng(0)
    source, examples = new_agent().actor, [{"all": x} for x in rng.normal(size=(9, width))]
    actor = distilled_actor(examples, np.zeros((9, 2), "f"), 2, config, rng, source.state_dict())
    assert torch.allclose(actor.weight1, source.weight1, atol=0.01) == (width == len(source.gain))


def test_log_density_is_that_of_a_squashed_gaussian():
    actor, states, noise = new_agent().actor, torch.randn(50, 4), torch.randn(50, 2)
    actor.weights()[-2].normal_(0, 0.03)
    mean, spread = actor.run(states, None)[0].chunk(2, dim=1)
    low, high = LOG_STD_RANGE
    gaussian = Normal(mean, (low + (high - low) * spread.sigmoid()).exp())
    actions, log_density, _ = actor(states, noise)
    expected = TransformedDistribution(gaussian, TanhTransform()).log_prob(actions).sum(1)
    torch.testing.assert_close(log_density, expected, atol=1e-2, rtol=0)


@pytest.mark.parametrize(("shape", "decay"), [((1, 4, 5), 0.3), ((1, 1, 5), 0), ((), 0)])
def test_adam_matches_torch_and_decays_only_matrices(shape, decay):
    torch.manual_seed(0)
    ours, theirs = torch.ones(shape), torch.ones(shape, requires_grad=True)
    adam, reference = Adam([ours], [0.1], 0.3), torch.optim.AdamW([theirs], 0.1, weight_decay=decay)
    for gradient in torch.randn(20, *shape):
        adam.step([gradient])
        theirs.grad = gradient
        reference.step()
    torch.testing.assert_close(ours, theirs.detach(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("episodes", "failing", "spread"), [(10, 1, 0.2), (1200, 1, 0.1), (10, 0.1, 0.02)]
)
def test_input_noise_is_in_the_actors_units_and_fades_as_sac_learns(episodes, failing, spread):
    batch, gain = train(new_agent(), 1), torch.tensor([1, 1, 100, 100.0])
    noisy = InputNoise(gain, 0.2, 128)(batch, episodes, failing, np.random.default_rng(0))
    added = (noisy.inputs - batch.inputs) * gain
    assert added.std(0).tolist() == pytest.approx([spread] * 4, rel=0.2)


def assert_accelerating_changes_nothing(device):
    plain, fast = new_agent(device), new_agent(device)
    with mock.patch("subgoal_sac.agents.sac.fastest_precision", return_value=torch.float32):
        fast.accelerate(train(new_agent(device), 1))
    train(plain, 4)
    train(fast, 4)
    torch.testing.assert_close(fast.state(), plain.state(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=NEEDS_COMPILER), pytest.param("cuda", marks=NEEDS_GPU)]
)
@pytest.mark.slow
def test_accelerated_updates_match_plain_ones(device, caplog):
    assert_accelerating_changes_nothing(device)
    assert "uncompiled" not in caplog.text


@pytest.mark.slow
def test_it_runs_without_a_compiler(caplog):
    torch.compiler.reset()
    missing = {"cpp.cxx": ("no-such-compiler",), "force_disable_caches": True}
    with torch._inductor.config.patch(missing):
        assert_accelerating_changes_nothing("cpu")
    assert "uncompiled" in caplog.text
