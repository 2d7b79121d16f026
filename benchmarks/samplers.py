"""Each chunk sampler's success with a diffusion policy, with and without noise, as a table.

python benchmarks/samplers.py --policy=policy.pt --out=samplers
"""

from pathlib import Path
from typing import Any, get_args

import torch
from absl import app, flags

from subgoal_sac.api import evaluate
from subgoal_sac.policies.samplers import Name

POLICY = flags.DEFINE_string("policy", None, "A file from `subgoal-sac clone`.", required=True)
OUT = flags.DEFINE_string("out", "samplers", "Results are kept here, so that it can go on.")
EPISODES = flags.DEFINE_integer("episodes", 100, "Starts for each cell.", 1)
EXECUTE = flags.DEFINE_integer("execute", 8, "Actions run from each chunk.", 1)
NOISE = flags.DEFINE_float("noise", 1.0, "Of the second column.", 0)


def cell(sampler: str, noise: float) -> str:
    out = str(Path(OUT.value, f"{sampler}-{noise:g}"))
    options: dict[str, Any] = {"episodes": EPISODES.value, "execute": EXECUTE.value, "out": out}
    result = evaluate(POLICY.value, sampler=sampler, noise=noise, **options)
    return "{success_rate:.0%} ({success_low:.0%} to {success_high:.0%})".format_map(result)


def main(_: list[str]) -> None:
    torch.set_num_threads(1)
    print(f"| Sampler | No noise | `--noise={NOISE.value:g}` |\n|---|---|---|")
    for sampler in get_args(Name):
        print(f"| `{sampler}` | {cell(sampler, 0)} | {cell(sampler, NOISE.value)} |", flush=True)


if __name__ == "__main__":
    app.run(main)
