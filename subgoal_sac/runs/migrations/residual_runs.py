"""Turns a checkpoint of version 5, whose SAC added a residual to a base policy, into version 6.

The new actor is distilled from the policy that the run acted with. Replay is kept, and the critics
begin again, since they valued residuals. Its generative planner is fitted anew, on its demos.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from subgoal_sac.agent import Agent
from subgoal_sac.agents.networks import Actor, StackedMLP
from subgoal_sac.agents.replay import returns_to_go
from subgoal_sac.agents.sac import Sac
from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.hardware import CPU, Hardware
from subgoal_sac.core.layers import mlp
from subgoal_sac.core.plans import Observation, Plan, State, Tracking
from subgoal_sac.core.states import to_state
from subgoal_sac.core.tensor_files import as_arrays, as_tensors
from subgoal_sac.core.torch_seeds import seeded
from subgoal_sac.models.first_actor import Example, with_distilled_actor
from subgoal_sac.models.learned import Models
from subgoal_sac.models.planners import with_planners
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.robots.dynamics import as_moves
from subgoal_sac.robots.pose import PoseMap
from subgoal_sac.robots.rotations import TURN
from subgoal_sac.runs.migrations.pose_readers import with_labellers
from subgoal_sac.teachers.follower import NoTeacher
from subgoal_sac.video_planner.contact import Contact

Stored = dict[str, Any]

WARM_UP_RANGE = 3  # standard deviations
# Facts of version 5.
POSE_REPEATS = 6
KEYPOINT_SPREAD, KEYPOINT_MISS = 25, 3
SWEEP = np.array([1, 1, 1, 1, -1, -1, -1, -1, -1, -1, 0])


def context_width(config: Config, pose: int) -> int:
    """Of what version 5 told SAC of the plan."""
    return config.has_waypoints * (6 * config.keypoints.count + pose + 1)


def from_version_5(stored: Stored, config: Config) -> Stored:
    """Episodes that were in progress are dropped, since the old policy began them."""
    state = as_arrays(stored)
    policy, learner = state["policy"], state.get("learner")
    old_actor, sac_acted = policy["actor"], policy.pop("sac_acts") and config.use_sac
    for task in policy["tasks"]:
        task["pictures"] = None
        task.pop("diffusion", None), (task["prior"] or {}).pop("modes", None)
        if task["prior"] and (sweep := task["prior"].pop("sweep", None)) is not None:
            task["prior"] |= _with_sweep(task["prior"], sweep)
    for task in (state.get("practice") or {"tasks": []})["tasks"]:
        task.pop("search", None), task.pop("labels", None)
        task.setdefault("trials", None)
        task["experience"] = {"videos": [], "successes": []}
    policy.pop("pixel_planner", None)
    if not config.learns_embedding:
        policy["embeddings"] = [{} for _ in policy["tasks"]]
    clone = policy.pop("clone")
    policy["pose_map"] = _with_units(PoseMap(**policy["pose_map"]))._asdict()
    policy["planners"], policy["labellers"], readers = [], [], policy.pop("readers")
    if not config.has_waypoints and "practice" in state:  # Only a clone's fit needed it.
        state["practice"] = None
    if practice := state.get("practice"):
        kept = "tasks", "duration", "finds_grip", "reads_plans", "refits"
        state["practice"] = {key: practice[key] for key in kept if key in practice}

    action_dim = policy["tasks"][0]["bounds"].shape[1] * config.chunk_len
    blank = {"actor": Actor(1, action_dim, config.sac).state_dict(), "switched": False}
    models = Models.from_state(as_tensors(policy) | blank, config, Hardware(CPU, 1))
    if config.has_waypoints:
        labellers = with_labellers(models, readers, practice).labellers
        policy["labellers"] = [labeller.state() for labeller in labellers]
    agent, rng = build_agent(models), seeds.generator(seeds.Stream.DISTILLATION)
    if clone and not config.parts.controller:
        agent = replace(agent, tasks=[x._replace(controller=_Clone(clone)) for x in agent.tasks])
    act = partial(_acted, old_actor if sac_acted else None, config, action_dim)
    parts, lived = _replay(learner["replay"]["data"], models, act) if learner else ({}, [])
    lived = [] if config.parts.controller else lived
    if config.has_base_policy:
        demos = learner["demos"] if learner else [task.features for task in models.tasks]
        teach = partial(_taught, agent, act)
        models = with_distilled_actor(models, agent, teach, demos, lived, rng)
    else:
        models = replace(models, actor=_same_actor(old_actor, models))
    policy["actor"] = models.actor.state_dict()
    if policy["switched"] and not config.planner.source:
        # With only keyframes to learn from, the frame model gains little from a whole fit.
        brief = config.planner.model_copy(update={"updates": config.planner.updates // 4})
        briefly = replace(models, config=config.model_copy(update={"planner": brief}))
        fitted = with_planners(briefly, CPU).state()
        policy |= {key: fitted[key] for key in ("planners", "adapter")}
    policy["tasks"] = [to_state(task) for task in models.with_known_pictures([]).tasks]
    if learner:
        if not config.has_waypoints:  # Its subgoals are stored once for each keyframe.
            del parts["subgoal"]
        inputs = np.concatenate([*parts.values()], axis=2).astype(np.float16)
        stored_width = models.sizes.inputs - models.sizes.subgoal * (not config.has_waypoints)
        unknown = [(0, 0), (0, 0), (0, stored_width - inputs.shape[2])]  # a user's context
        learner["replay"]["data"]["inputs"] = np.pad(inputs, unknown)
        with seeded():
            sac = Sac(models.actor, config.sac, CPU, config.is_shown_episodes)
        returns = returns_to_go(learner["replay"]["data"]["rewards"], config.sac.discount)
        learner["replay"]["data"]["return"] = returns[:, 0]
        sac.expect_returns(float(returns.min(initial=0)), float(returns.max(initial=0)))
        learner |= {"sac": sac.state(), "updates": 0, "guidance": [{} for _ in models.tasks]}
        state["running"] = {}
        if clone and (rows := state["progress"]["scores"]):
            state["progress"]["teachers_score"] = rows[-1].get("base_success_rate")
    return as_tensors(state) | {"format_version": 6}


def _with_units(pose_map: PoseMap) -> PoseMap:
    """Its warm-up is gone, but the mean and the spread of each reading bound what that showed."""
    turns = np.where(np.isnan(pose_map.angles), np.nan, TURN)
    largest = np.full(len(turns), np.inf)
    gains = np.abs(pose_map.basis).max(0, initial=0)
    for readings, mean, gain in zip(pose_map.sources, pose_map.mean, gains, strict=True):
        if len(readings) > 1:
            turns[readings] = TURN
        elif gain and np.isnan(turns[readings.start]):
            largest[readings] = abs(mean) + WARM_UP_RANGE / gain
    starts, strides = np.full((2, len(turns)), np.nan), np.ones(len(pose_map.basis))
    return pose_map._replace(turns=turns, largest=largest, starts=starts, strides=strides)


@dataclass(frozen=True)
class _Clone(NoTeacher):
    """The network that was the base policy of a run with `base_policy=clone`."""

    weights: Stored

    def act(self, obs: Observation, velocity: Array, plan: Plan, tracking: Tracking) -> Array:
        first, *_, last = self.weights.values()
        network = mlp(first.shape[1], len(first), len(last))
        network.load_state_dict(
            {k.partition(".")[2]: x for k, x in as_tensors(self.weights).items()}
        )
        seen = np.r_[obs.features, plan.features[-1]][: first.shape[1]]
        return network(torch.from_numpy(seen).float()).detach().numpy()


def _with_sweep(prior: Stored, direction: Array) -> Stored:
    """Its plans ended with a search to both sides, which becomes a part of its paths."""
    rows = np.arange(prior["paths"].shape[1] + len(SWEEP))
    names = {"paths": 1, "tracks": 1, "uncertainty": 0}
    longer = {name: prior[name].take(rows, axis, mode="clip") for name, axis in names.items()}
    longer["paths"][:, -len(SWEEP) :] += SWEEP[:, None] * direction
    return longer


def _acted(actor: Stored | None, config: Config, action_dim: int, inputs: Array) -> Array:
    """The old policy's actions. Its inputs end in the base action."""
    base = inputs[:, -action_dim:].astype(np.float32)
    if not (actor and config.has_base_policy):
        return base
    weights = [torch.from_numpy(each) for name, each in actor.items() if name != "freedom"]
    means = StackedMLP(1, 1, 1, config.sac).run(torch.from_numpy(inputs).float(), weights)
    residual = actor["freedom"] * means[0, :, :action_dim].numpy()
    return np.tanh(np.arctanh(base.clip(-0.95, 0.95)) + residual)


def _taught(agent: Agent, act: Callable[[Array], Array], state: State) -> Array:
    parts, context = agent.input_parts(state), np.zeros(0)
    if agent.dynamics:
        hand = state.plan.waypoints.poses[state.tracking.waypoint] - state.obs.pose
        places = np.r_[parts["keypoints"] - 50, parts["to_subgoal"]] / KEYPOINT_SPREAD
        off = np.r_[parts["off_plan"] / KEYPOINT_MISS, hand * agent.dynamics.scale]
        context = np.r_[places, off.clip(-3, 3), 3 * parts["progress"][0] - 2]
    seen = parts["features"], parts["subgoal"], *[parts["pose"]] * POSE_REPEATS
    return act(np.concatenate([*seen, context, agent.teach(state)])[None])[0]


def _same_actor(old: Stored, models: Models) -> Actor:
    """Without a base policy, only the order of its inputs changes, and new ones begin at zero."""
    first, sizes = old["weight0"][0], models.sizes
    ends = sizes.frame_stack * sizes.features, len(first) - POSE_REPEATS * sizes.pose
    features, subgoal, poses = np.split(first, ends)
    pose = poses.reshape(POSE_REPEATS, sizes.pose, first.shape[1]).sum(0)
    rows = np.pad(np.r_[features, pose, subgoal], [(0, sizes.pose + 2), (0, 0)])
    actor = Actor(len(rows), sizes.action, models.config.sac)
    actor.load_state_dict(as_tensors(old | {"weight0": rows[None]}), strict=False)
    return actor


def _replay(
    data: Stored, models: Models, act: Callable[[Array], Array]
) -> tuple[dict[str, Array], list[Example]]:
    """Upgrades `data` but for its inputs, whose parts it returns, with the old policy's actions."""
    config, sizes = models.config, models.sizes
    features, pose, goal, base = (data.pop(k) for k in ("features", "proprio", "goal", "base"))
    time, subgoals = np.arange(pose.shape[1]), config.sample_per_seq - 1
    history = features[:, (time[:, None] + np.arange(1 - sizes.frame_stack, 1)).clip(0)]
    if not config.has_waypoints:
        active = np.minimum(data["passed"].astype(int) + 1, subgoals)
        data["subgoals"], goal = goal, np.take_along_axis(goal, active[..., None], axis=1)
    context, taught = np.split(base.astype(float), [context_width(config, sizes.pose)], axis=2)
    planned = (context[..., -1] + 2) / 3 if config.has_waypoints else data["passed"] / subgoals
    parts = {
        "features": history.reshape(*pose.shape[:2], sizes.frame_stack * sizes.features),
        "pose": pose,
        "subgoal": goal,
        "velocity": np.diff(pose.astype(float), axis=1, prepend=pose[:, :1]),
        "progress": np.stack([planned, data["progress"]], axis=2),
    }
    if config.has_waypoints:
        parts |= _of_the_plan(context, taught, parts, models)
        parts |= _of_the_objects(parts, data["task"], models)
    parts["context"] = context[..., :0]
    data["taught"] = taught[:, :-1, : None if config.follows else 0]
    for name in "actions", "taught":
        data[name] = as_moves(models.robot.dynamics, pose[:, :-1], data[name])
    data["solved"], data["corrected"] = (
        data["success"].any(1),
        np.zeros(data["success"].shape, bool),
    )
    real = time <= data["length"][:, None]
    seen = parts["features"], goal, *[pose] * POSE_REPEATS, base
    actions = act(np.concatenate(seen, axis=2)[real])
    rows = zip(*(part[real] for part in parts.values()), strict=True)
    examples = (dict(zip(parts, row, strict=True)) for row in rows)
    return parts, list(zip(examples, actions, strict=True))


def _of_the_plan(
    context: Array, taught: Array, parts: dict[str, Array], models: Models
) -> dict[str, Array]:
    """The waypoint that was aimed at was not stored, but the follower's action tells it."""
    dynamics = models.robot.dynamics
    assert dynamics
    arm, count = dynamics.arm > 0, len(dynamics.weights) // 3
    known = np.concatenate([parts["velocity"][..., arm], parts["pose"][..., arm]], axis=2)
    moves = taught[..., : dynamics.weights.shape[1]] - known @ dynamics.weights[count:-1]
    ahead = (moves - dynamics.weights[-1]) @ np.linalg.pinv(dynamics.weights[:count])
    closes = taught[..., -1:] * dynamics.gripper[2:] > 0
    keypoints, to_subgoal, off = np.split(context[..., : -len(arm) - 1], 3, axis=2)
    return {
        "to_waypoint": ahead * dynamics.scale[arm],
        "planned_grip": 1.0 * closes,
        "keypoints": KEYPOINT_SPREAD * keypoints + 50,
        "to_subgoal": KEYPOINT_SPREAD * to_subgoal,
        "off_plan": KEYPOINT_MISS * off,
    }


def _of_the_objects(parts: dict[str, Array], tasks: Array, models: Models) -> dict[str, Array]:
    keypoints = parts["keypoints"].reshape(*parts["pose"].shape[:2], -1, 2)
    motion = np.diff(keypoints, axis=1, prepend=keypoints[:, :1])
    contacts = [Contact.of(task.prior) for task in models.tasks if task.prior]
    by_task = [each.inputs(parts["pose"], keypoints, motion) for each in contacts]
    rows = tasks, np.arange(len(tasks))
    return {name: np.stack([each[name] for each in by_task])[rows] for name in by_task[0]}
