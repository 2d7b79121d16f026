"""A model that draws frames, and what a run without poses needs in order to use it."""

from dataclasses import dataclass

import numpy as np

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.records import Clips, FrameEncoder
from subgoal_sac.utils import stopping
from subgoal_sac.video_planner.adapter import Adapter
from subgoal_sac.video_planner.outside import OutsidePlanner
from subgoal_sac.video_planner.pixels.pixel_planner import VideoPlanner

MAX_ADAPTER_CLIPS = 200


@dataclass(frozen=True)
class Generator:
    planner: VideoPlanner | OutsidePlanner
    steps: int
    adapter: Adapter | None = None

    def adapted_to(self, clips: Clips, encoder: FrameEncoder) -> "Generator":
        rng, generated, real = seeds.generator(seeds.Stream.ADAPTER), [], []
        for row in rng.permutation(len(clips.texts))[:MAX_ADAPTER_CLIPS]:
            stopping.check()
            clip = clips.frames[row]
            generated.append(encoder.features(self.keyframes(clips.texts[row], clip[0], rng)[1:]))
            real.append(encoder.features(clip[1:]))
        return Generator(self.planner, self.steps, Adapter.fit(np.stack(generated), np.stack(real)))

    def keyframes(self, text: str, frame: Array, rng: np.random.Generator) -> Array:
        return self.planner.plan(frame, text, rng, self.steps)

    def video(self, text: str, frame: Array, rng: np.random.Generator) -> Array:
        """All the frames that the model gives."""
        if isinstance(self.planner, OutsidePlanner):
            return self.planner.video(frame, text, rng)
        return self.planner.plan(frame, text, rng, self.steps)
