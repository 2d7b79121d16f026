"""Generated plans beside the expert's real keyframes, on starts that nothing has learned from."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.keyframes import keyframes, moving
from subgoal_sac.core.records import Array, Demo
from subgoal_sac.datasets.recording import check_expert
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.video_planner.sources import Generator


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


def held_out_clips(pool: EnvPool, count: int, frames: int) -> Iterator[Array]:
    for demo in held_out_demos(pool, count):
        yield demo.frames[keyframes(moving(demo.frames), frames)]


def score(
    generator: Generator, text: str, clips: Array, truths: list[Array], config: Config
) -> dict[str, dict[str, float]]:
    """`clips` are the task's clips that the planner learned from; the baselines look them up."""
    obs_encoder, rng = generator.obs_encoder, seeds.generator(seeds.Stream.PLAN)
    known = np.stack([obs_encoder.features(clip) for clip in clips]).astype(np.float32)
    width, found = config.encoder.subgoal_width(known.shape[2]), defaultdict(list)
    for truth in truths:
        real, plan = (
            obs_encoder.features(truth).astype(np.float32),
            generator.frames(truth[0], text, rng),
        )
        # Each measure gets the demo whose first frame is nearest by that same measure.
        by_pixels = np.square(clips[:, 0].astype(np.float32) - truth[0]).sum((1, 2, 3)).argmin()
        by_features = np.square(known[:, 0] - real[0]).sum(1).argmin()
        anyone = rng.integers(len(clips))
        shown = generator.picture(plan, clips)[1:]
        plans = {
            "generated": (plan[1:], generator.subgoals(plan)),
            "as_shown": (shown, obs_encoder.features(shown)),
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
