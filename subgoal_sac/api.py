"""The public Python interface. docs/reference.md describes each name."""

from subgoal_sac.agent import Controller, Planner, Tracker
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.plans import Event, Observation, Plan, Situation, Tracking, Waypoints
from subgoal_sac.deploy.progress_model import SubgoalProgress
from subgoal_sac.deploy.stepwise import load_policy
from subgoal_sac.envs.gymnasium_env import make_env
from subgoal_sac.evaluation.evaluate import evaluate
from subgoal_sac.rewards.robometer import Robometer
from subgoal_sac.rewards.wrappers import RewardWrapper, VectorRewardWrapper
from subgoal_sac.training.from_python import train

__all__ = [
    "Controller",
    "Event",
    "Observation",
    "Plan",
    "Planner",
    "RewardWrapper",
    "Robometer",
    "Situation",
    "SubgoalProgress",
    "Tracker",
    "Tracking",
    "UserError",
    "VectorRewardWrapper",
    "Waypoints",
    "evaluate",
    "load_policy",
    "make_env",
    "train",
]
