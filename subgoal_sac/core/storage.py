"""Writing files so that neither a crash nor a second process can spoil them."""

import csv
import hashlib
import io
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from subgoal_sac.core import stopping
from subgoal_sac.core.errors import UserError

log = logging.getLogger(__name__)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]], first: Sequence[str] = ()) -> None:
    """The columns are `first`, and then any others that the rows have."""
    text, columns = io.StringIO(), dict.fromkeys([*first, *(key for row in rows for key in row)])
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


@contextmanager
def exclusive(folder: Path, *, wait: bool) -> Iterator[None]:
    """Holds a folder against other processes. The system frees the lock if this one dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=1)  # `is_held` takes it for a moment
    except filelock.Timeout:
        if not wait:
            raise UserError(
                f"Another process is using {folder}. Stop it, or choose another folder."
            ) from None
        log.info("Waiting for another process to fill %s", folder)
    while not lock.is_locked:
        stopping.check()
        with suppress(filelock.Timeout):
            lock.acquire(timeout=0.5)
    try:
        yield
    finally:
        lock.release()


def is_held(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    try:
        with filelock.FileLock(folder / ".lock", blocking=False):
            return False
    except filelock.Timeout:
        return True


def fingerprint(settings: object, *contents: bytes) -> str:
    """A short cache key for JSON-like settings and raw data."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for content in contents:
        digest.update(content)
    return digest.hexdigest()[:12]


def tree_fingerprint(tree: Any) -> str:
    """Of nested mappings and lists that hold arrays and plain values, under any keys."""
    if isinstance(tree, Mapping):
        return fingerprint({repr(key): tree_fingerprint(value) for key, value in tree.items()})
    if isinstance(tree, list | tuple):
        return fingerprint([tree_fingerprint(value) for value in tree])
    if not hasattr(tree, "dtype"):
        return fingerprint(repr(tree))
    if hasattr(tree, "detach"):  # NumPy lacks some of torch's floats, such as bfloat16.
        tree = (tree.double() if tree.is_floating_point() else tree).numpy(force=True)
    return fingerprint([str(tree.dtype), tree.shape], tree.tobytes())


def check_format(path: Path, found: object, supported: int) -> None:
    if found != supported:
        raise UserError(
            f"{path} has format version {found}, but this subgoal-sac reads version {supported}. "
            "Upgrade subgoal-sac."
        )
