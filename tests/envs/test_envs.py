import os
import pickle
import signal
import time
from contextlib import closing
from dataclasses import replace
from itertools import count
from types import SimpleNamespace
from unittest import mock

import cv2
import metaworld
import mujoco
import numpy as np
import pytest
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

from subgoal_sac.config import Config
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EpisodeOptions
from subgoal_sac.core.tasks import METAWORLD_TASKS, canonical_name
from subgoal_sac.envs import backend
from subgoal_sac.envs.adapters.metaworld import HAND, MetaWorld, stock_env
from subgoal_sac.envs.episodes import Env
from subgoal_sac.envs.meshes import lighten
from subgoal_sac.envs.pool import EnvPool, WorkerError
from subgoal_sac.envs.rendering import Cameras

pytestmark = pytest.mark.slow

DOOR = Config().env_settings("door-open")
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (60, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def door():
    with closing(MetaWorld(DOOR)) as simulator:
        yield simulator


def test_the_names_are_metaworlds():
    assert sorted(f"{task}-v3" for task in METAWORLD_TASKS) == sorted(ALL_V3_ENVIRONMENTS)
    assert canonical_name("door-open-v2") == canonical_name("door-open-v3") == "door-open"


def benchmark_env(task, vector):
    """The env of Meta-World's own MT1, set to a task with this random vector."""
    with mock.patch("metaworld._N_GOALS", 1):
        benchmark = metaworld.MT1(f"{task}-v3", seed=0)
    env, (drawn,) = benchmark.train_classes[f"{task}-v3"](), benchmark.train_tasks
    data = pickle.dumps(pickle.loads(drawn.data) | {"rand_vec": vector})
    env.set_task(drawn._replace(data=data))
    env.reset()
    return env


@pytest.mark.parametrize(
    "task", ["door-open", "basketball", "stick-push", "box-close", "door-unlock", "handle-pull"]
)
def test_physics_is_bit_identical_to_the_benchmarks_whatever_came_before(task):
    with closing(MetaWorld(replace(DOOR, name=task))) as ours:
        ours.reset(3)
        for action in ACTIONS:
            ours.step(action)
        ours.reset(7)
        stock = benchmark_env(task, ours.env._last_rand_vec)
        np.testing.assert_array_equal(ours.env._target_pos, stock._target_pos)
        for _ in range(80):
            action = ours.expert_action()
            success, _ = ours.step(action)
            ours.render("corner4")
            assert success == stock.step(action)[-1]["success"]
        assert ours.env.data.qpos.tobytes() == stock.data.qpos.tobytes()
        assert ours.env.data.qvel.tobytes() == stock.data.qvel.tobytes()


def test_stock_quality_is_the_stock_picture_upright():
    stock = stock_env(
        "door-open", render_mode="rgb_array", camera_name="corner4", width=112, height=112
    )
    stock.seed(1)
    stock.reset()
    expected = stock.render()[::-1, ::-1]
    stock.close()
    with closing(MetaWorld(replace(DOOR, quality="stock"))) as ours:
        ours.reset(1)
        frame = ours.render("corner4")
    np.testing.assert_array_equal(frame, expected)
    red = (frame[..., 0] > 100) & (frame[..., 1] < 50)
    assert red[:30].sum() > 100 and not red[-30:, 40:].any(), "the red arm is above the table"


def test_light_meshes_leave_no_holes_in_the_robot(monkeypatch):
    def robot():
        with closing(MetaWorld(replace(DOOR, quality="fast"))) as simulator:  # no blended edges
            simulator.reset(1)
            frame = simulator.render("corner4").astype(int)
        return (frame[..., 0] > 2 * frame[..., 1] + 10).astype(np.uint8)

    light = robot()
    monkeypatch.setattr("subgoal_sac.envs.meshes.INTACT_FACES", 10**9)
    inside = cv2.erode(robot(), np.ones((3, 3))) > 0
    assert inside.sum() > 500
    assert light[inside].mean() > 0.99


def test_only_a_texture_far_finer_than_the_picture_is_shrunk():
    checker = '<texture name="t{0}" type="2d" builtin="checker" width="{0}" height="{0}"/>'
    assets = checker.format(2048) + checker.format(256)
    model = mujoco.MjModel.from_xml_string(f"<mujoco><asset>{assets}</asset></mujoco>")
    light = lighten(model, 32)
    assert light.tex_width.tolist() == light.tex_height.tolist() == [512, 256]
    whole = model.tex_data[: 3 * 2048**2].reshape(2048, 2048, 3)
    np.testing.assert_array_equal(light.tex_data[: 3 * 512**2], whole[::4, ::4].ravel())


def test_only_large_meshes_are_lightened():
    model = stock_env("door-open").model
    light, handle = lighten(model, 112), model.mesh("door_handle").id
    assert light.mesh_facenum.sum() < model.mesh_facenum.sum() / 4
    assert light.mesh_facenum[handle] == model.mesh_facenum[handle]
    shell = np.random.default_rng(0).normal(size=(900, 3))
    shell *= 0.02 / np.linalg.norm(shell, axis=1, keepdims=True)
    small = mujoco.MjModel.from_xml_string(
        f'<mujoco><asset><mesh name="m" vertex="{" ".join(map(str, shell.flat))}"/></asset>'
        '<worldbody><geom type="mesh" mesh="m"/></worldbody></mujoco>'
    )
    assert lighten(small, 112).mesh_facenum[0] == small.mesh_facenum[0] > 1000


def test_a_chunk_stops_at_the_time_limit(door, monkeypatch):
    monkeypatch.setattr(door, "settings", replace(DOOR, episode_length=6))
    env = Env(door)
    env.reset(1)
    first, last = env.step(ACTIONS[:4]), env.step(ACTIONS[:4])
    assert (first.sim_steps, first.timed_out) == (4, False)
    assert (last.sim_steps, last.timed_out, last.terminated) == (2, True, False)
    assert last.state.shape == (4,)


def test_settling_is_not_episode_time(door):
    door.reset(1)
    with closing(MetaWorld(replace(DOOR, settle_steps=10, episode_length=5))) as settled:
        env = Env(settled)
        env.reset(1)
        assert settled.env.data.time > door.env.data.time
        assert env.step(ACTIONS).sim_steps == 5


@pytest.mark.parametrize(
    ("number", "message"),
    [(signal.SIGKILL, "died with exit code -9"), (signal.SIGSTOP, "no answer")],
)
def test_a_dead_or_hung_worker_is_named(number, message):
    with EnvPool(DOOR, size=2, cores=2) as pool:
        list(pool.stream("reset", {0: (1,), 1: (1,)}))
        if number == signal.SIGSTOP:
            pool.timeout = 2
        os.kill(pool.workers[1].process.pid, number)
        with pytest.raises(WorkerError, match=f"worker 1 .*door-open.*{message}"):
            list(pool.stream("reset", {1: (1,)}))


def test_a_suspended_run_does_not_take_its_worker_for_hung(monkeypatch):
    with EnvPool(DOOR, size=1, cores=1) as pool:
        expected, worker, readings = pool.call("reset", 1), pool.workers[0].process, count()
        worker.send_signal(signal.SIGSTOP)

        def clock():
            """An hour passes during the first wait, and the worker wakes after the trainer."""
            if (reading := next(readings)) == 2:
                worker.send_signal(signal.SIGCONT)
            return time.monotonic() + 3600 * bool(reading)

        pool.timeout = 20
        monkeypatch.setattr("multiprocessing.connection.time", SimpleNamespace(monotonic=clock))
        np.testing.assert_array_equal(pool.call("reset", 1).frame, expected.frame)


def test_a_backend_that_cannot_draw_is_explained(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "nonsense")
    with pytest.raises(UserError, match="Unset MUJOCO_GL"):
        backend.working_backend.__wrapped__()


def test_cached_scenery_gives_the_whole_picture(door):
    fast = replace(DOOR, quality="fast")
    for start in (1, 2):  # the door's frame is scenery, and moves between starts
        door.reset(start)
        for action in ACTIONS[:10]:
            door.step(action)
        with closing(Cameras(door.env.model, fast, HAND)) as cameras:
            layered = cameras.render(door.env.data, "corner4")
            assert not any(scenery.has_glass for _, scenery in cameras._sceneries.values())
            cameras._stands_still = lambda _: False
            whole = cameras.render(door.env.data, "corner4")
        assert (layered != whole).any(axis=2).mean() < 0.001


@pytest.mark.parametrize("task", ["stick-push", "window-open"])  # the window has glass
def test_the_smooth_picture_is_near_a_stock_video_of_the_same_scene(task):
    def picture(quality, size):
        with closing(MetaWorld(replace(DOOR, name=task, quality=quality, image_size=size))) as env:
            env.reset(1)
            return cv2.resize(env.render("corner4"), (112, 112), interpolation=cv2.INTER_AREA) * 1.0

    stock = picture("stock", 256)
    smooth, fast = (np.abs(picture(quality, 112) - stock).mean() for quality in ("smooth", "fast"))
    assert smooth < fast / 2


def test_every_task_resets_for_an_evaluation_and_gives_the_stock_reward():
    for task in METAWORLD_TASKS:
        stock = stock_env(task)
        with mock.patch("subgoal_sac.envs.adapters.metaworld.Cameras"):
            env = Env(simulator := MetaWorld(Config(settle_steps=0).env_settings(task)))
        for start in 0, 1:
            env.reset(start, EpisodeOptions(rewards=True), frames=0)
        stock._freeze_rand_vec, stock._last_rand_vec = True, simulator.env._last_rand_vec
        stock.reset()
        (reward,) = env.step(np.zeros((1, 4)), frames=0).rewards
        assert reward == pytest.approx(stock.step(np.zeros(4))[1], rel=0.02, abs=1e-3), task
