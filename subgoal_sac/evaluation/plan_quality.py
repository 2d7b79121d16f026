"""Generated plans beside the expert's real keyframes, on starts that nothing has learned from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from statistics import fmean

import numpy as np
from scipy.spatial.distance import cdist

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import thinned
from subgoal_sac.core.keyframes import keyframes, moving
from subgoal_sac.core.plans import Plan
from subgoal_sac.core.records import Demo, FrameEncoder
from subgoal_sac.datasets.recording import check_expert
from subgoal_sac.envs.pool import EnvPool

PlanFor = Callable[[Array, Array, np.random.Generator], Plan]  # from a first frame and readings


def held_out_demos(pool: EnvPool, count: int) -> Iterator[Demo]:
    solved = attempts = 0
    while solved < count:
        check_expert(pool, solved, attempts)
        indices = range(attempts, attempts + min(pool.size, count - solved))
        attempts += len(indices)
        for demo in pool.demonstrate([seeds.start(seeds.Stream.AUDIT_START, i) for i in indices]):
            if demo is not None:
                solved += 1
                yield demo


def real_keyframes(demo: Demo, clips: Array, at_corners: bool) -> Array:
    """The moments of `demo` that the keyframes of `clips` show in theirs."""
    frames = demo.frames[moving(demo.frames)]
    if not at_corners:
        return keyframes(frames, clips.shape[1])
    # They are the frames, in order, whose change from the start is most like the clips' mean one.
    usual, changes = (thinned(x) - thinned(x[:1]) for x in (clips.mean(0), frames))
    totals = cdist(usual, changes, "sqeuclidean")
    for row in range(1, len(totals)):
        totals[row] += np.minimum.accumulate(totals[row - 1])
    picks = [len(frames) - 1]
    for row in totals[-2:0:-1]:
        picks.append(int(row[: picks[-1] + 1].argmin()))
    return frames[[0, *picks[::-1]]]


def score(
    plan_for: PlanFor,
    clips: Array,
    truths: Iterable[tuple[Array, Array]],
    encoder: FrameEncoder,
    width: int,
) -> dict[str, dict[str, float]]:
    """Each truth is real keyframes and the first readings. `width` features are compared.

    `clips` are the task's clips that the planner learned from; the baselines look them up.
    """
    rng, found = seeds.generator(seeds.Stream.PLAN), defaultdict(list)
    known = np.stack([encoder.features(clip) for clip in clips]).astype(np.float32)
    for truth, proprio in truths:
        real, plan = encoder.features(truth).astype(np.float32), plan_for(truth[0], proprio, rng)
        # Each measure gets the demo whose first frame is nearest by that same measure.
        by_pixels = np.square(clips[:, 0].astype(np.float32) - truth[0]).sum((1, 2, 3)).argmin()
        by_features = np.square(known[:, 0] - real[0]).sum(1).argmin()
        anyone = rng.integers(len(clips))
        plans = {
            "generated": (plan.frames[1:], plan.features[1:]),
            "nearest_demo": (clips[by_pixels, 1:], known[by_features, 1:]),
            "random_demo": (clips[anyone, 1:], known[anyone, 1:]),
            "first_frame": (truth[:1], real[:1]),
        }
        for name, (frames, features) in plans.items():
            error = np.square(frames.astype(np.float32) - truth[1:]).mean()
            distance = np.linalg.norm((features - real[1:])[:, :width], axis=1).mean()
            found[name].append((10 * np.log10(255**2 / max(error, 1e-3)), distance))
    return {
        name: {
            measure: round(fmean(column), 2)
            for measure, column in zip(
                ("psnr", "feature_distance"), zip(*rows, strict=True), strict=True
            )
        }
        for name, rows in found.items()
    }
