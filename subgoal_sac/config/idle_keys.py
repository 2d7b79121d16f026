"""Keys that cannot act in a run are refused, since an ablation of one would be false.

Keys that only size a fit or name a folder are let through, so that one file can serve many runs.
"""

from collections.abc import Iterator
from fnmatch import fnmatch

from subgoal_sac.config.schema import Config, flatten
from subgoal_sac.core.errors import UserError

SAC = "*_lr *_tau *weight* *_share *_entropy *_temperature *_noise search n_step critics layer_norm"


def check_keys_act(config: Config, before: Config | None = None) -> None:
    """Of those that differ from the defaults, or from a resumed run's config `before`."""
    usual, values = (flatten(each.model_dump()) for each in (before or Config(), config))
    changed = [key for key, value in values.items() if value != usual[key]]
    for idle, patterns, reason in _rules(config):
        if idle and (keys := [k for k in changed if any(fnmatch(k, p) for p in patterns.split())]):
            raise UserError(f"{', '.join(keys)} would have no effect, since {reason}. Drop that.")


def _rules(config: Config) -> Iterator[tuple[bool, str, str]]:
    loss, teacher = config.embedding.loss, config.base_policy
    fitted = "embedding.*_weight embedding.*_noise"
    yield loss in ("keypoints", "none"), fitted, f"embedding.loss={loss} learns no embedding"
    keyed = "tracker.* keypoints.count sac.input_noise"
    yield not config.has_waypoints, keyed, "this run has no keypoints"
    sampling = "diffusion.sampling_steps diffusion.temperature"
    yield bool(config.planner.source), sampling, "this run's plans come from planner.source"
    labels = "practice.reach planner.overshoot env.gripper"
    yield not config.has_waypoints, labels, "this run does not label its demos"
    yield not config.env.proprio, "env.gripper", "this simulator's gripper is known"
    yield bool(config.env.proprio), "practice.reach", "this robot warms up by random actions"
    yield not config.follows, "practice.noise practice.search", f"base_policy is {teacher}"
    yield teacher == "none", "sac.guide_weight", "there is no teacher"
    yield not config.has_outside_teacher, "guide.options", f"base_policy is {teacher}"
    yield not config.use_sac, " ".join(f"sac.{key}" for key in SAC.split()), "use_sac is false"
    yield not config.use_sac, "parts.agent", "use_sac is false"
    flagged = "reward.finish reward.shortcut"
    yield not config.use_success_flag, flagged, "use_success_flag is false"
    yield not config.reward_model.source, "reward_model.*", "reward_model.source is empty"
    outside = "planner.pipeline_options planner.sampling_steps"
    yield not config.planner.source, outside, "planner.source is empty"
