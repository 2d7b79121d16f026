"""The order in which people number things."""

import re


def natural_order(name: object) -> list[str | int]:
    """A sort key that puts `demo_9` before `demo_10`."""
    parts = re.split(r"([0-9]+)", str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
