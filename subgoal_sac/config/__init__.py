"""Every option, with its default and its limits."""

from subgoal_sac.config.demos import DemosConfig
from subgoal_sac.config.fields import Location, Rate, Section
from subgoal_sac.config.schema import (
    Config,
    DiffusionConfig,
    EmbeddingConfig,
    GuideConfig,
    Job,
    KeypointsConfig,
    PartsConfig,
    PlannerConfig,
    RenderConfig,
    RewardModelConfig,
    SacConfig,
    flatten,
)

__all__ = [
    "Config",
    "DemosConfig",
    "DiffusionConfig",
    "EmbeddingConfig",
    "GuideConfig",
    "Job",
    "KeypointsConfig",
    "Location",
    "PartsConfig",
    "PlannerConfig",
    "Rate",
    "RenderConfig",
    "RewardModelConfig",
    "SacConfig",
    "Section",
    "flatten",
]
