import numpy as np
import torch

from subgoal_sac.core import tensor_files
from subgoal_sac.runs.packing import packed, unpacked


def stored(state, path):
    tensor_files.save(packed(state), path)
    return tensor_files.as_arrays(unpacked(tensor_files.load(path))), path.stat().st_size


def test_a_fixed_cameras_frames_come_back_exactly_from_a_fraction_of_their_size(tmp_path):
    rng = np.random.default_rng(0)
    frames = np.tile(rng.integers(256, size=(64, 64, 3), dtype=np.uint8), (4, 20, 1, 1, 1))
    frames[..., :8, :8, :] = rng.integers(256, size=(4, 20, 8, 8, 3))
    before = frames.copy()
    found, size = stored({"tasks": [{"frames": frames[:, ::-1]}]}, tmp_path / "state.pt")
    np.testing.assert_array_equal(found["tasks"][0]["frames"], before[:, ::-1])
    np.testing.assert_array_equal(frames, before)
    assert size < frames.nbytes / 10


def test_other_values_come_back_as_they_were_and_a_view_saves_only_itself(tmp_path):
    halves = np.random.default_rng(0).normal(size=(100, 100)).astype(np.float16)
    state = {"halves": halves, "view": torch.arange(10**6)[:3], "none": None}
    found, size = stored(state, tmp_path / "state.pt")
    np.testing.assert_array_equal(found["halves"], halves, strict=True)
    assert (found["view"].tolist(), found["none"]) == ([0, 1, 2], None)
    assert size < 2 * halves.nbytes
