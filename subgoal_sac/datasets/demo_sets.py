"""What a task's demos give a learner: keyframes at once, and features once there is an encoder."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from subgoal_sac.config import Config
from subgoal_sac.config.demos import READING_KEYS
from subgoal_sac.core import console
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.cores import usable_cores
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.keyframes import keyframes, moving
from subgoal_sac.core.records import Demo
from subgoal_sac.datasets.demos import Demos
from subgoal_sac.datasets.endings import without_idle_ends
from subgoal_sac.datasets.matching import mismatches
from subgoal_sac.datasets.readers import find_episodes
from subgoal_sac.datasets.recording import cached_recording
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.perception.encoders import projection
from subgoal_sac.perception.encoders.backbones import Backbone, load_backbone
from subgoal_sac.perception.encoders.features import FeatureEncoder
from subgoal_sac.perception.encoders.frozen import FrozenEncoder
from subgoal_sac.perception.encoders.selection import choose_encoder

log = logging.getLogger(__name__)

MAX_WORKERS = 4
LABELLED_FRAMES_PER_STEP = 0.8  # of the time limit in agent steps; about one for each waypoint
SAMPLED_FRAMES = 500  # for the projection; a set's raw features might not fit in memory


def open_demos(config: Config, pool: EnvPool | None, recorded: Path | None = None) -> Demos:
    """The user's, aligned with the pool's camera; or else those `recorded`, or the expert's."""
    options = config.demos_as_read
    if options.path:
        path = Path(options.path)
    elif unused := options.changed(*READING_KEYS):
        raise UserError(
            "Without demos.path, recorded demos are used as they are. "
            f"Set demos.path, or leave out {unused}."
        )
    elif recorded:
        path = recorded
    elif pool is None:
        raise UserError("Set demos.path, or name a task whose scripted expert makes the demos.")
    else:
        path = cached_recording(pool, options.episodes, Path(options.cache_dir)).folder
    sources, checked = find_episodes(path, options.reader)[1], bool(options.path) and options.check
    demos = Demos(sources, options, config.render.image_size, pool, align=checked)
    if demos.left_out and not options.path:
        raise UserError(f"The recording in {path} is damaged. Delete it, and it is made again.")
    if len(demos.available) > len(demos):
        log.info("Using %d of %d demos; see demos.episodes.", len(demos), len(demos.available))
    if pool and checked and (problems := mismatches(demos, pool)):
        raise UserError(f"{path} does not match the simulator. {' '.join(problems)}")
    return demos


class DemoSet:
    """It passes over the demos, and never holds more than one of them."""

    def __init__(self, demos: Demos, config: Config) -> None:
        self.demos = demos
        self.text = demos.live.spec.text if demos.live else demos.sources[0].text
        self._times, clips, self.sample = [], [], []
        self.frames_to_label: list[Array] = []  # the frames that get pose labels
        self.times_to_label: list[Array] = []  # and their indices
        active = without_idle_ends if config.demos.path else moving
        self.late = np.array([source.name in demos.late for source in demos.sources])
        share = -(-SAMPLED_FRAMES // len(demos))
        for source, demo in zip(demos.sources, self._read("Reading demos"), strict=True):
            self._times.append(times := active(demo.frames))
            if len(times) < 2:
                raise UserError(f"Nothing moves in {source.name}.")
            clips.append(demo.frames[keyframes(times, config.sample_per_seq)])
            if config.has_waypoints:
                count = max(config.sample_per_seq, round(LABELLED_FRAMES_PER_STEP * config.horizon))
                self.times_to_label.append(keyframes(times, count))
                self.frames_to_label.append(demo.frames[self.times_to_label[-1]])
            self.sample += list(demo.frames[np.unique(keyframes(times, share))])
        self.clips = np.stack(clips)

    def encoded(self, encoder: FeatureEncoder) -> Iterator[tuple[Demo, Array, Array]]:
        """Each demo, its features while it moves, and those moments."""
        for demo, times in self.moving("Encoding demos"):
            yield demo, encoder.features(demo.frames[times]), times

    def moving(self, title: str) -> Iterator[tuple[Demo, Array]]:
        """Each demo, and the moments at which it moves."""
        return zip(self._read(title), self._times, strict=True)

    def _read(self, title: str) -> Iterator[Demo]:
        return console.track(self.demos, title, len(self.demos), "demos")


@contextmanager
def opened(config: Config, env_name: str | None) -> Iterator[list[DemoSet]]:
    """A demo set for each task, outside a run. Their simulators last as long as the context."""
    if not env_name:
        yield [DemoSet(open_demos(config, None), config)]
        return
    config.demos.check_suits(env_name)
    workers = min(usable_cores(config.cores), MAX_WORKERS)
    with EnvPool(config.env_settings(env_name), workers, workers) as pool:
        yield [DemoSet(open_demos(config, each), config) for each in pool.by_task()]


def chosen_backbone(config: Config) -> Backbone:
    return load_backbone(config.encoder.name, config.encoder.features, config.frame_shape)


def typical_frames(sets: Sequence[DemoSet]) -> Array:
    return np.concatenate([clip for demo_set in sets for clip in demo_set.clips])


def fitted_projection(
    encoder: FrozenEncoder, sets: Sequence[DemoSet], others: Sequence[Array], config: Config
) -> projection.Projection:
    """`others` are more frames that it should keep apart."""
    if not config.encoder.projection_dim:
        return projection.IDENTITY
    frames = [frame for demo_set in sets for frame in demo_set.sample][:: len(sets)]
    raw = encoder([*frames, *others], then=projection.IDENTITY)
    return projection.principal_components(raw, config.encoder.projection_dim)


def encoder_from_demos(
    sets: Sequence[DemoSet], config: Config, hardware: Hardware
) -> FeatureEncoder:
    """Fits the feature encoder on demos alone, where there are no episodes yet."""
    backbone, precision = chosen_backbone(config), config.encoder.precision
    encoder = choose_encoder(backbone, precision, typical_frames(sets), None, hardware)
    with hardware.all_cores():
        return FeatureEncoder(encoder, fitted_projection(encoder, sets, [], config))
