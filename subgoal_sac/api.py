"""The public Python interface. docs/architecture.md says where each name is described."""

from subgoal_sac.core.errors import UserError
from subgoal_sac.envs.gymnasium_env import make_env
from subgoal_sac.evaluation.evaluate import evaluate
from subgoal_sac.experiments.from_python import train
from subgoal_sac.policies.stepwise import load_policy
from subgoal_sac.rewards.robometer import Robometer
from subgoal_sac.rewards.wrappers import RewardWrapper, VectorRewardWrapper
from subgoal_sac.serving.progress_model import SubgoalProgress

__all__ = [
    "RewardWrapper",
    "Robometer",
    "SubgoalProgress",
    "UserError",
    "VectorRewardWrapper",
    "evaluate",
    "load_policy",
    "make_env",
    "train",
]
