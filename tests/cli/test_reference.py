"""docs/reference.md names every command, flag and public Python name, as they are."""

import inspect
import re

from common import ROOT

from subgoal_sac import api
from subgoal_sac.cli.main import COMMANDS

COMMANDS_PART, PYTHON_PART = (ROOT / "docs/reference.md").read_text().split("## Python")


def test_each_command_has_the_flags_that_are_listed(cli):
    listed = dict(re.findall(r"^\| \[`(\w+)`.*\| `(--.*)` \|$", COMMANDS_PART, re.M))
    offered = {name: re.findall(r"^  (--\w+)", cli(name, "--help").out, re.M) for name in COMMANDS}
    assert {name: flags.split() for name, flags in listed.items()} == offered


def test_each_public_name_is_listed_with_its_signature():
    cells = " ".join(re.findall(r"^\| (`.*?) \|", PYTHON_PART, re.M))
    listed = dict(re.findall(r"`(\w+)(\(.*?\))?`", cells))
    assert sorted(listed) == sorted(api.__all__)
    for name in filter(listed.get, listed):
        parameters = inspect.signature(getattr(api, name)).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        assert listed[name] == str(bare)
