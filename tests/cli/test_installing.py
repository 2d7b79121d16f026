import subprocess
import sys
import tomllib

import pytest
from common import ENCODER, ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from subgoal_sac.cli.main import COMMANDS
from subgoal_sac.core import extras

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
# Versions that LeRobot 0.7.1 takes, of the packages that it holds below their newest.
LEROBOT = {
    "av": "15.1",
    "diffusers": "0.39",
    "opencv-python-headless": "4.14",
    "transformers": "5.22",
}


def requirements(*extra_names):
    texts = [*PROJECT["dependencies"], *(text for name in extra_names for text in EXTRAS[name])]
    return [r for r in map(Requirement, texts) if r.name != PROJECT["name"]]


def test_the_bounds_admit_lerobots_versions():
    shared = [r for r in requirements(*EXTRAS) if r.name in LEROBOT]
    assert [r.name for r in shared if LEROBOT[r.name] in r.specifier] == list(LEROBOT)


def test_the_constraints_pin_each_requirement_within_its_bounds():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    versions = {
        pin.name: next(iter(pin.specifier)).version
        for pin in pins
        if not pin.marker or pin.marker.evaluate()
    }
    for requirement in requirements(*EXTRAS.keys() - {"libero"}):
        if not requirement.marker or requirement.marker.evaluate():
            assert versions[canonicalize_name(requirement.name)] in requirement.specifier


@pytest.mark.parametrize(("python", "allowed"), [("3.11.0", "==3.3.0"), ("3.14.0", ">=3.8,<3.10")])
def test_each_python_gets_a_mujoco_that_has_a_wheel_for_it(python, allowed):
    """Meta-World asks for 3.3.0 before Python 3.14, whose first wheel is that of 3.8."""
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if line.startswith("mujoco==")]
    (pin,) = [p for p in pins if not p.marker or p.marker.evaluate({"python_full_version": python})]
    assert next(iter(pin.specifier)).version in Requirement(f"mujoco{allowed}").specifier


def test_each_optional_module_is_in_the_extra_that_its_message_names():
    for module, extra in extras.EXTRA_OF.items():
        assert any(Requirement(text).name.endswith(module) for text in EXTRAS[extra]), module


# Runs commands in a new process, as if the modules named first were not installed.
WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from subgoal_sac.cli.main import main
for command in sys.argv[2:]:
    try:
        main(command.split())
    except SystemExit as ending:
        print(f"{command}: {ending.code}")
"""


def run_without(modules, *commands):
    arguments = [sys.executable, "-c", WITHOUT, modules, *commands]
    return subprocess.run(arguments, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_help_and_a_mistyped_flag_need_no_torch():
    commands = [f"{name} {flag}" for name in COMMANDS for flag in ("--help", "--mistyped")]
    printed = run_without("torch", "--help", *commands)
    assert printed.count("--help: 0\n") == 1 + len(COMMANDS)
    assert printed.count("Unknown flag --mistyped") == len(COMMANDS)


def test_doctor_leaves_torch_to_another_process():
    printed = run_without("torch", f"doctor --env_name=reach --config.encoder.name={ENCODER}")
    assert "ok      rendering: reach" in printed
    assert "ok      weights" in printed and "ok      device" in printed


@pytest.mark.parametrize(
    ("module", "command"), [("submitit", "sweep --tasks=reach"), ("websockets", "serve --run=.")]
)
def test_a_missing_extra_is_named(module, command):
    assert f"pip install '.[{extras.EXTRA_OF[module]}]'" in run_without(module, command)


def test_windows_is_refused_in_one_line():
    code = "import sys; sys.platform = 'win32'; import subgoal_sac.cli.main"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1) and "WSL" in ended.stderr
