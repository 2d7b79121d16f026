"""Which demos a run reads, and how."""

from typing import Annotated, Literal

from pydantic import Field

from subgoal_sac.config.fields import Location, Names, Section


class DemosConfig(Section):
    path: Location = ""
    episodes: Annotated[int, Field(ge=1, le=1000)] = 20
    cache_dir: Location = "datasets"
    camera: Names = "auto"
    flip: Literal["none", "vertical", "horizontal", "both"] = "none"
    swap_colours: bool = False
    check: bool = True
    use_actions: bool = False
