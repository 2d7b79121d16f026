"""One run of a sweep, as submitit executes it."""

import os
import signal
import sys
import traceback
from dataclasses import dataclass, field

import submitit

from subgoal_sac.config import Job
from subgoal_sac.core.errors import UserError
from subgoal_sac.sweeps import states
from subgoal_sac.utils import console, stopping, storage


@dataclass
class Task(submitit.helpers.Checkpointable):
    job: Job
    device: str
    variables: dict[str, str | None] = field(default_factory=dict)  # None unsets one

    def __call__(self) -> None:
        for name, value in self.variables.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        # submitit would requeue on its signal at once. The run must be saved first.
        requeue = signal.getsignal(signal.SIGUSR2)
        stopping.install()
        try:
            with states.attempt(self.job.folder), console.messages():
                self._train()
        except stopping.Stopped as stop:
            if signal.SIGUSR2 in stopping.received and callable(requeue):
                requeue(signal.SIGUSR2, None)
            sys.exit(stop.exit_code)

    def _train(self) -> None:
        try:
            from subgoal_sac.training.launch import launch

            launch(self.job, self.device, resume=True)
        except Exception as error:
            text = str(error) if isinstance(error, UserError) else traceback.format_exc()
            storage.write_text(self.job.folder / states.ERROR, text)
            sys.exit(f"Error: {text}")
