"""`subgoal-sac audit`."""

from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.core.tasks import canonical_name


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    flags.DEFINE_string("run", None, "The run's folder.", given, required=True)
    flags.DEFINE_string("env_name", None, "Which task, if the run has several.", given)
    flags.DEFINE_integer("episodes", 10, "Starts to try each behaviour from.", 1, 1000, given)
    flags.DEFINE_string(
        "demos", "", "Demos that the run has not seen, in place of an expert.", given
    )
    parsing.define_device(given)
    parsing.define_json(given)
    parsing.parse("audit --run=DIR [flags]", given, arguments)

    from subgoal_sac.evaluation.auditing import audit_run

    name = given.env_name and canonical_name(given.env_name)
    result = audit_run(
        Path(given.run).expanduser(), name, given.episodes, given.demos, given.device
    )
    parsing.show(result, given.json)
