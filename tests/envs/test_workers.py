"""What a worker is given: its interpreter, its GPU and its simulator's files."""

import os
import pickle
import pickletools
import shutil
import subprocess
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from multiprocessing import Pipe
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from common import ROOT

from subgoal_sac.config import Config
from subgoal_sac.config.loading import load_config
from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import StepResult
from subgoal_sac.core.seeds import Stream, start
from subgoal_sac.envs import backend, gpu, messages, pool
from subgoal_sac.envs.adapters import libero_assets
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.envs.simulator import build
from subgoal_sac.runs.devices import find_device, find_hardware

pytestmark = pytest.mark.slow

ROBOTWIN_TASK = """
import importlib.util
import numpy as np

class click_bell:
    eval_success = False

    def setup_demo(self, seed, left_embodiment_config, data_type, **_):
        assert not importlib.util.find_spec("torch"), "this is the trainer's venv"
        assert data_type["qpos"]
        self.arm = np.zeros(left_embodiment_config["joints"])
        self.vector = np.zeros(2 * len(self.arm) + 2)

    def take_action(self, action, action_type):
        self.vector = action

    def get_obs(self):
        joints = {"left_arm": self.arm, "right_arm": self.arm, "vector": self.vector}
        cameras = {"head_camera": {"rgb": np.full((24, 32, 3), 7, np.uint8)}}
        return {"joint_action": joints, "observation": cameras}

    def close_env(self):
        pass
"""


def make_venv(folder, *distributions):
    """With links to these of our own packages, and nothing else."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    for distribution in map(metadata.distribution, distributions):
        for top in {path.parts[0] for path in distribution.files} - {".."}:
            with suppress(FileExistsError):
                (site / top).symlink_to(distribution.locate_file(top))
    return str(folder / "bin/python")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    packages = ["numpy", "opencv-python-headless", "pyyaml"]
    with suppress(metadata.PackageNotFoundError):  # robosuite brings it, and it shares `cv2`
        packages.append(metadata.distribution("opencv-python").name)
    return make_venv(tmp_path_factory.mktemp("venv"), *packages)


@pytest.mark.parametrize("configs", ["env_cfg/task_config", "task_config"])
def test_a_stand_in_for_robotwin_runs_in_its_own_venv(python, tmp_path, monkeypatch, configs):
    files = {
        "envs/_base_task.py": "",
        "envs/click_bell.py": ROBOTWIN_TASK,
        "envs/utils/create_actor.py": "class UnStableError(Exception): pass",
        "assets/aloha/config.yml": "joints: 6",
        f"{configs}/demo_clean.yml": "embodiment: [aloha]\ndata_type: {qpos: false}",
        f"{configs}/_embodiment_config.yml": "aloha: {file_path: ./assets/aloha/}",
        f"{configs}/_eval_step_limit.yml": "click_bell: 400",
        "site-packages/torch.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    # As when subgoal-sac is installed: what lies beside it must stay out of the worker's reach.
    installed = shutil.copytree(ROOT / "subgoal_sac", tmp_path / "site-packages/subgoal_sac")
    monkeypatch.setattr(pool, "BOOTSTRAP", installed / "envs/bootstrap.py")
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("ROBOTWIN_ROOT", str(tmp_path))
    settings = Config(env={"python": python}).env_settings("robotwin/click_bell")
    assert settings.episode_length == 400
    with EnvPool(settings, 1, 1) as envs:
        assert (envs.call("reset", 3).frame == 7).all()
        np.testing.assert_allclose(envs.call("step", envs.spec.high[None]).state[5:7], [np.pi, 1])
    misspelt = EnvPool(replace(settings, task_config="demo_claen"), 1, 1)
    with misspelt, pytest.raises(UserError, match="Did you mean demo_clean"):
        misspelt.call("spec")


ROBOTWIN_SCALE = """
from envs.click_bell import click_bell

class place_object_scale(click_bell):
    cached = 0

    def setup_demo(self, seed, eval_mode, **options):
        super().setup_demo(seed, **options)
        self.seed, self.cached = seed, self.cached + 1
        self.vector[:2] = eval_mode, self.cached

    def play_once(self):
        self.arm_tag = self.seed
        self.move(self.grasp_actor())
        raise AssertionError("the expert need not move")

    def take_action(self, action, action_type):
        self.eval_success = self.arm_tag == self.seed

    def close_env(self, clear_cache=False):
        self.cached *= not clear_cache
"""


def test_a_stand_in_for_robotwin_is_driven_as_by_its_own_evaluation(python, tmp_path, monkeypatch):
    files = {
        "envs/_base_task.py": "",
        "envs/click_bell.py": ROBOTWIN_TASK,
        "envs/place_object_scale.py": ROBOTWIN_SCALE,
        "envs/utils/create_actor.py": "class UnStableError(Exception): pass",
        "assets/aloha/config.yml": "joints: 6",
        "task_config/demo_clean.yml": "embodiment: [aloha]\nclear_cache_freq: 3",
        "task_config/_embodiment_config.yml": "aloha: {file_path: ./assets/aloha/}",
        "task_config/_eval_step_limit.yml": "{}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("ROBOTWIN_ROOT", str(tmp_path))
    settings = Config(env={"python": python}).env_settings("robotwin/place_object_scale")
    streams = Stream.TRAINING_START, Stream.VALIDATION_START, Stream.EVALUATION_START
    with EnvPool(settings, 1, 1) as envs:
        held_out, cached = np.transpose(
            [envs.call("reset", start(s, 0)).state[:2] for s in streams]
        )
        assert envs.call("step", envs.spec.high[None]).successes == [True]
    assert held_out.tolist() == [0, 0, 1] and cached.max() <= 3


@pytest.mark.parametrize("version", ["2.3.2", "3.10.0"])
def test_a_mujoco_on_which_mimicgen_crashes_is_refused(version, monkeypatch):
    monkeypatch.setattr("mujoco.__version__", version)
    with pytest.raises(UserError, match=f"MuJoCo {version}.*pip install mujoco=="):
        build(Config().env_settings("Coffee_D0"))


def test_an_interpreter_that_cannot_serve_is_explained(python, tmp_path):
    for interpreter, task, message in [
        (tmp_path / "absent", "reach", "Cannot run env.python=.*No such file"),
        (tmp_path, "reach", "Cannot run env.python=.*Give an interpreter"),
        (shutil.which("true"), "reach", "it is not Python"),
        (make_venv(tmp_path / "bare"), "Lift", "install numpy opencv-python-headless robosuite"),
        (python, "libero_goal/3", "pip install hf-libero"),
        (python, "reach", "cannot run in .*No module named 'mujoco'"),
    ]:
        settings = Config(env={"python": str(interpreter)}).env_settings(tasks.canonical_name(task))
        with pytest.raises(UserError, match=message), EnvPool(settings, 1, 1) as envs:
            envs.call("spec")


def test_messages_name_nothing_that_another_numpy_lacks():
    frame = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)[:, ::-1]
    ours, theirs = Pipe()
    messages.send(ours, StepResult([frame], [np.zeros(0, np.float32)], [np.True_], [np.float64(3)]))
    data = theirs.recv_bytes()
    names = {argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str)}
    assert {name for name in names if name.startswith("numpy")} == {"numpy"}
    step = pickle.loads(data)
    np.testing.assert_array_equal(step.frame, frame, strict=True)
    assert step.frame.flags.writeable and step.state.dtype == np.float32
    assert step.successes[0] is np.True_ and step.rewards == [3]


# EGL lists a software renderer, and then the GPUs 2, 0 and 1.
EGL_DRIVER = r"""
#include <stdlib.h>
#include <string.h>
static long gpus[] = {-1, 2, 0, 1};
static unsigned list(int most, void **devices, int *count) {
    for (*count = 0; *count < 4; ++*count) devices[*count] = gpus + *count;
    return 1;
}
static unsigned query(long *gpu, int name, long *ordinal) {
    char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!visible) visible = "0,1,2";
    char *place = strchr(visible, '0' + *gpu);
    if (name != 0x323A || !place) return 0;
    *ordinal = (place - visible) / 2;
    return 1;
}
void *eglGetProcAddress(char *name) { return strstr(name, "Attrib") ? (void *)query : list; }
"""


@pytest.fixture
def three_gpus(tmp_path, monkeypatch):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the stand-in for the driver needs Linux and a C compiler")
    compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libEGL.so.1"]
    subprocess.run(compiler, input=EGL_DRIVER, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(gpu, "_index", None)
    monkeypatch.setattr(gpu, "_egl_device", gpu._egl_device.__wrapped__)


@pytest.mark.parametrize(
    ("visible", "device", "chosen", "expected"),
    [
        (None, "cuda", None, ("2", None)),
        (None, "cuda:1", None, ("3", "1")),
        ("2", "auto", None, ("1", "2")),
        ("1,0", "cuda:1", None, ("2", "0")),
        ("1", "cuda", "2", ("2", "1")),
        ("", "cpu", None, (None, "")),
    ],
)
def test_workers_render_on_the_runs_gpu(three_gpus, monkeypatch, visible, device, chosen, expected):
    for name, value in {gpu.VISIBLE: visible, gpu.EGL_DEVICE: chosen}.items():
        monkeypatch.delenv(name, raising=False)
        if value is not None:
            monkeypatch.setenv(name, value)
    find_hardware(device, Config())
    variables = backend.environment("egl")
    seen_by_cuda = variables.get(gpu.VISIBLE) and variables[gpu.VISIBLE].partition(",-1")[0]
    assert (variables.get(gpu.EGL_DEVICE), seen_by_cuda) == expected


@pytest.mark.parametrize(
    ("gpus", "built", "chosen"),
    [
        ([(6, 1)], ["sm_75", "sm_80", "compute_80"], "cpu"),
        ([(6, 1), (8, 9)], ["sm_75", "sm_86"], "cuda:1"),
        ([(12, 0)], ["sm_80", "sm_90"], "cpu"),
        ([(12, 0)], ["sm_90", "compute_90"], "cuda"),
        ([(9, 4)], ["gfx942"], "cuda"),
    ],
)
def test_a_gpu_that_torch_has_no_kernels_for_is_not_taken(monkeypatch, gpus, built, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    monkeypatch.setattr(torch.cuda, "get_device_capability", gpus.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    assert str(find_device("auto")) == chosen
    if chosen != "cuda":
        with pytest.raises(UserError, match="none for this GPU's sm_"):
            find_device("cuda")


@pytest.mark.parametrize(
    ("preset", "chosen"), [("rl", "cpu"), ("reference", "cuda"), ("planner_gpu", "cuda")]
)
def test_auto_takes_a_gpu_only_for_large_models(monkeypatch, preset, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_90"])
    config = load_config(str(ROOT / f"configs/{preset}.py"), {})
    assert str(find_hardware("auto", config).device) == chosen
    assert find_hardware("cuda", config).device.type == "cuda"


@pytest.mark.skipif(os.environ["MUJOCO_GL"] != "egl", reason="needs EGL")
def test_robosuite_loads_though_egl_and_cuda_number_the_gpu_differently(monkeypatch):
    monkeypatch.setenv(gpu.VISIBLE, "7")
    monkeypatch.setenv(gpu.EGL_DEVICE, "0")
    subprocess.run(
        [sys.executable, "-c", "import robosuite"], env=backend.environment("egl"), check=True
    )


class Hub:
    """As huggingface_hub does, it returns a partial folder when the connection is lost."""

    files = ("scenes/table.xml", "textures/wood.png")

    def __init__(self):
        self.connected, self.downloads = False, 0

    def snapshot_download(self, _, repo_type, local_dir):
        self.downloads += 1
        time.sleep(0.1)  # leaves time for a rival to come in
        for name in self.files[: 1 + self.connected]:
            (local_dir / name).parent.mkdir(exist_ok=True)
            (local_dir / name).touch()


def test_liberos_meshes_are_downloaded_once_and_repaired(tmp_path, monkeypatch):
    hub = Hub()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", hub.snapshot_download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: hub.files)
    monkeypatch.setattr(libero_assets, "CACHE", str(cache := tmp_path / "cache"))
    monkeypatch.delenv(libero_assets.VARIABLE, raising=False)
    python = make_venv(tmp_path / "venv")
    (site,) = Path(python).parents[1].glob("lib/*/site-packages")
    for module in ("numpy", "cv2", "libero"):
        (site / module).mkdir()
    settings = Config(env={"python": python}).env_settings("libero_goal/3")
    with pytest.raises(UserError, match=r"wood\.png did not arrive"):
        EnvPool(settings, 2, 2)
    hub.connected = True
    with ThreadPoolExecutor(3) as trainers:
        given = [v[libero_assets.VARIABLE] for v in trainers.map(pool._variables, [settings] * 3)]
    assert (given, hub.downloads) == ([str(cache)] * 3, 2)
    assert (cache / "textures/wood.png").exists()
    monkeypatch.setenv(libero_assets.VARIABLE, str(tmp_path))
    with pytest.raises(UserError, match="meshes are not in"):
        EnvPool(settings, 2, 2)
