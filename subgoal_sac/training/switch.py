"""When plans turn from demos' to generated ones."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from subgoal_sac.config import Config
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.models.learned import Models
from subgoal_sac.video_planner.outside import try_planner
from subgoal_sac.video_planner.text import load_encoder

log = logging.getLogger(__name__)

RECENT = 20  # training episodes
WHILE_EXPLORING = 1 / 3  # of its success, which a policy keeps at least under exploration noise


@dataclass
class Switch:
    due: bool = False
    check_due: bool = False  # stored, so that a stop in the middle of a check repeats it
    refit_due: bool = False  # likewise, for a refit of the planner
    at_step: int = 0
    validation: float = 0.0  # success just before it, and then the best since
    recent: list[bool] = field(default_factory=list)  # whether each training episode was solved

    def needed(self, models: Models, collecting: bool) -> float:
        """The validation success that would switch plans, or end the run. Above 1, none would."""
        config = models.config
        if models.switched:
            return config.stop_when_solved or math.inf
        return max(threshold(models), collecting * config.practice.early_switch)

    def note(self, solved: bool) -> None:
        self.recent = [*self.recent, solved][-RECENT:]

    def worth_checking(self, models: Models, collecting: bool) -> bool:
        """A validation costs more steps than lie between two, so training must give some hope."""
        hope = sum(self.recent) >= WHILE_EXPLORING * threshold(models) * len(self.recent)
        return self.needed(models, collecting) <= 1 and (hope or models.switched)

    def review(self, validation: float, models: Models, collecting: bool) -> None:
        """Notes whether a validation on the demos' plans earns the switch."""
        if models.switched:
            self.validation = max(self.validation, validation)
        else:
            self.due, self.validation = validation >= self.needed(models, collecting), validation

    def unless_collapsed(self, validation: float, models: Models) -> Models:
        """If success has collapsed since the switch, plans go back to the demos'."""
        if models.switched and validation < self.validation - models.config.switch.collapse:
            log.warning(
                "Success fell from %.2f to %.2f: back to demos", self.validation, validation
            )
            return replace(models, switched=False)
        return models


def threshold(models: Models) -> float:
    """Demos whose paths cannot be moved to the objects never lead to a success, so by default a
    run does not wait for one on their plans."""
    asked = models.config.threshold_for_vgen
    stuck = any(task.prior and not task.prior.holds for task in models.tasks)
    return 0 if stuck and asked == Config.model_fields["threshold_for_vgen"].default else asked


def check_planner(config: Config, pools: Sequence[EnvPool], hardware: Hardware) -> None:
    """What the switch will need is tried now, and not after hours of training."""
    if config.planner.source:
        frame, text = pools[0].call("reset", 0).frame, pools[0].spec.text
        with hardware.all_cores():
            try_planner(config.planner, config.sample_per_seq, hardware.device, frame, text)
    elif len(pools) > 1 and config.threshold_for_vgen <= 1:
        load_encoder(config.planner.text_encoder)
