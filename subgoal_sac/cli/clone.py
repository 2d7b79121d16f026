"""`subgoal-sac clone`."""

from pathlib import Path

from absl import flags

from subgoal_sac.cli import parsing
from subgoal_sac.config.loading import load_config
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.tasks import canonical_name


def run(arguments: list[str]) -> None:
    given = flags.FlagValues()
    parsing.define_config(given)
    parsing.define_device(given)
    flags.DEFINE_string("env_name", None, "The task, such as assembly.", given, required=True)
    flags.DEFINE_string("out", None, "The file to write, such as policy.pt.", given, required=True)
    flags.DEFINE_enum("observation", "image", ["image", "low_dim"], "What it sees.", given)
    flags.DEFINE_integer("history", 2, "Steps of observation.", 1, 64, given)
    flags.DEFINE_integer("horizon", 16, "Actions in a chunk.", 1, 256, given)
    flags.DEFINE_integer("updates", 6000, "Gradient steps.", 1, 10**7, given)
    flags.DEFINE_integer("seed", 0, "Decides every random draw.", 0, 2**32 - 1, given)
    parsed = parsing.parse("clone --env_name=TASK --out=FILE [flags]", given, arguments)
    task, out = canonical_name(given.env_name), Path(given.out).expanduser()
    config = load_config(given.config, {"demos.use_actions": "true"} | parsed.overrides)
    if not config.demos.use_actions:
        raise UserError("`clone` learns from the demos' actions. Leave out demos.use_actions.")
    config = config.for_task(task)
    if out.exists():
        raise UserError(f"{out} already exists. Choose another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)

    from subgoal_sac.evaluation.policies import cloning, diffusion_policy
    from subgoal_sac.runs.devices import prepare

    recipe = given.observation, given.history, given.horizon, given.updates, given.seed
    diffusion_policy.write(out, cloning.clone(task, config, prepare(given.device, config), *recipe))
    print(f"The policy is in {out}. Score it with: subgoal-sac evaluate --policy={out}")
