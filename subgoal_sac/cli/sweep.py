"""`subgoal-sac sweep`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.cli.sweeps import local, slurm
from subgoal_sac.cli.sweeps.states import DUE, Status, status
from subgoal_sac.config import Job
from subgoal_sac.core import storage
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.task_sets import expand_sets
from subgoal_sac.runs import grid


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_training(given)
    flags.DEFINE_list("tasks", None, "Tasks with commas, or MT10 or MT50.", given, required=True)
    flags.DEFINE_list("presets", [], "Config files to run side by side, with commas.", given)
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
    if both := sorted(varied.keys() & parsed.overrides.keys()):
        raise UserError(f"Pass either --vary={both[0]} or --config.{both[0]}, not both.")
    options = _pairs("slurm", given.slurm)
    if options and given.executor != "slurm":
        raise UserError("--slurm options need --executor=slurm.")
    tasks, presets = expand_sets(given.tasks), _presets(given.presets, given.config)
    shared = {"num_envs": given.num_envs, "randomize_initial_state": given.randomize_initial_state}
    jobs = grid.expand(given.name, tasks, given.seeds, varied, presets, parsed.overrides, shared)
    folder = Path(jobs[0].config.save_dir, given.name)
    if given.status:
        _show_status(jobs, folder)
        return
    if given.executor == "local" and given.device not in ("auto", "cpu"):
        from subgoal_sac.runs.devices import find_device

        find_device(given.device)  # refused once here, not in every run
    with storage.exclusive(folder, wait=False):
        states, queued = _states(jobs), slurm.queued(jobs)
        _refuse_changes(states)
        grid.write_manifest(folder, jobs)
        left = [j for j in jobs if states[j.folder].state != "finished" and j.folder not in queued]
        due = [job for job in left if states[job.folder].state in DUE]
        try:
            if due and given.executor == "slurm":
                slurm.submit(due, given.device, given.jobs, folder / "logs", options)
            elif left and given.executor == "local":
                local.run_locally(left, given.device, given.jobs, folder / "logs")
        finally:
            states = _show(jobs)
    unfinished = {run for run, (state, _) in states.items() if state != "finished"}
    if given.executor == "slurm":
        unfinished -= slurm.queued(jobs)
    if unfinished:
        raise UserError(
            f"{len(unfinished)} of {len(jobs)} runs did not finish. See {folder / 'logs'}."
        )


def _presets(paths: Sequence[str], config: str | None) -> dict[str, str | None]:
    if not paths:
        return {"": config}
    if config:
        raise UserError("Pass either --config or --presets. --config.KEY changes every preset.")
    presets: dict[str, str | None] = {Path(path).stem: path for path in paths}
    if len(presets) < len(paths) or "" in presets:
        raise UserError("Each of --presets needs a file name of its own, which names its folder.")
    return presets


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, equals, value = text.removeprefix("config.").partition("=")
        if not equals or key in pairs:
            raise UserError(f"--{flag}={text}: write --{flag}=KEY=VALUE, once for each key.")
        pairs[key] = value
    return pairs


def _states(jobs: Sequence[Job]) -> dict[Path, Status]:
    queued = slurm.queued(jobs)
    states = {job.folder: status(job) for job in jobs}
    return states | {run: Status("queued") for run in queued if states[run].state in DUE}


def _show(jobs: Sequence[Job]) -> dict[Path, Status]:
    states = _states(jobs)
    for folder, (state, detail) in states.items():
        print(f"{state:9} {folder}  {detail}".rstrip())
    return states


def _show_status(jobs: Sequence[Job], folder: Path) -> None:
    """Fails if a run needs the user."""
    states = _show(jobs)
    _refuse_changes(states)
    if failed := sum(state == "failed" for state, _ in states.values()):
        raise UserError(f"{failed} of {len(jobs)} runs failed. See {folder / 'logs'}.")
    running = {run for run, (state, _) in states.items() if state == "running"}
    if (orphans := running - slurm.queued(jobs)) and not storage.is_held(folder):
        raise UserError(
            f"{len(orphans)} of {len(jobs)} runs are still going, but their sweep is not. "
            "Run it again: it waits for them, and does the rest."
        )


def _refuse_changes(states: Mapping[Path, Status]) -> None:
    if changed := [run for run, (state, _) in states.items() if state == "changed"]:
        raise UserError(
            f"{len(changed)} of {len(states)} runs were made with other settings. In {changed[0]}, "
            f"{states[changed[0]].detail}. Restore that, delete them, or use another --name."
        )
