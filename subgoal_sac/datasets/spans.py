"""Where a video's episode lies, between fades, frames of other episodes and the way home."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.keyframes import NOISE_LEVEL, keyframes, moving
from subgoal_sac.perception.appearance import changed
from subgoal_sac.perception.homography import FLAT, varies

FADED = "frames that are dark or fade"
FOREIGN = "a first or last frame of another episode"
HOMEWARD = "the robot's way home"
LEAST_FRAMES = 8  # in which something moves; fewer do not show what is usual
PART = 0.25  # the least contrast to restore, the least scenery, and the most that a cut takes off
CLEAR = 2 * NOISE_LEVEL  # a change that no codec makes
# Times the third largest step. In Meta-World, LIBERO and Push-T videos, the largest was under 2.2.
CUT = 2.5
WAVER = 0.1  # of its range, by which a robot may stray from its way home


class Fade(NamedTuple):
    toward: int  # black or white
    contrast: float  # the share that is left

    def undone(self, frame: Array) -> Array:
        levels = self.toward + (np.arange(256) - self.toward) / max(self.contrast, PART)
        return levels.round().clip(0, 255).astype(np.uint8)[frame]


class Span(NamedTuple):
    start: int
    stop: int
    removed: int  # frames, at both ends
    fades: Mapping[int, Fade]  # by frame
    reasons: list[str]

    def relit(self, frames: Iterable[Array]) -> Iterator[Array]:
        return (self.fades[t].undone(x) if t in self.fades else x for t, x in enumerate(frames))


def find_span(frames: Array) -> Span:
    """`frames` are thumbnails, which it changes."""
    start, stop, fades = _without_fades(frames)
    reasons = [FADED] if fades or stop - start < len(frames) else []
    for reason, narrow in (FOREIGN, _between_cuts), (HOMEWARD, _before_the_way_home):
        if len(moving(kept := frames[start:stop])) >= LEAST_FRAMES:
            first, last = narrow(kept)
            start, stop = start + first, start + last
            reasons += [reason] * (last - first < len(kept))
    return Span(start, stop, len(frames) - (stop - start), fades, reasons)


def _without_fades(frames: Array) -> tuple[int, int, dict[int, Fade]]:
    """A fade shifts all of the scenery. Where it overlaps the action, it is undone in `frames`."""
    usual, scenery = _usual_scene(frames)
    good = [t for t, x in enumerate(frames) if not _shift(x[scenery], usual[scenery])]
    if not good or scenery.mean() < PART:
        return 0, len(frames), {}
    ends, fades = [good[0], good[-1]], {}
    for side, outward in enumerate([range(good[0])[::-1], range(good[-1] + 1, len(frames))]):
        for time in outward:
            toward = 255 * (_shift(frames[time][scenery], usual[scenery]) > 0)
            left, full = (np.abs(x[scenery] - float(toward)) + 1 for x in (frames[time], usual))
            fades[time] = fade = Fade(toward, np.median((left / full)[full >= np.median(full)]))
            frames[time] = frame = fade.undone(frames[time])
            if fade.contrast < PART or changed(frame, usual, CLEAR)[scenery].mean() > PART / 2:
                break
            noise = NOISE_LEVEL + NOISE_LEVEL / fade.contrast  # Undoing it has raised the codec's.
            if changed(frame, frames[ends[side]], noise).any():
                ends[side] = time
    return ends[0], ends[1] + 1, {t: fade for t, fade in fades.items() if ends[0] <= t <= ends[1]}


def _usual_scene(frames: Array) -> tuple[Array, Array]:
    """The picture while something moves in steady light, and the pixels that stay as they are."""
    steady = [t for s, t in pairwise(moving(frames)) if not _shift(frames[t], frames[s])]
    if len(steady) >= LEAST_FRAMES / 2:
        samples = frames[keyframes(np.array(steady), 2 * LEAST_FRAMES)]
        usual = np.median(samples, axis=0)
        if lit := [sample for sample in samples if not _shift(sample, usual)]:
            return usual, ~varies(np.stack(lit))
    return frames[0], np.zeros(frames.shape[1:3], bool)


def _shift(frame: Array, other: Array) -> int:
    """1 if most pixels have grown brighter together, and -1 if darker; of those that can."""
    new, old = (x.max(axis=-1).astype(np.float32) for x in (frame, other))
    for sign, free in (-1, old > CLEAR), (1, old < 255 - NOISE_LEVEL):
        if (
            free.size
            and free.mean() > PART / 2
            and np.mean(sign * (new - old)[free] > FLAT) > 1 - PART
        ):
            return sign
    return 0


def _between_cuts(frames: Array) -> tuple[int, int]:
    """A cut changes far more than any step does, and a good part of what the episode does."""
    jumps = np.array([_distance(*pair) for pair in pairwise(frames)])
    usual = np.sort(jumps)[-3]  # Each end may have a cut.
    extent = max(_distance(frames[len(frames) // 2], x) for x in keyframes(frames, LEAST_FRAMES))
    cuts = 1 + np.flatnonzero(jumps > max(CUT * usual, PART * extent))
    reach = PART * len(frames)
    start = max(cuts[cuts <= reach], default=0)
    return int(start), int(min(cuts[cuts >= len(frames) - reach], default=len(frames)))


def _distance(frame: Array, other: Array) -> float:
    """The blur lets it grow with the way that a thing has gone, also past its own size."""
    change = np.subtract(frame, other, dtype=np.float32) * changed(frame, other)[..., None]
    return float(np.abs(cv2.GaussianBlur(change, (0, 0), len(frame) / NOISE_LEVEL)).sum())


def _before_the_way_home(frames: Array) -> tuple[int, int]:
    """The last stretch in which the robot only comes nearer, and nothing that lasts is changed.

    A robot that ends away from its start is itself a lasting change, so it loses nothing. Nor does
    a video without any such change, since its task may be the trip out and back.
    """
    first, last = frames[0], frames[-1]
    lasting = _unmatched(first, last) | _unmatched(last, first)
    if not lasting.any():
        return 0, len(frames)

    def spread(frame: Array) -> float:
        places = np.argwhere(changed(frame, last))
        return float(np.linalg.norm(places - places.mean(axis=0))) if len(places) else 0.0

    turn, farthest = len(frames) - 1, 0.0
    widest = max(map(spread, keyframes(frames, LEAST_FRAMES)))
    for time, frame in reversed(list(enumerate(frames))):
        if (changed(frame, last) & lasting).any() or (
            gone := spread(frame)
        ) < farthest - WAVER * widest:
            break
        if gone > farthest:
            turn, farthest = time, gone
    is_home = changed(first, last).sum() < changed(frames[turn], last).sum() / 2
    is_a_way = is_home and len(moving(frames[turn:])) >= LEAST_FRAMES / 2
    return 0, turn + 1 if is_a_way and turn >= PART * len(frames) else len(frames)


def _unmatched(frame: Array, other: Array) -> Array:
    """The pixels with no like near their place in `other`. No robot comes back quite exactly."""
    low, high = (each(other, np.ones((5, 5))) for each in (cv2.erode, cv2.dilate))
    return changed(frame, frame.clip(low, high))
