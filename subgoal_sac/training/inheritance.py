"""What a run takes over from the one in `--init_from`."""

from pathlib import Path
from typing import Any, NamedTuple

from subgoal_sac.config import Job, flatten
from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.encoders.backbones import Backbone
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.robots.dynamics import InverseDynamics
from subgoal_sac.robots.pose import PoseMap
from subgoal_sac.runs.saved_policy import read_state
from subgoal_sac.training.practice import Practice
from subgoal_sac.training.warm_up import Robot
from subgoal_sac.utils.tensor_files import as_arrays

SAME = (
    "env.robot",
    "env.proprio",
    "render.camera",
    "render.image_size",
    "render.quality",
    "render.fit",
    "encoder.features",
    "action_repeat",
    "action_execute_dim",
)


class Source(NamedTuple):
    robot: Robot
    encoder: dict[str, Any]  # a `FeatureEncoder.state`


def read_source(job: Job, pool: EnvPool, backbone: Backbone) -> Source:
    folder = Path(job.init_from)
    state = read_state(folder, best=False)
    source, encoder = state["job"], state["policy"]["encoder"]
    theirs, ours = (_setting(each) for each in (source, job))
    theirs |= {
        "the encoder": encoder["encoder"],
        "the number of readings": len(state["policy"]["pose_map"]["angles"]),
    }
    ours |= {
        "the encoder": backbone.name,
        "the number of readings": len(pool.call("reset", 0).state),
    }
    theirs["the number of actions"] = state["policy"]["tasks"][0]["bounds"].shape[1]
    ours["the number of actions"] = len(pool.spec.low)
    if differences := [
        f"{k} is {theirs[k]} there, and {v} here" for k, v in ours.items() if v != theirs[k]
    ]:
        raise UserError(f"Cannot begin from {folder}: {'; '.join(differences)}.")
    practice = state["practice"] and Practice.from_state(state["practice"])
    if not (practice and practice.silhouettes and job.config.labels_demos):
        raise UserError(
            f"Cannot begin from {folder}: both runs must label their videos by practice, as this "
            "version does with base_policy=follow."
        )
    policy = as_arrays(state["policy"])
    pose_map, dynamics = PoseMap(**policy["pose_map"]), InverseDynamics(**policy["dynamics"])
    fingers = policy["readers"][0]["fingers"]
    return Source(Robot(pose_map, dynamics, practice.silhouettes, fingers), encoder)


def _setting(job: Job) -> dict[str, object]:
    values = flatten(job.config.model_dump())
    simulator = tasks.family(job.tasks[0]).adapter.partition(":")[2]
    return {"the simulator": simulator} | {key: values[key] for key in SAME}
