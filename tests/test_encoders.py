import huggingface_hub
import numpy as np
import pytest
import torch
import torchvision
from conftest import ENCODER

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.encoders import r3m
from subgoal_sac.encoders.backbones import load_backbone
from subgoal_sac.encoders.frozen import FrozenEncoder
from subgoal_sac.encoders.projection import Projection, principal_components
from subgoal_sac.envs.pool import EnvPool

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def frames():
    with EnvPool(Config().env_settings("door-open"), 1, 1) as pool:
        return pool.demonstrate([1])[0].frames[::2]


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
    features = load_backbone(str(tmp_path / "model.pt"), "pooled", (112, 112))(images)
    torch.testing.assert_close(features, expected, atol=1e-3, rtol=1e-3)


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
    exact = backbone(torch.from_numpy(frames[::8]))
    assert exact.shape[1] == 14 * 14 * 128
    assert not np.array_equal(cheap, exact)
    assert torch.cosine_similarity(torch.from_numpy(cheap), exact).min() >= 0.99


def test_a_precision_that_spoils_the_features_is_not_used(frames, monkeypatch):
    monkeypatch.setattr("subgoal_sac.encoders.frozen.MIN_COSINE", 0.99999)
    backbone = load_backbone(ENCODER, "map", (112, 112))
    assert FrozenEncoder(backbone, "auto", frames[:4], CPU, 1).precision == "float32"
    with pytest.raises(UserError, match="cosine"):
        FrozenEncoder(backbone, "int8", frames[:4], CPU, 1)


def test_the_projection_is_half_whitened():
    raw = np.random.default_rng(0).normal(5, [9, 1, 0.01, 0.01], (2000, 4))
    projected = principal_components(raw, 2)(raw).astype(float)
    assert projected.var(axis=0) == pytest.approx([1.8, 0.2], rel=0.1)
    assert principal_components(raw[:3], 6)(raw).shape == (2000, 6)


def test_a_large_basis_gives_the_same_features_in_int8():
    rng = np.random.default_rng(0)
    raw, basis = (rng.standard_normal((rows, 8192), np.float32) for rows in (3, 130))
    project = Projection(np.ones(8192, np.float32), basis / 128)
    np.testing.assert_allclose(project(raw), (raw - 1) @ project.basis.T, atol=0.05)
    np.testing.assert_array_equal(project(raw[1:2]), project(raw)[1:2])
