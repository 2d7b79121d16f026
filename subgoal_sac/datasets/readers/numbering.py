"""Sorts pictures into clips: which number in a name counts frames, and which does not."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from subgoal_sac.datasets.readers import clips, media, names
from subgoal_sac.datasets.readers.clips import CAMERA_SLOT, FRAME_SLOT, Clip

log = logging.getLogger(__name__)

DECIMAL = re.compile(f"({names.NUMBER})")
INTEGER = re.compile(rf"({names.DATE}|\d+)")
FRAME_FOLDER = re.compile(rf"({names.FRAME.pattern})[-_]?\d+", re.IGNORECASE)
CLOCK = 10**9  # a number as large is a date, or seconds since 1970
FEW_FRAMES = 4  # so few may as well be cameras
STRAY_SHARE = 0.25  # of a folder's longest run; shorter ones are plots, goals or keyframes

Pieces = list[str]  # of a name: text at the even places, and numbers at the odd ones


def value(number: str) -> Decimal:
    return Decimal(number if re.fullmatch(r"\d+\.\d+", number) else re.sub(r"\D", "", number))


def picture_clips(root: Path, files: Sequence[Path]) -> list[Clip]:
    folders: dict[str, dict[str, dict[Path, str]]] = defaultdict(lambda: defaultdict(dict))
    for file in filter(media.is_picture, files):
        parts = clips.name_of(root, file).split("/")
        # As in `step_12/front.png`, the frame's number may stand in a folder's name.
        in_folder = FRAME_FOLDER.fullmatch(file.parent.name) and not INTEGER.search(file.stem)
        cut = -2 if in_folder else -1
        folder, stem = "".join(f"{part}/" for part in parts[:cut]), "/".join(parts[cut:])
        folders[folder][DECIMAL.sub("#", stem).casefold()][file] = stem
    found = []
    for folder, runs in folders.items():
        longest = max(map(len, runs.values()))
        for run in runs.values():
            if len(run) > max(1, STRAY_SHARE * longest):
                found += [clip for part in _by_suffix(run) for clip in _split(root, folder, part)]
    return found


def _by_suffix(run: dict[Path, str]) -> list[dict[Path, str]]:
    """`0.jpg` beside `0.png` is two runs, often colour and depth."""
    if len(set(run.values())) == len(run):
        return [run]
    suffixes = dict.fromkeys(file.suffix for file in run)
    return [{f: stem for f, stem in run.items() if f.suffix == suffix} for suffix in suffixes]


def _split(root: Path, folder: str, run: dict[Path, str]) -> Iterator[Clip]:
    """Takes pictures whose names differ only in their numbers."""
    numbers = INTEGER if _dot_separates(list(run.values())) else DECIMAL
    pieces = {file: numbers.split(stem) for file, stem in run.items()}
    if not (counters := _frame_places(root, folder, list(pieces.values()))):
        return
    found, spellings = defaultdict(list), dict[str, str]()
    for file, own in pieces.items():
        slots = dict.fromkeys(counters, "") | {counters[0]: FRAME_SLOT}
        name = "".join(slots.get(at, piece) for at, piece in enumerate(own))
        name = spellings.setdefault(name.casefold(), name)
        found[name].append(([value(own[at]) for at in counters], file))
    for name, frames in found.items():
        frames.sort()
        steps = [after[0][0] - before[0][0] for before, after in pairwise(frames)]
        gaps = [file for (_, file), step in zip(frames, steps, strict=False) if step > 1]
        if gaps and len(counters) == 1 and _counts(steps):
            log.warning("The frames' numbers have a gap after %s.", names.some(gaps))
        yield Clip(folder + name, [file for _, file in frames])


def _counts(steps: Sequence[Decimal]) -> bool:
    """Whether numbers mostly go up by one."""
    return sum(step == 1 for step in steps) > len(steps) / 2


def _dot_separates(stems: Sequence[str]) -> bool:
    """In `demo_1.007`, the part after the dot counts frames. A fraction would run up to 999."""
    fractions = defaultdict(list)
    for stem in stems:
        if not (found := re.search(r"(\d+)\.(\d+)", stem)):
            return False
        fractions[int(found[1])].append(found[2])
    groups = [sorted(fractions[whole], key=int) for whole in sorted(fractions)]
    counted = all(len(g) > 1 and int(g[-1]) - int(g[0]) == len(g) - 1 for g in groups)
    return counted and any(group[-1].strip("9") for group in groups[:-1])


def _frame_places(root: Path, folder: str, rows: Sequence[Pieces]) -> list[int]:
    """The places of the numbers that order frames. The others tell episodes or cameras apart."""
    first = rows[0]
    varying = [at for at in range(1, len(first), 2) if len({row[at] for row in rows}) > 1]

    def is_taken(at: int) -> bool:
        if re.search(f"{names.NUMBERED_CAMERA}$", first[at - 1] + first[at], re.IGNORECASE):
            return len({row[at] for row in rows}) <= names.MAX_CAMERAS
        return names.ends_with(first[at - 1], names.EPISODE, names.BATCH)

    free = [at for at in varying if not is_taken(at)]
    if len(free) < 2:
        return free or varying[-1:]
    for at in free:
        if names.ends_with(first[at - 1], names.FRAME):
            return [later for later in free if later >= at]
    fixed = [at for at in varying if at not in free]
    for index, at in enumerate(free):
        groups = defaultdict(list)
        for row in rows:
            groups[tuple(row[before] for before in fixed + free[:index])].append(value(row[at]))
        if any(len(set(group)) < len(group) for group in groups.values()):
            continue  # it repeats, so it cannot order frames alone
        if not index:
            return free  # the others are notes on each frame, such as a time or a reward
        steps = [b - a for group in groups.values() for a, b in pairwise(sorted(group))]
        counts = _counts(steps)
        if not counts and value(first[free[0]]) >= CLOCK:
            return free  # seconds, and their fraction
        restarts = len({min(group) for group in groups.values()}) == 1
        if (counts or restarts) and max(map(len, groups.values())) > min(FEW_FRAMES, len(groups)):
            return free[index:]
        break

    def pattern(slots: dict[int, str]) -> str:
        pieces = (slots.get(at, "*") if at in varying else piece for at, piece in enumerate(first))
        return re.sub("[^/]+", "*", folder) + "".join(pieces)

    raise clips.ambiguous(
        root,
        f"{folder}{''.join(first)} has several numbers that change",
        {
            "the last counts frames": pattern({free[-1]: FRAME_SLOT}),
            "the last is a camera": pattern({free[-2]: FRAME_SLOT, free[-1]: CAMERA_SLOT}),
        },
    )
