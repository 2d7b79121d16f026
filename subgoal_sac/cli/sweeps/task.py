"""One run of a sweep, as submitit executes it."""

import os
import signal
import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path

import submitit

from subgoal_sac.cli.sweeps import states
from subgoal_sac.config import Job
from subgoal_sac.core import console, stopping, storage
from subgoal_sac.core.errors import UserError
from subgoal_sac.runs import grid, run_files

ENCODER = Path("encoder", "name.txt")


@dataclass
class Task(submitit.helpers.Checkpointable):
    job: Job
    device: str
    sweep: Path  # its folder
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

            if self.job.config.encoder.name == "auto":
                self._share_encoder()
            launch(self.job, self.device, resume=True)
        except Exception as error:
            text = str(error) if isinstance(error, UserError) else traceback.format_exc()
            storage.write_text(self.job.folder / states.ERROR, text)
            sys.exit(f"Error: {text}")

    def _share_encoder(self) -> None:
        """The first run chooses for all, since the hub may answer one run and not the next."""
        from subgoal_sac.perception.encoders import backbones

        note = self.sweep / ENCODER
        with storage.exclusive(note.parent, wait=True):
            if not note.exists():  # A sweep of an earlier release has runs, but no note.
                runs = grid.expected_runs(self.sweep / grid.MANIFEST)
                begun = (run_files.read_config(r) for r in runs if (r / run_files.CONFIG).exists())
                used = (name for job, name in begun if job.config.encoder.name == "auto")
                storage.write_text(note, next(used, "") or backbones.available_default())
        os.environ[backbones.AUTO_VARIABLE] = note.read_text().strip()
