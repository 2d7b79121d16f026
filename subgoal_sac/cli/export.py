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
    from subgoal_sac.runs.saved_models import load_models

    out = Path(given.out).expanduser().resolve()
    writer.check_empty(out)
    _, policy, _ = load_models(Path(given.run).expanduser(), given.best, device="cpu")
    writer.export(policy, out)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    parsing.show({"folder": str(out), "megabytes": round(size / 1e6, 1)}, given.json)
