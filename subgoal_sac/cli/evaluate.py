"""`subgoal-sac evaluate`."""

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.evaluation.policies.options import Options


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_config(given)
    parsing.define_policy(given, "A file from `clone`, module:function, or ws://HOST:PORT.")
    flags.DEFINE_string("env_name", None, "Tasks or LIBERO suites, with commas between.", given)
    parsing.define_json(given)
    for name, field in Options.model_fields.items():
        define = flags.DEFINE_bool if field.annotation is bool else flags.DEFINE_string
        default = field.default if field.annotation is bool else str(field.default)
        define(name, default, field.description, given)
    parsed = parsing.parse("evaluate (--run=DIR | --policy=POLICY) [flags]", given, arguments)
    options = {name: given[name].value for name in Options.model_fields if given[name].present}
    policy = parsing.chosen_policy(given)

    from subgoal_sac.evaluation.evaluate import evaluate

    result = evaluate(
        policy, given.env_name, config=parsed.overrides, config_file=given.config, **options
    )
    if not given.json:
        del result["rollouts"]
        if len(result["tasks"]) == 1:
            del result["tasks"]
    parsing.show(result, given.json)
