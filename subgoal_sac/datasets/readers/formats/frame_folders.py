"""Folders of numbered pictures, as AVDC, XIRL, RLBench and Bridge keep them."""

from collections.abc import Sequence
from pathlib import Path

from subgoal_sac.datasets.readers import clips, layout, numbering
from subgoal_sac.datasets.sources import Source

NAME, RANK = "frame folders", 80
DEPTH_MODES = ("I", "F")  # how Pillow's names for pixels of 16 bits and more begin


def read(root: Path, files: Sequence[Path]) -> list[Source]:
    wanted, _ = clips.sort_out(root, files)
    found = clips.without_copies(numbering.picture_clips(root, wanted))
    found = [clip for clip in found if not clip.mode.startswith(DEPTH_MODES)] or found
    if not found or _illustrate(found, clips.video_clips(root, wanted)):
        return []
    clips.note_passed_over(files, found)
    return layout.episodes(root, found)


def _illustrate(pictures: Sequence[clips.Clip], videos: Sequence[clips.Clip]) -> bool:
    """Whether the pictures are only a few stills or plots, and the videos are the demos."""
    if len(pictures) > len(videos):
        return False
    return 2 * sum(len(clip.files) for clip in pictures) < sum(clip.length for clip in videos)
