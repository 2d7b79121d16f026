"""Success on the two faucets, when they are asked for in words that training never saw.

python benchmarks/paraphrases.py --run=DIR [--json]
"""

import json
from statistics import fmean

import yaml
from absl import app, flags

from subgoal_sac.api import evaluate

PARAPHRASES = {
    "faucet-open": [
        "get the tap running",
        "twist the handle so that water comes out",
        "please put the water on",
        "make the sink start flowing",
        "switch the tap on",
        "let the water flow",
        "rotate the faucet to its open position",
        "I need some water from the tap",
    ],
    "faucet-close": [
        "stop the tap from running",
        "twist the handle so that no water comes out",
        "please cut the water off",
        "make the sink stop dripping",
        "switch the tap off",
        "shut off the water",
        "rotate the faucet to its closed position",
        "I am done with the water, so shut the tap",
    ],
}

RUN = flags.DEFINE_string("run", None, "A run that has learned both faucets.", required=True)
JSON = flags.DEFINE_bool("json", False, "Print one JSON object.")


def success(task: str, instruction: str = "") -> float:
    return evaluate(RUN.value, task, instruction=instruction, stop_at_success=True)["success_rate"]


def main(_: list[str]) -> None:
    rates = {text: success(task, text) for task, texts in PARAPHRASES.items() for text in texts}
    trained = fmean(map(success, PARAPHRASES))
    result = {"as_trained": trained, "paraphrased": fmean(rates.values()), "paraphrases": rates}
    print(json.dumps(result) if JSON.value else yaml.safe_dump(result, sort_keys=False))


if __name__ == "__main__":
    app.run(main)
