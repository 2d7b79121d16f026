"""The kinds of value that config keys take."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from ruamel.yaml.nodes import Node

from subgoal_sac.core.errors import UserError

MAX_CHARACTERS, MAX_DEPTH = 100_000, 64  # A run's config.yaml has about 4,000 and 4.


def check_size(tree: Any, name: str) -> None:
    """Counts a part each time that it is referred to, as all that later reads `tree` would."""
    left, waiting = MAX_CHARACTERS, [(tree, 0)]
    while waiting:
        part, depth = waiting.pop()
        part = part.value if isinstance(part, Node) else part
        part = [*part.items()] if isinstance(part, Mapping) else part
        left -= len(part) if isinstance(part, str | bytes | list | tuple) else 0
        if left < 0 or depth > MAX_DEPTH:
            raise UserError(
                f"{name} is too large or too deeply nested for a config, or refers to itself. "
                f"With any aliases written out, it may have {MAX_CHARACTERS:,} characters."
            )
        if isinstance(part, list | tuple):
            waiting += [(each, depth + 1) for each in part]


def _expand_home(path: str) -> str:
    return str(Path(path).expanduser()) if path.startswith("~/") else path


def _tidy_list(names: str) -> str:
    return ",".join(name.strip() for name in names.split(","))


def _json_object(text: str) -> str:
    try:
        values = json.loads(text)
    except RecursionError:
        raise ValueError("its JSON is too deeply nested") from None
    check_size(values, f"The JSON {text[:20]}...")
    if not isinstance(values, dict):
        raise ValueError("it must be a JSON object")
    return text


JsonObject = Annotated[str, AfterValidator(_json_object)]
Steps = Annotated[int, Field(ge=1, le=10**10)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Small = Annotated[int, Field(ge=1, le=64)]
Width = Annotated[int, Field(ge=1, le=8192)]
Rate = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Location = Annotated[str, AfterValidator(_expand_home)]
Names = Annotated[str, AfterValidator(_tidy_list)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
