"""A user's own planner, tracker, controller or learner, named in `parts` as `module:function`."""

from typing import Any

import numpy as np

from subgoal_sac.agent import Controller, Parts, Planner, Tracker
from subgoal_sac.agents.sac import Sac
from subgoal_sac.config import PartsConfig
from subgoal_sac.core import user_code
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.plans import Event, Plan, Tracking

PROTOCOLS = {"planner": Planner, "tracker": Tracker, "controller": Controller}
RESULTS = {"plan": Plan, "start": Tracking, "step": tuple, "act": np.ndarray, "context": np.ndarray}


def replaced_parts(parts: Parts, config: PartsConfig) -> Parts:
    """Each function is given the built-in part, and returns the one that takes its place."""
    changes: dict[str, Any] = {}
    for kind, name in config.acting().items():
        function = user_code.load_function(name)
        with user_code.blamed(name):
            part = function(getattr(parts, kind))
        methods = [method for method in RESULTS if method in vars(PROTOCOLS[kind])]
        if missing := [method for method in methods if not hasattr(part, method)]:
            raise UserError(f"{name} must return a {kind}, which has {' and '.join(missing)}.")
        changes[kind] = _Checked(name, part)
    return parts._replace(**changes)


class UsersLearner:
    """It trains the built-in one's `average`, which is the actor that acts."""

    def __init__(self, name: str, built_in: Sac) -> None:
        self._name, function = name, user_code.load_function(name)
        with user_code.blamed(name):
            self._part = function(built_in)
        if not all(hasattr(self._part, each) for each in ("update", "state", "load_state")):
            raise UserError(
                f"{name} must return a learner, which has update, state and load_state."
            )

    def __getattr__(self, method: str) -> Any:
        return user_code.blamed(self._name)(getattr(self._part, method))


class _Checked:
    """Names the user's function in any error of the part that it returned."""

    def __init__(self, name: str, part: object) -> None:
        self._name, self._part = name, part

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: Any) -> Any:
            with user_code.blamed(self._name):
                result = getattr(self._part, method)(*arguments)
            kinds = list(map(type, result)) if method == "step" and type(result) is tuple else []
            if not isinstance(result, RESULTS[method]) or kinds not in ([], [Tracking, Event]):
                wanted = "Tracking and an Event" if method == "step" else RESULTS[method].__name__
                raise UserError(f"The {method} of {self._name} must return a {wanted}.")
            return result

        return call
