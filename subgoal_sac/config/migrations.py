"""Keeps a stored run's behaviour when keys are added and defaults change."""

from typing import Any

from subgoal_sac.config.schema import Config, Job, flatten
from subgoal_sac.records import HAND_CAMERA

DEFAULTS_VERSION = 2
# By version: the keys whose defaults have changed since.
CHANGED_SINCE = {
    1: (
        "base_policy",
        "num_seed_steps",
        "threshold_for_vgen",
        "planner.updates",
        "render.camera",
        "render.quality",
        "switch.check_frequency",
    )
}


def completed(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's config, with the keys that it lacks set to what the run really did."""
    if "base_policy" in stored:
        return stored
    values = flatten(Config().model_dump()) | flatten(stored)
    from_hand = values["use_hand"] and values["render.camera"].split(",")[0] == HAND_CAMERA
    cloned = values["demos.use_actions"] or (values["guide.infer_actions"] and from_hand)
    switch = stored.get("switch", {}) | {"check_frequency": 0}
    return stored | {"base_policy": "clone" if cloned else "none", "switch": switch}


def as_begun(wanted: Job, stored: Job, version: int) -> Job:
    """`wanted`, in which a default that is newer than the run gives way to the run's value."""
    values, before = wanted.config.model_dump(), flatten(stored.config.model_dump())
    for key in CHANGED_SINCE.get(version, ()):
        *section, name = key.split(".")
        unset = wanted.config.model_dump()
        del (unset[section[0]] if section else unset)[name]
        default = flatten(Config(**unset).for_task(wanted.env_name).model_dump())[key]
        holder = values[section[0]] if section else values
        if holder[name] == default:
            holder[name] = before[key]
    return wanted.model_copy(update={"config": Config(**values)})
