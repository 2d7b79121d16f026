"""Videos and GIFs, one for each episode and camera."""

from collections.abc import Sequence
from pathlib import Path

from subgoal_sac.core.errors import UserError
from subgoal_sac.datasets.readers import clips, layout
from subgoal_sac.datasets.sources import Source

NAME, RANK = "videos", 90


def read(root: Path, files: Sequence[Path]) -> list[Source]:
    wanted, asides = clips.sort_out(root, files)
    found = clips.without_copies(clips.video_clips(root, wanted))
    if asides and not found:
        raise UserError(
            f"{root} holds only depth, masks or thumbnails, going by names such as {asides[0]}. "
            "If they are demos, set demos.path to a pattern, such as 'DIR/*.mp4' or "
            "'DIR/*/{frame}.png'."
        )
    clips.note_passed_over(files, found)
    return layout.episodes(root, found)
