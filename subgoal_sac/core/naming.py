"""Sorts names as people number them, and shortens those that are too long."""

import hashlib
import re

MAX_FILE_NAME_BYTES = 255  # on ext4, XFS, APFS and NFS


def natural_order(name: object) -> list[str | int]:
    """A sort key that puts `demo_9` before `demo_10`."""
    parts = re.split(r"([0-9]+)", str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def shortened(name: str, limit: int = MAX_FILE_NAME_BYTES) -> str:
    """`name` if it fits in `limit` bytes, and else its beginning with a hash of the whole."""
    encoded = name.encode(errors="surrogateescape")
    if len(encoded) <= limit:
        return name
    digest = hashlib.sha256(encoded).hexdigest()[:12]
    return f"{encoded[: limit - len(digest) - 1].decode(errors='ignore')}-{digest}"
