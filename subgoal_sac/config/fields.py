"""The kinds of value that config keys take."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _expand_home(path: str) -> str:
    return str(Path(path).expanduser()) if path.startswith("~/") else path


def _tidy_list(names: str) -> str:
    return ",".join(name.strip() for name in names.split(","))


def _json_object(text: str) -> str:
    if not isinstance(json.loads(text), dict):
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
