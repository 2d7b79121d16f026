"""Reads the settings that an earlier release stored with a run."""

from typing import Any

from pydantic import BaseModel

from subgoal_sac.config.schema import Config, Job
from subgoal_sac.core import tasks
from subgoal_sac.core.records import HAND_CAMERA

# Before these keys existed, a run's actions and episodes were stored as these values would.
BEFORE_THE_KEY = {"gripper": "none", "min_agent_steps": 0}
REMOVED = {
    "guide.entropy_drop",
    "guide.extra_updates",
    "guide.infer_actions",
    "planner.ema_decay",
    "planner.model",
    "planner.self_improve",
    "planner.shift",
    "planner.stages",
    "planner.step_size",
    "sac.critic_sees",
    "sac.residual_scale",
    "switch.ramp_steps",
    "switch.replan_after",
    "switch.reward_targets",
}
# While there was `planner.stages`, these sized other networks than they do now.
RESIZED = {"diffusion.updates"} | {
    f"planner.{key}"
    for key in ("image_size", "patch", "width", "layers", "batch_size", "lr", "updates")
}


class _Folded(BaseModel):
    """It converts these values, which are still text if they come from a config file."""

    use_hand: bool
    use_actions: bool
    infer_actions: bool
    entropy_drop: float
    extra_updates: int
    target_entropy: float
    updates_per_step: int


def as_really_used(stored: dict[str, Any], env_name: str) -> dict[str, Any]:
    """A stored config, less the keys that are gone and those that its simulator never read."""
    families = {tasks.family(name) for name in env_name.split(",") if name}
    unread = {key for key, takers in tasks.KEY_TAKERS.items() if families - {*takers}}
    if "stages" in (planner := stored.get("planner", {})):
        unread |= RESIZED | (set() if planner.get("source") else {"planner.sampling_steps"})
    if "infer_actions" in stored.get("guide", {}):
        stored = _with_guide_keys_applied(stored)
    if stored.get("base_policy") == "follow" and "critics" not in stored.get("sac", {}):
        # Before there was that key, such a run was rewarded on keypoints whatever this one said.
        stored = stored | {"embedding": stored.get("embedding", {}) | {"loss": "keypoints"}}
    return {
        section: {k: x for k, x in keys.items() if f"{section}.{k}" not in REMOVED | unread}
        if isinstance(keys, dict)
        else keys
        for section, keys in stored.items()
    }


def stored_job(flags: dict[str, Any], config: dict[str, Any]) -> Job:
    values = as_really_used(config, flags["env_name"])
    values["env"] = BEFORE_THE_KEY | values.get("env", {})
    kept = {key: value for key, value in flags.items() if key != "defaults"}
    return Job(**kept, config=Config(**values))


def _with_guide_keys_applied(stored: dict[str, Any]) -> dict[str, Any]:
    """The first release had no `base_policy`, and changed SAC's keys by those of `guide`."""
    old = _Folded(
        **stored["guide"], **stored["sac"], **stored["demos"], use_hand=stored["use_hand"]
    )
    from_hand = old.use_hand and stored["render"]["camera"].split(",")[0] == HAND_CAMERA
    cloned = old.use_actions or (old.infer_actions and from_hand)
    base_policy = stored.get("base_policy", "clone" if cloned else "none")
    folded = {
        "target_entropy": old.target_entropy - old.entropy_drop * (base_policy != "none"),
        "updates_per_step": old.updates_per_step + old.extra_updates * (base_policy == "clone"),
    }
    # Only a clone ever read its demos' actions.
    demos = stored["demos"] | {"use_actions": old.use_actions and base_policy == "clone"}
    return stored | {"base_policy": base_policy, "sac": stored["sac"] | folded, "demos": demos}
