"""Each tensor path of training, on a GPU that is only pretended.

Fake tensors refuse to mix devices, as real ones do. They hold no values, so what comes back to the
host is ones; and no backward pass can run without CUDA, so gradients are zeros.
"""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import timm
import torch
from torch._subclasses import FakeTensor, FakeTensorMode

from subgoal_sac.agents.networks import StackedMLP
from subgoal_sac.config import Config
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.plans import Observation
from subgoal_sac.models.assembly import TaskModel
from subgoal_sac.models.learned import Models
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.perception.encoders.backbones import Backbone
from subgoal_sac.perception.encoders.features import FeatureEncoder
from subgoal_sac.perception.encoders.selection import Probe, choose_encoder
from subgoal_sac.robots.pose import PoseMap
from subgoal_sac.robots.robot import Robot
from subgoal_sac.training.learner import Learner
from subgoal_sac.video_planner.frame_model import FrameModel, FrameSize

CUDA = torch.device("cuda", 0)
RNG = np.random.default_rng(0)
CLIPS = RNG.integers(256, size=(2, 3, 32, 32, 3), dtype=np.uint8)
CONFIG = Config(
    episode_length=8,
    replay_buffer_capacity=16,
    sample_per_seq=3,
    demos={"use_actions": True},
    sac={"hidden_dim": 8, "batch_size": 4},
).for_task("door-open")


def on_the_host(tensor):
    if tensor.device.type != "cpu":
        raise TypeError("can't convert cuda device type tensor to numpy")
    return np.ones(tensor.shape, str(tensor.dtype).removeprefix("torch."))


def convert_weights(module, convert):
    """What `Module.to` does, without swapping tensors in place, which fake ones cannot do."""
    for part in module.modules():
        for weights in part._parameters, part._buffers:
            weights |= {name: convert(each) for name, each in weights.items() if each is not None}
    return module


class Inline:
    """Stands in for a pool of threads, since the pretence holds in one thread only."""

    def __init__(self, *_):
        self.map = map

    def submit(self, function, *arguments):
        return mock.Mock(result=mock.Mock(return_value=function(*arguments)))


@pytest.fixture(autouse=True)
def _pretended(monkeypatch):
    monkeypatch.setattr(FakeTensor, "numpy", on_the_host, raising=False)
    monkeypatch.setattr(torch.autograd, "grad", lambda _, parts: [0 * part for part in parts])
    monkeypatch.setattr(StackedMLP, "tracked_weights", StackedMLP.weights)
    monkeypatch.setattr(Hardware, "free_memory", lambda _: 10**12)
    for module in "training.learner", "perception.encoders.frozen":
        monkeypatch.setattr(f"subgoal_sac.{module}.ThreadPoolExecutor", Inline)
    monkeypatch.setattr(torch.nn.Module, "_apply", convert_weights)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        yield


def test_the_pretence_catches_a_tensor_left_on_the_host():
    with pytest.raises(RuntimeError, match="on the same device"):
        torch.ones(2, device=CUDA) + torch.ones(2)
    with pytest.raises(TypeError):
        torch.ones(2, device=CUDA).numpy()


@pytest.mark.filterwarnings("ignore:.*CUDA is not available")
@pytest.mark.slow
def test_choosing_the_encoder_and_encoding():
    backbone, frames = Backbone("any", timm.create_model("resnet10t"), "map", (32, 32)), CLIPS[0]
    probe = Probe(frames, RNG.normal(size=(3, 2)))
    encoder = choose_encoder(backbone, "bfloat16", frames, probe, Hardware(CUDA, 1))
    assert encoder(frames).shape == (3, encoder.dim)
    assert {weight.device for weight in encoder.backbone.parameters()} == {CUDA}


def test_acting_storing_relabelling_and_updating():
    task = TaskModel("", CLIPS, RNG.normal(size=(2, 3, 6)).astype(np.float16), np.ones((2, 4)))
    robot, job = Robot(PoseMap.unscaled(4)), SimpleNamespace(config=CONFIG, seed=0)
    models = Models.untrained(CONFIG, mock.Mock(FeatureEncoder), robot, [task], 6 + 4 + 6 + 4 + 2)
    learner = Learner(job, models, [[task.features[0]]], Hardware(CUDA, 1))
    episode, pose = (
        Episode(0, 0, sim_steps=[4], successes=[0], corrections=[0]),
        np.zeros(4, np.float16),
    )
    obs = Observation(CLIPS[0, 0], task.features[0, 0], pose, np.zeros((0, 2)), np.zeros(0))
    agent = build_agent(models)
    for _ in range(2):
        episode.add_state(agent.observe(episode.latest, obs, 0, 0))
    episode.add_action(agent.act(episode.latest)[0])
    episode.taught.append(agent.teach(episode.latest))
    learner.add(episode)
    learner.guidance *= 2  # Whatever is read back from the pretended GPU is 1, the task included.
    learner.queue_updates(2)
    learner.publish()
    learner.replay.load_state(learner.state()["replay"])
    assert learner.replay.pick("inputs", np.zeros(2, int), np.zeros(2, int)).shape == (2, 16)
    assert learner.sac.updates == 2
    assert {weight.device for weight in learner.sac.actor.weights()} == {CUDA}


def test_drawing_frames():
    model = FrameModel(FrameSize(32, 32, 3, 8, 8, 1)).to(CUDA)
    shapes = (1, 5, 32, 32, 3), (1, 5, 3), (1, 5, 2, 2), (1, 3), (1, 2, 2)
    assert model(*(torch.zeros(shape, device=CUDA) for shape in shapes)).device == CUDA
