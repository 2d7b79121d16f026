"""`subgoal-sac sweep`."""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from subgoal_sac import storage
from subgoal_sac.cli import parsing
from subgoal_sac.config import Job
from subgoal_sac.errors import UserError
from subgoal_sac.experiments import grid, local, slurm
from subgoal_sac.tasks import canonical_name


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_training(given)
    flags.DEFINE_list("tasks", None, "Tasks, with commas between.", given, required=True)
    flags.DEFINE_list("seeds", "0,1,2", "Seeds, with commas between.", given)
    flags.DEFINE_multi_string("vary", [], "KEY=A,B: config values to try. May be repeated.", given)
    flags.DEFINE_string("name", "sweep", "The sweep's folder in save_dir.", given)
    flags.DEFINE_enum("executor", "local", ["local", "slurm"], "Where runs go.", given)
    flags.DEFINE_integer("jobs", None, "The most runs at once.", 1, flag_values=given)
    flags.DEFINE_multi_string("slurm", [], "KEY=VALUE, as partition=gpu. May be repeated.", given)
    flags.DEFINE_bool("status", False, "Only show how the runs stand.", given)
    parsed = parsing.parse("sweep --tasks=A,B [flags]", given, arguments)
    varied = {key: values.split(",") for key, values in _pairs("vary", given.vary).items()}
    if "save_dir" in varied:
        raise UserError("A sweep lives in one save_dir, so that cannot be varied.")
    options = _pairs("slurm", given.slurm)
    if options and given.executor != "slurm":
        raise UserError("--slurm options need --executor=slurm.")
    tasks = [canonical_name(task) for task in given.tasks]
    shared = {"num_envs": given.num_envs, "randomize_initial_state": given.randomize_initial_state}
    jobs = grid.expand(
        given.name, tasks, given.seeds, varied, given.config, parsed.overrides, shared
    )
    folder = Path(jobs[0].config.save_dir, given.name)
    if given.status:
        _show(jobs)
        return
    if given.executor == "local" and given.device not in ("auto", "cpu"):
        from subgoal_sac.training.hardware import find_device

        find_device(given.device)  # refused once here, not in every run
    with storage.exclusive(folder, wait=False):
        grid.write_manifest(folder, jobs)
        states = _states(jobs)
        due = [job for job in jobs if states[job.folder][0] in ("new", "stopped", "failed")]
        try:
            if due and given.executor == "slurm":
                slurm.submit(due, given.device, given.jobs, folder / "logs", options)
            elif due:
                local.run_locally(due, given.device, given.jobs, folder / "logs")
        finally:
            states = _show(jobs)
    if left := sum(state in ("new", "stopped", "failed") for state, _ in states.values()):
        raise UserError(f"{left} of {len(jobs)} runs did not finish. See {folder / 'logs'}.")


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.removeprefix("config.").partition("=")
        if not equals or key in pairs:
            raise UserError(f"--{flag}={text}: write --{flag}=KEY=VALUE, once for each key.")
        pairs[key] = value
    return pairs


def _states(jobs: Sequence[Job]) -> dict[Path, tuple[str, str]]:
    queued = slurm.queued(jobs)
    states = {job.folder: grid.status(job) for job in jobs}
    waiting = {f for f in queued if states[f][0] not in ("running", "finished")}
    return states | dict.fromkeys(waiting, ("queued", ""))


def _show(jobs: Sequence[Job]) -> dict[Path, tuple[str, str]]:
    states = _states(jobs)
    for folder, (state, detail) in states.items():
        print(f"{state:9} {folder}  {detail}".rstrip())
    return states
