"""The commands of the manual's walk-throughs run as they are written, and print what they say."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from common import ROOT


def without_figures(text):
    return re.sub(r"\d+", "N", text)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tutorial", "own_policy"])
def test_the_page(tmp_path, name):
    page = (ROOT / f"docs/{name}.md").read_text()
    commands, shown = (re.findall(f"```{kind}\n(.*?)```", page, re.S) for kind in ("bash", "text"))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-ec", "".join(commands)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, result.stdout
    expected = without_figures("".join(shown)).splitlines()
    assert expected and not set(expected) - set(without_figures(result.stdout).splitlines())
