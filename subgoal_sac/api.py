"""The public Python interface. docs/evaluate.md and docs/reward_models.md describe it."""

from subgoal_sac.envs.gymnasium_env import make_env
from subgoal_sac.errors import UserError
from subgoal_sac.policies.evaluation import evaluate
from subgoal_sac.rewards.robometer import Robometer
from subgoal_sac.rewards.wrappers import RewardWrapper, VectorRewardWrapper
from subgoal_sac.training.progress_model import SubgoalProgress

__all__ = [
    "RewardWrapper",
    "Robometer",
    "SubgoalProgress",
    "UserError",
    "VectorRewardWrapper",
    "evaluate",
    "make_env",
]
