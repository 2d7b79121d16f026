"""Plain sentences on why a run fails, the likeliest cause first."""

from collections.abc import Iterator, Mapping

from subgoal_sac.config import Config
from subgoal_sac.datasets.matching import ALIKE, FAULTS, STRANGE_OBJECTS, composed
from subgoal_sac.runs.evidence import GOOD_ENOUGH, Evidence

BETTER_FLIPPED = 0.15  # in correlation
COVERED = 0.5  # of the spread of the live starts
RUSHED = 0.5  # of the steps
UNFAMILIAR = 0.25
OFF_PATH = 1.0  # agent steps
UNEXPLAINED = 0.8  # of the spread of the demos' paths
REFUSED = 0.5  # of the plans
HARM = 0.1
FOLLOWED = 0.8  # of the demos' progress

# What each way of ending looks like, and what to do about it.
ENDINGS = {
    "strayed": (
        "replan because an object leaves its planned path",
        "So the robot does not move it as the demos do: a grasp misses or slips, or a push goes "
        "astray. See the frames at which it replanned. If the keypoints are on the object there, "
        "check the grip and env.gripper, or raise episode_length to leave time for another try.",
    ),
    "stalled": (
        "stall with the hand short of its waypoint",
        "So something blocks the arm, or the waypoint is out of its reach. Compare the subgoal at "
        "which it stalls with the frame beside it.",
    ),
    "terminated": (
        "are ended by the env before they succeed",
        "Watch what sets that off, such as a collision or a dropped object.",
    ),
    "out_of_time": (
        "are still on their way at the time limit",
        "Raise episode_length, or lower planner.duration.",
    ),
    "finished": (
        "follow their plan to its end, and the env reports no success",
        "So the demos stop before the task is done, or the keypoints do not show the miss, as "
        "in depth or where an object is hidden. Compare the last subgoal with a real success, "
        "then film longer or more demos.",
    ),
}
SEEN_BY_TRACKER = ("strayed", "stalled", "terminated")


def causes(evidence: Evidence, row: Mapping[str, str], config: Config) -> list[str]:
    """`row` is the last of `eval.csv`. A fault in the demos explains all else, so stands alone."""
    signals = evidence.signals
    if signals["success_rate"] >= GOOD_ENOUGH:
        return []
    if demo_fault := next(_demo_faults(signals, config), None):
        return [demo_fault]
    ending = max(ENDINGS, key=lambda name: signals.get(f"ending/{name}", 0))
    found = [*_setting_faults(signals, row, config), *_planner_faults(signals)]
    # An arm that pushes against an obstacle is at full speed too.
    if ending != "stalled" and (rushed := signals.get("at_full_speed", 0)) > RUSHED:
        found.append(
            f"The time limit is too short. The arm is at full speed in {rushed:.0%} of the steps, "
            f"and still lags its path by {signals['path_lag']:.1f} agent steps. Raise "
            f"episode_length from {config.episode_length}."
        )
    others, (symptom, advice) = (
        list(_training_faults(signals, row, config)),
        _ending(evidence, ending),
    )
    # Where the tracker saw nothing go wrong, any other cause is likelier than the ending's own.
    if (ending in SEEN_BY_TRACKER and f"ending/{ending}" in signals) or not (found or others):
        return [*found, f"{symptom}. {advice}", *others]
    return [*found, *others, f"{symptom}."]


def _demo_faults(signals: Mapping[str, float], config: Config) -> Iterator[str]:
    match, turn = signals["view_match_none"], max(FAULTS, key=lambda t: signals[f"view_match_{t}"])
    if (flipped := signals[f"view_match_{turn}"]) > max(match + BETTER_FLIPPED, ALIKE):
        yield (
            f"The demos are {FAULTS[turn]}: their edges match the live camera's by {match:.2f} as "
            f"they are, and by {flipped:.2f} when flipped. "
            f"Set demos.flip={composed(turn, config.demos.resolved().flip)}."
        )
    if match < ALIKE:
        yield (
            f"The demos come from another camera or scene: their edges match the live camera's by "
            f"only {match:.2f}, of 1. Check render.camera, demos.crop and demos.path."
        )
    if (coverage := signals.get("start_coverage", 1)) < COVERED:
        yield (
            f"The demos cover too few starts: their objects vary only {coverage:.0%} as widely as "
            "the live ones. Film more demos, with starts spread over the whole range."
        )
    if config.demos.path and (strange := signals.get("strange_objects", 0)) > STRANGE_OBJECTS:
        yield (
            f"The demos seem to show another task: their objects differ from the live ones by "
            f"{strange:.2f}, where the same task's stay under {STRANGE_OBJECTS}. Check demos.path "
            "and --env_name."
        )


def _setting_faults(
    signals: Mapping[str, float], row: Mapping[str, str], config: Config
) -> Iterator[str]:
    success, base = float(row["success_rate"]), float(row.get("base_success_rate") or 0)
    if not config.has_base_policy:
        yield (
            f"There is no teacher, and SAC alone has {success:.0%} after "
            f"{int(row['sim_steps']):,} steps. Give env.proprio, which `subgoal-sac doctor` finds, "
            "and leave base_policy at auto."
        )
    if base > success + HARM:
        yield f"SAC does harm: {success:.0%}, and its teacher {base:.0%}. Raise sac.guide_weight."
    if (refused := float(row.get("refused_share") or 0)) > REFUSED:
        fix = "Check planner.source" if config.planner.source else "Try switch.guard=false"
        yield f"The guard lets only {1 - refused:.0%} of generated plans through. {fix}."
    fooled, wanted = (signals.get(f"progress_of_{k}", 0) for k in ("failures", "demos"))
    if config.learns_embedding and fooled > FOLLOWED * wanted:
        yield (
            f"The reward hardly tells failures from demos: they end at {fooled:.2f} and "
            f"{wanted:.2f}. Raise embedding.failure_weight."
        )


def _planner_faults(signals: Mapping[str, float]) -> Iterator[str]:
    error, uncertainty = signals.get("path_error", 0), signals.get("predictive_uncertainty", 0)
    # A task whose demos all take one path needs no keypoint.
    if signals.get("keypoints") == 0 and error > OFF_PATH:
        yield (
            "No keypoint has found an object, so the robot cannot see where its object or goal "
            "is, and every start gets the same plan. Make what differs between starts visible and "
            "large: move the camera, or raise render.image_size."
        )
    # The error of labels that are guesses says nothing of the keypoints.
    elif uncertainty <= UNFAMILIAR and error > max(
        OFF_PATH, UNEXPLAINED * signals.get("path_spread", 0)
    ):
        yield (
            f"The keypoints do not predict where the demos go: a held-out demo's path is missed by "
            f"{error:.1f} agent steps, hardly less than without them. Check that keypoints lie on "
            "the object and the goal. If they do, film demos that do the task in one way."
        )


def _training_faults(
    signals: Mapping[str, float], row: Mapping[str, str], config: Config
) -> Iterator[str]:
    if (frames := signals["demo_frames"]) > config.episode_length:
        yield (
            f"The time limit may be too short: a demo has {frames:.0f} frames of motion, and an "
            f"episode {config.episode_length} steps. Raise episode_length."
        )
    if (uncertainty := signals.get("predictive_uncertainty", 0)) > UNFAMILIAR:
        yield (
            f"The demos show poses that the robot has never reached, so their labels are guesses: "
            f"the predictive uncertainty is {uncertainty:.2f}, and should be under {UNFAMILIAR}. "
            "Check that nothing keeps the robot from those poses, and that the demos show this "
            "robot and scene. If so, collect more online data: raise practice.steps."
        )


def _ending(evidence: Evidence, ending: str) -> tuple[str, str]:
    """A run without waypoints, or of an earlier release, knows only how far its failures came."""
    stalls = evidence.arrays["stalls"]
    if share := evidence.signals.get(f"ending/{ending}"):
        count, (symptom, advice) = round(share * stalls.sum()), ENDINGS[ending]
    else:
        count, passed, advice = stalls.max(), stalls.argmax(), "Compare one with the demos."
        last = passed == len(stalls) - 1
        symptom = "pass every subgoal" if last else f"stall before subgoal {passed + 1}"
    return f"{count} of {stalls.sum()} failures {symptom}", advice
