"""`subgoal-sac export`."""

from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("run", None, "The run's folder.", given, required=True)
    flags.DEFINE_string("out", None, "A new folder for the policy.", given, required=True)
    flags.DEFINE_bool("best", False, "Take the best policy, not the latest.", given)
    parsing.define_json(given)
    parsing.parse("export --run=DIR --out=DIR [flags]", given, arguments)

    from subgoal_sac.deploy.export import writer
    from subgoal_sac.runs.saved_models import models_of, read_state

    out = Path(given.out).expanduser().resolve()
    writer.check_empty(out)
    state = read_state(Path(given.run).expanduser(), given.best)
    writer.export(models_of(state, device="cpu")[1], out)
    steps = state.get("progress", state).get("sim_steps")  # best.pt keeps no progress.
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    report = {"folder": str(out), "sim_steps": steps, "megabytes": round(size / 1e6, 1)}
    parsing.show(report, given.json)
