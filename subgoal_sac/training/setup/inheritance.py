"""What a run takes over from the one in `--init_from`."""

from pathlib import Path
from typing import Any, NamedTuple

from subgoal_sac.config import Job, flatten
from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.states import from_state
from subgoal_sac.core.tensor_files import as_arrays
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.perception.encoders.backbones import Backbone
from subgoal_sac.perception.labeller import Labeller
from subgoal_sac.perception.own_frames import OwnFrames
from subgoal_sac.robots.robot import Robot
from subgoal_sac.runs.saved_models import read_state
from subgoal_sac.training.planner_trainer import PlannerTrainer
from subgoal_sac.training.setup.warm_up import Calibration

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


class Inheritance(NamedTuple):
    calibration: Calibration
    encoder: dict[str, Any]  # a `FeatureEncoder.state`
    labeller: Labeller
    frames: OwnFrames  # that it has learned from
    actor: dict[str, Any]  # its weights


def read_source(job: Job, pool: EnvPool, backbone: Backbone) -> Inheritance:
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
    trainer = from_state(PlannerTrainer, as_arrays(state["practice"]))
    if not (trainer and trainer.tasks[0].own.videos and job.config.has_waypoints):
        raise UserError(
            f"Cannot begin from {folder}: both runs must label their videos, as this version "
            "does with base_policy=follow."
        )
    models = as_arrays(state["policy"])
    labeller, own = Labeller.from_state(models["labellers"][0]), [x.own for x in trainer.tasks]
    calibration = Calibration(from_state(Robot, models), labeller.fingers)
    frames = OwnFrames.borrowed_from(own)
    return Inheritance(calibration, encoder, labeller, frames, state["policy"]["actor"])


def _setting(job: Job) -> dict[str, object]:
    values = flatten(job.config.model_dump())
    simulator = tasks.family(job.tasks[0]).adapter.partition(":")[2]
    return {"the simulator": simulator} | {key: values[key] for key in SAME}
