import shutil
from unittest import mock

import numpy as np
import pytest
import torch
from devices import NEEDS_GPU
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from subgoal_sac.agents.adam import Adam
from subgoal_sac.agents.networks import LOG_STD_RANGE, Actor, Critics
from subgoal_sac.agents.replay import Batch
from subgoal_sac.agents.sac import Sac
from subgoal_sac.config import SacConfig

CONFIG = SacConfig(hidden_dim=32, actor_lr=3e-3, critic_lr=3e-3, alpha_lr=3e-3, critic_tau=0.05)
NEEDS_COMPILER = pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")


def new_agent(device="cpu"):
    torch.manual_seed(0)
    return Sac(Actor(4, 2, CONFIG), Critics(4, 2, CONFIG), CONFIG, torch.device(device))


def move(states, actions):
    """A point must reach a goal. Only being near pays, so value has to travel back in time."""
    position, goal = (states[:, :2] + 0.2 * actions).clamp(-1, 1), states[:, 2:]
    return torch.cat([position, goal], 1), ((position - goal).norm(dim=1) < 0.25).float()


def train(agent, updates):
    rng, device = np.random.default_rng(0), agent.log_alpha.device
    for _ in range(updates):
        states, actions = torch.from_numpy(rng.uniform(-1, 1, (128, 6))).float().split(4, dim=1)
        following, rewards = move(states, actions)
        fields = states, actions, rewards, torch.full((128,), 0.9), following
        batch = Batch(*(field.contiguous().to(device) for field in fields))
        agent.update(batch, rng)
    return batch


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


def test_a_residual_actor_begins_as_its_base_policy_and_spares_what_demos_hold_still():
    actor, states = Actor(4, 2, CONFIG, residual=True), torch.tensor([[1.0, 1.0, 0.2, 0.2]])
    actor.keep_to(torch.tensor([[-1.0, 0.2], [1.0, 0.2]]))
    calm, noisy = (actor(states, torch.full((1, 2), noise))[0][0] for noise in (0.0, 1.0))
    assert calm.tolist() == pytest.approx([0.2, 0.2], abs=0.02)
    free, held = noisy.atanh() - calm.atanh()
    assert held / free == pytest.approx(0.05, rel=0.01)


def test_the_residual_penalty_holds_the_actor_to_its_base_policy():
    def residual(weight):
        torch.manual_seed(0)
        config = CONFIG.model_copy(update={"guide_weight": weight})
        agent = Sac(Actor(4, 2, config, True), Critics(4, 2, config), config, torch.device("cpu"))
        states = train(agent, 200).observations
        return (agent.actor(states, torch.zeros(128, 2))[0] - states[:, 2:]).abs().mean()

    assert residual(30.0) < 0.05 < 0.2 < residual(0.0)


def test_the_actor_is_not_lured_by_a_value_that_only_goes_with_the_base_action():
    def strays():
        torch.manual_seed(0)
        config = CONFIG.model_copy(update={"guide_weight": 3.0})
        agent = Sac(Actor(4, 2, config, True), Critics(4, 2, config), config, torch.device("cpu"))
        rng = np.random.default_rng(0)
        for update in range(300):  # the reward follows the phase, whatever is done in it
            states = 1.6 * torch.rand(512, 4) - 0.8
            actions = states[:, 2:] + 0.03 * torch.randn(512, 2)
            batch = Batch(states, actions, 5 * states[:, 2], torch.zeros(512), states)
            agent.update(batch, rng, critics_only=update < 200)
        return (agent.actor(states, torch.zeros(512, 2))[0] - states[:, 2:])[:, 0].mean().abs()

    assert strays() < 0.05
    with mock.patch.object(Actor, "for_critics", lambda _, __, actions: actions):
        assert strays() > 0.1, "critics that saw the whole action would lure it"


def test_log_density_is_that_of_a_squashed_gaussian():
    actor, states, noise = new_agent().actor, torch.randn(50, 4), torch.randn(50, 2)
    mean, spread = actor.run(states, None)[0].chunk(2, dim=1)
    low, high = LOG_STD_RANGE
    gaussian = Normal(mean, (low + (high - low) * spread.sigmoid()).exp())
    actions, log_density = actor(states, noise)
    expected = TransformedDistribution(gaussian, TanhTransform()).log_prob(actions).sum(1)
    torch.testing.assert_close(log_density, expected, atol=1e-2, rtol=0)


def test_adam_matches_torch():
    torch.manual_seed(0)
    ours, theirs = torch.ones(5), torch.ones(5, requires_grad=True)
    adam, reference = Adam([ours], [0.1]), torch.optim.Adam([theirs], 0.1)
    for gradient in torch.randn(20, 5):
        adam.step([gradient])
        theirs.grad = gradient
        reference.step()
    torch.testing.assert_close(ours, theirs.detach(), atol=1e-4, rtol=0)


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
