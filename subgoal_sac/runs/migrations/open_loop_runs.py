"""Turns a checkpoint of version 4, whose plans were open-loop paths, into version 5.

Its demos, labels, replay and weights are kept. Keypoints are fitted on its demos' frames.
"""

from typing import Any

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import interpolate
from subgoal_sac.core.hardware import CPU, Hardware
from subgoal_sac.core.states import to_state
from subgoal_sac.core.tasks import Body
from subgoal_sac.core.tensor_files import as_arrays, as_tensors
from subgoal_sac.perception import scene
from subgoal_sac.perception.appearance import appearance_offset
from subgoal_sac.perception.appearance_filter import as_live, fit_appearance
from subgoal_sac.perception.encoders.features import FeatureEncoder
from subgoal_sac.perception.keypoints import keypoint_track
from subgoal_sac.robots.dynamics import InverseDynamics
from subgoal_sac.robots.pose import WRIST, PoseMap
from subgoal_sac.runs.migrations.pose_readers import keyframe_rows
from subgoal_sac.runs.migrations.residual_runs import context_width
from subgoal_sac.video_planner.prior import Prior
from subgoal_sac.video_planner.timeline import steps_beyond, with_hidden_filled

State = dict[str, Any]


def from_version_4(stored: State, config: Config, body: Body) -> State:
    """Episodes that were in progress are dropped, since their plans cannot be tracked."""
    state = as_arrays(stored)
    old, practice = state["policy"], state.get("practice")
    generator, scale = old["generator"] or {}, old["senses"].pop("scale_hand")
    dynamics = practice.pop("dynamics") if practice else old["dynamics"]
    state["policy"] = policy = {
        "encoder": old["senses"],
        "pose_map": _pose_map(
            scale, body is Body.HAND_WITH_WRIST and config.has_waypoints
        )._asdict(),
        "tasks": [
            {"features": task.pop("plans"), "detector": None, "prior": None} | task
            for task in old["tasks"]
        ],
        "dynamics": dynamics,
        "readers": [],
        "actor": old["actor"],
        "clone": old["guide"],
        "embeddings": old["embeddings"],
        "switched": bool(generator),
        "sac_acts": True,
        "adapter": generator.get("adapter"),
    }
    if practice:
        practice["duration"] = config.demo_duration
    if dynamics:
        encoder = FeatureEncoder.from_state(old["senses"], config, Hardware(CPU, 1))
        for index in range(len(old["tasks"])):
            _refit_task(
                state, index, old["paths"][index] if old["paths"] else None, encoder, config
            )
    pose = len(policy["pose_map"]["basis"])
    added = context_width(config, 0) - config.has_waypoints
    at = policy["actor"]["weight0"].shape[1] - old["action_dim"] - (pose + 1)
    policy["actor"]["weight0"] = np.insert(policy["actor"]["weight0"], [at] * added, 0, axis=1)
    if "learner" in state:  # the best policy is kept alone
        _replay(state["learner"]["replay"]["data"], added, config)
        state["running"] = {}
    return as_tensors(state) | {"format_version": 5}


def _pose_map(scale: State, labels_wrist: bool) -> PoseMap:
    """A wrist's turns were sines, of which a rotation vector is the continuation."""
    mean, basis = scale["mean"], scale["basis"]
    pose_map = PoseMap.unscaled(len(mean))._replace(mean=mean, basis=basis)
    if not labels_wrist:
        return pose_map
    gains = np.linalg.norm(basis, axis=1)
    gains[5] *= 2**0.5
    y, x = 2 * basis[5, WRIST].reshape(2, 3) / gains[5] * [[-1], [1]]
    wrist = np.stack([x, y, np.cross(x, y)])
    return pose_map._replace(mean=basis @ mean / gains, basis=np.diag(gains), wrist=wrist)


def _refit_task(
    state: State, index: int, paths: State | None, encoder: FeatureEncoder, config: Config
) -> None:
    policy, practice, encode = state["policy"], state.get("practice"), encoder.frozen.maps
    task, dynamics = policy["tasks"][index], InverseDynamics(**policy["dynamics"])
    demos, firsts, labeller = task["clips"], task["clips"][:0, 0], {}
    if practice:
        own = practice["tasks"][index]
        labeller, firsts = own["labeller"], np.stack(own["first_frames"])
        filmed, appearance = labeller["stills"][:, 0], None
        if config.demos.path:
            appearance = fit_appearance(filmed, appearance_offset(filmed, firsts))
        demos = as_live(labeller["stills"], appearance)
        practice["tasks"][index] = {
            "frames": labeller["stills"],
            "appearance": appearance and appearance._asdict(),
            "labelling": own["labelling"]
            and state["progress"]["sim_steps"] < config.practice.steps,
        }
    policy["readers"].append({"fingers": labeller.get("fingers")})
    if not paths:
        return

    rng = seeds.generator(seeds.Stream.KEYPOINTS, index)
    detector = scene.fit_detector(firsts, demos, [], encode, config.keypoints, rng)
    poses, times, modes = paths["demos"].copy(), paths["times"], paths["ways"]
    time, tracks = np.arange(poses.shape[1]), []
    for mode, model in enumerate(paths["models"]):  # what the robot's own episodes had taught it
        taught = model["mean"] - poses[modes == mode].mean(0)
        poses[modes == mode] += taught[time.clip(max=times[-1])]
    for frames, clip in zip(demos, task["clips"], strict=False):
        moments = np.interp(time, times, keyframe_rows(frames, clip))
        tracks.append(interpolate(keypoint_track(detector, encode(frames)), moments))
    filled, novelty = with_hidden_filled(np.stack(tracks), poses * dynamics.scale), paths["novelty"]
    if practice and practice["tasks"][index]["labelling"]:
        # What its next episodes teach must fit the timeline on which it will be labelled again.
        duration = practice["duration"]
        count = duration + steps_beyond(duration, config.planner.overshoot)
        picks = (np.arange(count) * times[-1] / (duration - 1)).round().astype(int)
        poses, filled = (each.take(picks, axis=1, mode="clip") for each in (poses, filled))
        times, novelty = times * (duration - 1) // times[-1], novelty.take(picks, mode="clip")
    prior = Prior(poses, filled, times, dynamics.scale, novelty)
    task |= {"detector": detector._asdict(), "prior": to_state(prior)}


def _replay(data: State, added: int, config: Config) -> None:
    plans, active = data.pop("plan"), data.pop("active").astype(int)
    data.pop("poses", None), data.pop("generated")
    goals = plans[..., : config.encoder.subgoal_width(plans.shape[-1])]
    data["goal"] = (
        np.take_along_axis(goals, active[..., None], axis=1) if config.has_waypoints else goals
    )
    data["base"] = np.pad(data["base"], [(0, 0), (0, 0), (added, 0)])
    # Progress was not stored, but it is what the reward holds besides success.
    weights = config.reward
    progress = (data["rewards"] - weights.success * data["success"]) / (weights.progress or np.inf)
    data["progress"] = np.pad(progress.clip(0, 1), [(0, 0), (1, 0)])
    data["passed"], data["distance"] = active - 1, np.zeros_like(data["progress"])
