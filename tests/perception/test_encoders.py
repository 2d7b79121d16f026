import huggingface_hub
import numpy as np
import pytest
import torch
import torchvision
from common import ENCODER

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.perception.encoders import r3m
from subgoal_sac.perception.encoders.backbones import load_backbone
from subgoal_sac.perception.encoders.frozen import FrozenEncoder
from subgoal_sac.perception.encoders.projection import Projection, principal_components
from subgoal_sac.perception.encoders.selection import Probe, choose_encoder

pytestmark = pytest.mark.slow

CPU = torch.device("cpu")
ONE_CORE = Hardware(CPU, 1)


@pytest.fixture(scope="module")
def probe():
    with EnvPool(Config().env_settings("door-open"), 1, 1) as pool:
        (demo,) = pool.demonstrate([1])
    return Probe(demo.frames[::2], demo.low_dim[::2, :3])


@pytest.fixture
def frames(probe):
    return probe.frames


@pytest.fixture
def no_r3m(monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError("offline")

    monkeypatch.setattr(r3m.Path, "home", lambda: tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


def write_r3m(path, depth, official, prefix="module.convnet."):
    """R3M wraps torchvision's ResNet, so that makes the file and the expected features."""
    network = getattr(torchvision.models, f"resnet{depth}")().eval()
    network.fc = torch.nn.Identity()
    weights = {prefix + key: value for key, value in network.state_dict().items()}
    weights |= {"module.lang_enc.weight": torch.ones(1), "module.lang_rew.bias": torch.ones(1)}
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"r3m": weights, "global_step": 5} if official else weights, path)
    return network


@pytest.mark.parametrize("depth", [18, 34, 50])
@pytest.mark.parametrize(
    ("official", "prefix"),
    [(True, "module.convnet."), (False, "module.convnet."), (False, "convnet.")],
)
def test_r3m_files_give_the_official_features(tmp_path, frames, depth, official, prefix):
    network = write_r3m(tmp_path / "model.pt", depth, official, prefix)
    images = torch.from_numpy(frames[:2])
    normalise = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    expected = network(normalise(images.permute(0, 3, 1, 2) / 255))
    features = load_backbone(str(tmp_path / "model.pt"), "pooled", (112, 112))(images)[0]
    torch.testing.assert_close(features[:, 0, 0], expected, atol=1e-3, rtol=1e-3)


def test_auto_takes_r3m_from_its_usual_folder(no_r3m, tmp_path, caplog):
    write_r3m(tmp_path / ".r3m/r3m_18/model.pt", 18, official=True)
    assert load_backbone("auto", "map", (112, 112)).name == "r3m-18"
    assert not caplog.records


def test_only_auto_falls_back_and_it_warns_once(no_r3m, caplog):
    assert load_backbone("auto", "map", (112, 112)).name == ENCODER
    assert caplog.text.count("in place of R3M") == 1
    with pytest.raises(UserError, match="Cannot download r3m-18"):
        load_backbone("r3m-18", "map", (112, 112))


def test_incomplete_weights_and_unknown_names_are_refused(tmp_path):
    torch.save({"module.convnet.conv1.weight": torch.ones(64, 3, 7, 7)}, tmp_path / "part.pt")
    with pytest.raises(UserError, match="not an R3M checkpoint"):
        load_backbone(str(tmp_path / "part.pt"), "map", (112, 112))
    with pytest.raises(UserError, match="Did you mean r3m-18"):
        load_backbone("r3m18", "map", (112, 112))


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_low_precision_keeps_the_features(frames, precision):
    backbone = load_backbone(ENCODER, "map", (112, 112))
    cheap = FrozenEncoder(backbone, precision, frames[:8], CPU, 2)(frames[::8])
    exact = backbone(torch.from_numpy(frames[::8]))[0].flatten(1)
    assert exact.shape[1] == 14 * 14 * 128
    assert not np.array_equal(cheap, exact)
    assert torch.cosine_similarity(torch.from_numpy(cheap), exact).min() >= 0.99


def test_a_precision_that_spoils_the_features_is_not_used(frames, monkeypatch):
    monkeypatch.setattr("subgoal_sac.perception.encoders.selection.MIN_COSINE", 0.99999)
    backbone = load_backbone(ENCODER, "map", (112, 112))
    assert choose_encoder(backbone, "auto", frames[:4], None, ONE_CORE).precision == "float32"
    with pytest.raises(UserError, match="cosine"):
        choose_encoder(backbone, "int8", frames[:4], None, ONE_CORE)


def test_a_precision_is_judged_by_pose_error_where_a_cosine_would_pass_it(probe, monkeypatch):
    backbone = load_backbone(ENCODER, "map", (112, 112))
    usual = [m.mean(0, keepdim=True).numpy() for m in backbone(torch.from_numpy(probe.frames))]
    monkeypatch.setattr("subgoal_sac.perception.encoders.int8.quantise", lambda *_: b"")
    monkeypatch.setattr("subgoal_sac.perception.encoders.int8.runner", lambda _: lambda _: usual)
    still = probe.frames[[20] * 4]
    monkeypatch.setattr("subgoal_sac.perception.encoders.selection.MIN_COSINE", 0.9)
    assert choose_encoder(backbone, "auto", still, None, ONE_CORE).precision == "int8"
    assert choose_encoder(backbone, "auto", still, probe, ONE_CORE).precision == "float32"


def test_a_stage_that_has_lost_the_pose_is_passed_over(probe, caplog):
    backbone = load_backbone(ENCODER, "map", (112, 112))
    backbone.network.layer2.register_forward_hook(lambda _, __, output: 0 * output)
    with caplog.at_level("INFO", "subgoal_sac"):
        assert (
            choose_encoder(backbone, "float32", probe.frames, probe, ONE_CORE).dim == 28 * 28 * 64
        )
    assert "stage -4, held-out pose error 0." in caplog.text


def test_dinov2_gives_the_librarys_own_tokens(frames):
    backbone = load_backbone("facebook/dinov2-small", "map", (112, 112))
    images, model = torch.from_numpy(frames[:1]), backbone.network.model
    normalise = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    states = model(normalise(images.permute(0, 3, 1, 2) / 255), output_hidden_states=True)
    expected = model.layernorm(states.hidden_states[7][:, 1:]).flatten(1)
    torch.testing.assert_close(backbone(images)[0].flatten(1), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", [ENCODER, "timm/resnet50.a1_in1k", "facebook/dinov2-small"])
def test_the_fine_map_tells_where_a_small_thing_is(name):
    backbone, places = load_backbone(name, "map", (112, 112)), [(30, 80), (34, 80), (71, 19)]
    backbone.check_has_map()
    frames = np.full((4, 112, 112, 3), 120, np.uint8)
    for frame, (row, column) in zip(frames[1:], places, strict=True):
        frame[row - 2 : row + 2, column - 2 : column + 2] = 250, 20, 20
    empty, *maps = FrozenEncoder(backbone, "float32", frames, CPU, 1).fine_maps(frames)
    assert empty.shape == (56, 56, 64)
    for fine, place in zip(maps, places, strict=True):
        change = np.square(fine - empty).sum(2).ravel()
        cell = np.average(np.divmod(np.arange(56 * 56), 56), axis=1, weights=change)
        np.testing.assert_allclose(2 * cell + 1, place, atol=1.5)


def test_the_projection_is_half_whitened():
    raw = np.random.default_rng(0).normal(5, [9, 1, 0.01, 0.01], (2000, 4))
    projected = principal_components(raw, 2)(raw).astype(float)
    assert projected.var(axis=0) == pytest.approx([1.8, 0.2], rel=0.1)
    assert principal_components(raw[:3], 6)(raw).shape == (2000, 6)


def test_a_large_basis_gives_the_same_features_in_int8():
    rng = np.random.default_rng(0)
    raw, basis = (rng.standard_normal((rows, 8192), np.float32) for rows in (3, 130))
    project = Projection(np.ones(8192, np.float32), basis / 128).quantised()
    assert project.basis.dtype == np.int8
    np.testing.assert_allclose(project(raw), (raw - 1) @ basis.T / 128, atol=0.05)
    np.testing.assert_array_equal(project(raw[1:2]), project(raw)[1:2])
