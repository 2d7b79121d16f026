"""Plain sentences on why a run fails, the likeliest cause first."""

from collections.abc import Iterator, Mapping

from subgoal_sac.config import Config
from subgoal_sac.datasets.matching import ALIKE, FAULTS, STRANGE_OBJECTS, composed
from subgoal_sac.runs.evidence import Evidence

GOOD_ENOUGH = 0.9
BETTER_FLIPPED = 0.15  # in correlation
RUSHED = 0.5  # of the steps
UNFAMILIAR = 0.25
REFUSED = 0.5  # of the plans
HARM = 0.1
FOLLOWED = 0.8  # of the subgoals
CLOSE = 0.6  # agent steps from the path


def causes(evidence: Evidence, row: Mapping[str, str], config: Config) -> list[str]:
    """`row` is the last of `eval.csv`. A fault in the demos explains all else, so stands alone."""
    signals = evidence.signals
    if signals["success_rate"] >= GOOD_ENOUGH:
        return []
    return list(_demo_faults(signals, config))[:1] or [
        *_motion_faults(signals, config),
        *_learning_faults(signals, row, config),
        _stall(evidence, config),
    ]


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
    if config.demos.path and (strange := signals.get("strange_objects", 0)) > STRANGE_OBJECTS:
        yield (
            f"The demos seem to show another task: their objects differ from the live ones by "
            f"{strange:.2f}, where the same task's stay under {STRANGE_OBJECTS}. Check demos.path "
            "and --env_name."
        )


def _motion_faults(signals: Mapping[str, float], config: Config) -> Iterator[str]:
    if (rushed := signals.get("at_full_speed", 0)) > RUSHED:
        yield (
            f"The time limit is too short. The arm is at full speed in {rushed:.0%} of the steps, "
            f"and still lags its path by {signals['path_lag']:.1f} agent steps. Raise "
            f"episode_length from {config.episode_length}."
        )
    elif (frames := signals["demo_frames"]) > config.episode_length:
        yield (
            f"The time limit may be too short: a demo has {frames:.0f} frames of motion, and an "
            f"episode {config.episode_length} steps. Raise episode_length."
        )
    if (novelty := signals.get("novelty", 0)) > UNFAMILIAR:
        yield (
            f"The demos show poses that the robot has not had: their novelty is {novelty:.2f}, "
            f"and labels are guesses above {UNFAMILIAR}. Raise practice.steps."
        )


def _learning_faults(
    signals: Mapping[str, float], row: Mapping[str, str], config: Config
) -> Iterator[str]:
    success, base = float(row["success_rate"]), float(row.get("base_success_rate") or 0)
    if not config.has_base_policy:
        yield (
            f"There is no base policy, and SAC alone has {success:.0%} after "
            f"{int(row['sim_steps']):,} steps. Give env.proprio, and leave base_policy at auto."
        )
    if base > success + HARM:
        yield f"SAC does harm: {success:.0%}, and {base:.0%} without it. Raise sac.guide_weight."
    if (refused := float(row.get("refused_share") or 0)) > REFUSED:
        fix = "Check planner.source" if config.planner.source else "Try switch.guard=false"
        yield f"The guard lets only {1 - refused:.0%} of generated plans through. {fix}."
    elif config.follows and row["plan_source"] == "demo":
        validation, needed = float(row["validation_success_rate"]), config.threshold_for_vgen
        fix = (
            f"Lower threshold_for_vgen from {needed:g}"
            if validation < needed
            else "Raise num_train_steps"
        )
        yield (
            "It still follows the demos' plans, which are not made for its starts, and solves "
            f"{validation:.0%} of the validation starts. {fix}."
        )
    fooled, wanted = signals["progress_of_failures"], signals["progress_of_demos"]
    if not config.follows and fooled > FOLLOWED * wanted:
        yield (
            f"The reward hardly tells failures from demos: they end at {fooled:.2f} and "
            f"{wanted:.2f}. Raise embedding.failure_weight."
        )


def _stall(evidence: Evidence, config: Config) -> str:
    stalls, lag = evidence.arrays["stalls"], evidence.signals.get("path_lag", CLOSE)
    passed, count = int(stalls.argmax()), f"{stalls.max()} of {stalls.sum()} failures"
    where = (
        "pass every subgoal" if passed == len(stalls) - 1 else f"stall before subgoal {passed + 1}"
    )
    if lag < CLOSE:
        return (
            f"{count} {where}, though the arm keeps within {lag:.1f} agent steps of its path. So "
            "the path misses, or does something else than the task: compare a failure with the "
            f"demos, then raise demos.episodes from {config.demos.episodes}, or num_train_steps."
        )
    return f"{count} {where}. Watch what happens there, and raise num_train_steps."
