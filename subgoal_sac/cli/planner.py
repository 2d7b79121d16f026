"""`subgoal-sac planner`."""

from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.config.loading import load_config
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.tasks import canonical_names

USAGE = "planner (train | sample | score) [flags]"
EPISODES = {"train": 0, "sample": 4, "score": 50}


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_config(given)
    parsing.define_device(given)
    parsing.define_json(given)
    flags.DEFINE_string("env_name", None, "The task, or several with commas.", given)
    flags.DEFINE_string("out", None, "train: the planner's folder. sample: the pictures'.", given)
    flags.DEFINE_string("planner", None, "Short for --config.planner.source.", given)
    flags.DEFINE_string("run", None, "Take the planner of this run.", given)
    flags.DEFINE_string("text", "", "sample: the text, if not the task's.", given)
    flags.DEFINE_integer(
        "episodes", None, "Held-out starts: 4 to sample, 50 to score.", 1, 1000, given
    )
    parsed = parsing.parse(USAGE, given, arguments, positional=True)
    if len(parsed.positional) != 1 or (action := parsed.positional[0]) not in EPISODES:
        raise UserError(f"Say what to do. Usage: subgoal-sac {USAGE}")
    source = {"planner.source": given.planner} if given.planner else {}
    config = load_config(given.config, parsed.overrides | source)
    env_name = given.env_name and canonical_names(given.env_name)
    config = config.for_task(env_name) if env_name else config
    if action != "score" and not given.out:
        raise UserError(f"planner {action} needs a folder. Pass --out.")
    if action == "train" and (given.run or config.planner.source):
        raise UserError("planner train starts afresh, from demos: it takes no --run or --planner.")
    if given.run and (env_name or given.config or parsed.overrides or source):
        raise UserError("A run has its own tasks, config and planner. Pass --run without them.")
    if not (env_name or given.run or (action == "train" and config.demos.path)):
        other = "--config.demos.path" if action == "train" else "--run"
        raise UserError(f"planner {action} needs --env_name or {other}.")
    unused = {"train": ("text", "episodes"), "sample": (), "score": ("text", "out")}[action]
    if typed := [f"--{name}" for name in unused if given[name].present]:
        raise UserError(f"planner {action} takes no {' or '.join(typed)}.")
    out, episodes = Path(given.out or "").expanduser(), given.episodes or EPISODES[action]

    from subgoal_sac.cli import planner_jobs
    from subgoal_sac.runs.devices import prepare

    if action == "train":
        planner_jobs.train(env_name, config, prepare(given.device, config), out)
        parsing.show({"planner": str(out)}, given.json)
        return
    if given.run:
        subject = planner_jobs.from_run(Path(given.run).expanduser(), given.device)
    else:
        subject = planner_jobs.from_demos(env_name, config, prepare(given.device, config))
    if action == "score":
        parsing.show(planner_jobs.score(subject, episodes), given.json)
    else:
        planner_jobs.sample(subject, episodes, given.text, out)
        parsing.show({"samples": str(out)}, given.json)
