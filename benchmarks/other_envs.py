"""Learns other people's Gymnasium envs from 20 videos of a scripted expert.

pip install panda-gym gymnasium-robotics gym-hil
MUJOCO_GL=egl python benchmarks/other_envs.py [--tasks=HilPick,FetchPush] [--seed=0]

Physics, starts, time limits and success tests are the stock ones. The cameras stand nearer, and
the goals are drawn so that they can be told from the objects.
"""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from closed_loop import ENCODER, measure_tasks, row_of

from subgoal_sac import api
from subgoal_sac.config.loading import load_config
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.video import write_video
from subgoal_sac.envs.rendering import Cameras, HandCamera

Env = gymnasium.Env[Any, Any]
Stops = list[tuple[Array, float]]  # the hand's places, and the gripper's action on the way to each

SIZE, VIDEOS = 128, 20
UP = np.array([0, 0, 1.0])


class Task(NamedTuple):
    make: Callable[[], Env]
    proprio: str
    expert: Callable[[Any], Iterator[Array]]  # from a list whose last item is the observation


def panda_push() -> Env:
    view: Any = {"render_distance": 0.55, "render_yaw": 90, "render_pitch": -35}
    env = gymnasium.make("panda_gym:PandaPush-v3", render_width=SIZE, render_height=SIZE, **view)
    sim = env.get_wrapper_attr("sim")
    sim.physics_client.changeVisualShape(sim._bodies_idx["target"], -1, rgbaColor=[1, 0, 0, 1])
    return env


def fetch(name: str) -> Env:
    view = {
        "distance": 0.9,
        "azimuth": 180,
        "elevation": -35,
        "lookat": np.array([1.33, 0.75, 0.58]),
    }
    options: Any = {"width": SIZE, "height": SIZE, "default_camera_config": view}
    env = gymnasium.make(f"gymnasium_robotics:{name}-v4", render_mode="rgb_array", **options)
    env.get_wrapper_attr("model").vis.quality.shadowsize = 0
    return env


class HilPick(gymnasium.Wrapper[Any, Any, Any, Any]):
    """With its `succeed` under the usual key, and its front camera through our renderer.

    Its own takes half a second for a frame without a GPU.
    """

    def __init__(self) -> None:
        options: Any = {"random_block_position": True, "reset_delay_seconds": 0}
        super().__init__(gymnasium.make("gym_hil:gym_hil/PandaPickCube-v0", **options))
        settings = load_config(None, {"render.image_size": SIZE}).env_settings("Lift")
        model = self.get_wrapper_attr("model")
        self._cameras = Cameras(model, settings, HandCamera("", (0, 0, 1), (0, 0, 0)))

    def step(self, action: Any) -> Any:
        *result, info = self.env.step(action)
        return *result, {"is_success": info["succeed"]}

    def render(self) -> Any:
        return self._cameras.render(self.get_wrapper_attr("data"), "front")


def through(stops: Stops, hand: Callable[[], Array], gain: float) -> Iterator[Array]:
    """Goes from one place to the next. A place that is repeated gives the gripper time."""
    for place, grip in stops:
        for step in range(25):
            gap = place - hand()
            if step > 1 and np.linalg.norm(gap) < 0.015:
                break
            yield np.r_[gain * gap / max(gain * np.abs(gap).max(), 1), grip]


def pushing(seen: list[Any], size: int) -> Iterator[Array]:
    """Goes over the object, comes down behind it, and keeps behind it on the way to the goal."""
    while True:
        thing, goal = seen[-1]["achieved_goal"], seen[-1]["desired_goal"]
        ahead, gap = (goal - thing) * [1, 1, 0], thing - seen[-1]["observation"][:3]
        ahead /= np.linalg.norm(ahead)
        aside, behind = gap - (gap @ ahead) * ahead, gap - 0.06 * ahead
        far = np.linalg.norm(behind[:2])
        if gap @ ahead > 0.01 and np.linalg.norm(aside) < 0.025:
            move = 0.4 * ahead + 10 * aside
        else:
            move = 15 * (behind + UP * np.clip(4 * (far - 0.012), 0, 0.07))
            move *= UP if far > 0.03 and gap[2] > -0.04 else 1
        yield np.r_[move / max(np.abs(move).max(), 1), 0][:size]


def fetch_picking(seen: list[Any]) -> Iterator[Array]:
    thing, goal = seen[0]["achieved_goal"], seen[0]["desired_goal"]
    stops = [(thing + 0.06 * UP, 1.0), (thing, 1), (thing, -1), (thing, -1), (goal, -1)]
    return through(stops, lambda: seen[-1]["observation"][:3], 15)


def hil_picking(seen: list[Any]) -> Iterator[Array]:
    thing = seen[0]["environment_state"]
    stops = [(thing + 0.08 * UP, 0.0), (thing, 0), *[(thing, 2)] * 3, (thing + 0.2 * UP, 2)]
    return through(stops, lambda: seen[-1]["agent_pos"][-3:], 12)


TASKS = {
    "HilPick": Task(HilPick, "agent_pos[14:18]", hil_picking),
    "PandaPush": Task(panda_push, "observation[0:3]", lambda seen: pushing(seen, 3)),
    "FetchPush": Task(
        lambda: fetch("FetchPush"), "observation[0:3]", lambda seen: pushing(seen, 4)
    ),
    "FetchPickAndPlace": Task(
        lambda: fetch("FetchPickAndPlace"), "observation[0:3],observation[9:11]", fetch_picking
    ),
}


def film(task: Task, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with task.make() as env:
        for seed in count():
            if (kept := len(list(folder.iterdir()))) == VIDEOS:
                return
            np.random.seed(seed)  # gym-hil draws its starts from there.
            seen, frames = [env.reset(seed=seed)[0]], [env.render()]
            for action in task.expert(seen):
                observation, _, ended, timed_out, info = env.step(action.astype(np.float32))
                seen.append(observation)
                frames.append(env.render())
                if ended or timed_out or info["is_success"]:
                    break
            if info["is_success"] and len(frames) > 2:  # Some starts are solved as they stand.
                write_video(folder / f"{kept}.mp4", np.array(frames), 20)


def measure(name: str, seed: int, steps: int) -> dict[str, Any]:
    task, videos = TASKS[name], Path("datasets", name)
    film(task, videos)
    config = ENCODER | {"env.proprio": task.proprio, "num_train_steps": steps, "cores": 1}
    config["stop_when_solved"] = 0.95
    run = api.train(
        task.make, demos=videos, config=config, seed=seed, experiment_name=f"other_envs/{name}"
    )
    return row_of(run.folder)


if __name__ == "__main__":
    measure_tasks("other_envs", list(TASKS), 50_000, measure)
