import gc
import os
import signal
from dataclasses import dataclass
from pathlib import Path

# Tests share the cores, and a thread that spins for its turn would starve the one that it awaits.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import hypothesis
import pytest

from subgoal_sac.cli.main import main
from subgoal_sac.core import stopping
from subgoal_sac.envs.backend import working_backend

ROOT = Path(__file__).parents[1]
os.environ["PYTHONPATH"] = (
    f"{ROOT}:{ROOT / 'tests/support'}:{ROOT / 'examples/extending'}"  # for workers and commands
)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """The quick tests need not wait for the imports of a file that has none of them."""
    quick = config.option.markexpr == "not slow" and collection_path.suffix == ".py"
    return (quick and "\npytestmark = pytest.mark.slow\n" in collection_path.read_text()) or None


def pytest_collectstart():
    """Not at import, since a process that only hands out tests would wait for these too."""
    gc.disable()  # It would go through all that is imported, again and again.
    import submitit  # noqa: F401  (its import closes log handlers, and with them a captured stderr)
    import timm  # noqa: F401  (it loads triton, whose LLVM crashes if Mesa's is loaded first)
    import torch

    torch.set_num_threads(1)
    os.environ["MUJOCO_GL"] = working_backend()  # before any test imports mujoco


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


@pytest.fixture(autouse=True)
def _signals_are_restored():
    handlers = {number: signal.getsignal(number) for number in stopping.SIGNALS}
    yield
    stopping.received.clear()
    for number, handler in handlers.items():
        signal.signal(number, handler)


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder. Any traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        stopping.received.clear()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        code = ending.value.code
        return Result(1, out, err + code) if isinstance(code, str) else Result(code, out, err)

    return run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Flags for a run of seconds on real Meta-World. It switches at step 680 of 1,200."""
    from common import ENCODER

    cache = tmp_path_factory.mktemp("cache")
    return [
        f"--config={ROOT / 'configs/debug.py'}",
        "--num_envs=2",
        "--device=cpu",
        f"--config.encoder.name={ENCODER}",
        "--config.save_dir=runs",
        "--config.num_train_steps=1200",
        "--config.num_seed_steps=200",
        "--config.eval_frequency=601",
        "--config.planner.refit_frequency=1100",
        f"--config.demos.cache_dir={cache / 'demos'}",
        f"--config.planner.cache_dir={cache / 'planners'}",
    ]
