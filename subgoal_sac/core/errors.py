"""Errors that the command line prints as a message, with no traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """The message names the cause and, where there is one, the fix."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known names, or nothing if none is near."""
    matches = difflib.get_close_matches(name, list(known), n=3, cutoff=0.5)
    return f" Did you mean {', '.join(matches)}?" if matches else ""


class ServerLost(UserError):
    """A policy's server cannot be reached, and may yet come back."""


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
