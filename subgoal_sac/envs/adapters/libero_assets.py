"""LIBERO's meshes, which its package leaves out."""

import logging
import os
from pathlib import Path

from subgoal_sac.core.errors import UserError, first_line

log = logging.getLogger(__name__)

VARIABLE = "LIBERO_ASSETS"
DATASET = "lerobot/libero-assets"
CACHE = "~/.cache/libero/assets"  # where LIBERO itself keeps them
COMPLETE = ".complete"


def locate(package: Path) -> Path:
    """The user's folder, or one in LIBERO's package, or else a whole download."""
    if chosen := os.environ.get(VARIABLE):
        folder = Path(chosen).expanduser().resolve()
    elif not (folder := package / "libero/assets").is_dir():
        folder = _download(Path(CACHE).expanduser())
    if not (folder / "scenes").is_dir():
        raise UserError(
            f"LIBERO's meshes are not in {folder}. Download the Hugging Face dataset {DATASET}, "
            f"and set {VARIABLE} to its folder."
        )
    return folder


def _download(folder: Path) -> Path:
    """Only a trainer comes here: a worker is told the folder, and may lack these imports."""
    import huggingface_hub

    from subgoal_sac.core import storage

    if (folder / COMPLETE).exists():
        return folder
    with storage.exclusive(folder, wait=True):
        if not (folder / COMPLETE).exists():
            log.info("Downloading LIBERO's meshes to %s", folder)
            try:
                huggingface_hub.snapshot_download(DATASET, repo_type="dataset", local_dir=folder)
                # Without a connection, that call passes off whatever is there as the whole.
                names = huggingface_hub.list_repo_files(DATASET, repo_type="dataset")
                if missing := [name for name in names if not (folder / name).exists()]:
                    raise FileNotFoundError(f"{missing[0]} did not arrive")
            except Exception as error:  # the hub passes on its HTTP library's errors
                raise UserError(
                    f"Cannot download {DATASET}: {first_line(error)}. Try again, which keeps what "
                    f"has arrived, or set {VARIABLE} to a folder that holds it."
                ) from None
            (folder / COMPLETE).touch()
    return folder
