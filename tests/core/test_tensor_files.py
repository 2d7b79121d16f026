"""Files survive faults."""

import resource
from pathlib import Path

import numpy as np
import pytest
import torch

from subgoal_sac.core import tensor_files
from subgoal_sac.core.errors import UserError


def test_a_write_that_runs_out_of_room_keeps_the_old_file(tmp_path):
    path = tmp_path / "state.pt"
    tensor_files.save({"step": 1}, path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(UserError, match="Cannot write"):
            tensor_files.save({"step": 2, "replay": np.zeros(10**6)}, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert tensor_files.load(path) == {"step": 1}
    assert list(tmp_path.iterdir()) == [path]


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"trap": Trap()}, tmp_path / "state.pt")
    with pytest.raises(tensor_files.Damaged):
        tensor_files.load(tmp_path / "state.pt")
    assert not (tmp_path / "ran").exists()


def test_numpys_scalars_come_back_as_plain_values(tmp_path):
    tensor_files.save({"rows": [np.float64(0.5), np.int16(3), np.True_]}, tmp_path / "a.pt")
    assert tensor_files.load(tmp_path / "a.pt") == {"rows": [0.5, 3, True]}
