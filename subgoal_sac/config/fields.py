"""The kinds of value that config keys take."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _expand_home(path: str) -> str:
    return str(Path(path).expanduser()) if path.startswith("~/") else path


def _tidy_list(names: str) -> str:
    return ",".join(name.strip() for name in names.split(","))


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
