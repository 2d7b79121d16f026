"""Reads the settings that an earlier release stored with a run."""

from typing import Any

from subgoal_sac.config.schema import Config, Job, flatten
from subgoal_sac.core import tasks
from subgoal_sac.core.records import HAND_CAMERA

# What a run did before each of these keys existed.
BEFORE_THE_KEY = {
    ("switch", "check_frequency"): 0,
    ("practice", "early_switch"): 2.0,
    ("env", "gripper"): "none",
    ("env", "min_agent_steps"): 0,
}
REMOVED = {("sac", "critic_sees"), ("switch", "replan_after"), ("switch", "reward_targets")}


def as_really_used(stored: dict[str, Any], env_name: str) -> dict[str, Any]:
    """A stored config, less the keys that are gone and those that its simulator never read."""
    families = {tasks.family(name) for name in env_name.split(",") if name}
    unread = {tuple(k.split(".")) for k, takers in tasks.KEY_TAKERS.items() if families - {*takers}}
    return {
        section: {k: x for k, x in keys.items() if (section, k) not in REMOVED | unread}
        if isinstance(keys, dict)
        else keys
        for section, keys in stored.items()
    }


def _completed(stored: dict[str, Any], env_name: str) -> dict[str, Any]:
    """A run's config, with the keys that it lacks set to what the run really did."""
    completed = as_really_used(stored, env_name)
    for (section, key), value in BEFORE_THE_KEY.items():
        completed[section] = {key: value} | completed.get(section, {})
    values = flatten(Config().model_dump()) | flatten(stored)
    from_hand = values["use_hand"] and values["render.camera"].split(",")[0] == HAND_CAMERA
    cloned = values["demos.use_actions"] or (values["guide.infer_actions"] and from_hand)
    completed = {"base_policy": "clone" if cloned else "none"} | completed
    if completed["base_policy"] != "clone":  # Such a run never read its demos' actions.
        completed["demos"] = completed.get("demos", {}) | {"use_actions": False}
    return completed


def stored_job(flags: dict[str, Any], config: dict[str, Any]) -> Job:
    kept = {key: value for key, value in flags.items() if key != "defaults"}
    return Job(**kept, config=Config(**_completed(config, flags["env_name"])))
