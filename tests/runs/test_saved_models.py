import json
import shutil
from pathlib import Path

import pytest
from common import ROOT

from subgoal_sac import api

pytestmark = pytest.mark.slow


def test_an_older_policy_never_stands_in_for_a_damaged_one(cli):
    folder = shutil.copytree(ROOT / "tests/formats/v5/run", Path("run")) / "checkpoints"
    (older,) = folder.iterdir()
    shutil.copy(older, folder / "best.pt")
    (newest := folder / "step_00000009000.pt").write_bytes(older.read_bytes()[:1000])
    refused = cli("export", "--run=run", "--out=robot")
    assert (refused.code, Path("robot").exists()) == (1, False)
    assert all(name in refused.err for name in (newest.name, older.name, "--best"))
    with pytest.raises(api.UserError, match="is damaged"):
        api.load_policy("run")
    newest.unlink()
    assert json.loads(cli("export", "--run=run", "--out=robot", "--json").out)["sim_steps"] == 400
