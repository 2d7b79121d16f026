"""Which task a text asks for."""

import pytest

from subgoal_sac.config import PlannerConfig
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.instructions import INSTRUCTIONS, contradicts, is_about_another_thing
from subgoal_sac.video_planner.text import nearest_text

ENCODER = PlannerConfig().text_encoder
FAUCETS = ["faucet open", "faucet close"]
KNOWN = ["door open", "door close", "drawer open", "drawer close", "handle press", "handle pull"]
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


@pytest.mark.slow
def test_paraphrases_find_their_faucet():
    for index, texts in enumerate(PARAPHRASES.values()):
        assert {text: nearest_text(ENCODER, FAUCETS, text) for text in texts} == dict.fromkeys(
            texts, index
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("close the open door", "door close"),
        ("open the closed door", "door open"),
        ("push the drawer in", "drawer close"),
        ("slide the drawer out", "drawer open"),
        ("raise the handle", "handle pull"),
    ],
)
def test_the_verb_decides_between_opposites(text, task):
    assert KNOWN[nearest_text(ENCODER, KNOWN, text)] == task


@pytest.mark.slow
@pytest.mark.parametrize(
    ("known", "text", "message"),
    [
        (KNOWN, "do not open the door", "what not to do"),
        (KNOWN, "Don\u2019t close the drawer!", "what not to do"),
        (KNOWN, "stop the door from opening", "what not to do"),
        (KNOWN, "move the door", "may mean"),
        (FAUCETS, "turn the faucet", "may mean"),
        (FAUCETS, "open or close the faucet", "may mean"),
        (KNOWN, "open the window", "must ask for one of"),
        (["door open", "hammer"], "close the door", "must ask for one of"),
        (["door open"], "close the door", "must ask for one of"),
        (["door open"], "never open the door", "what not to do"),
    ],
)
def test_a_text_that_is_not_clearly_one_task_is_refused(known, text, message):
    with pytest.raises(UserError, match=message):
        nearest_text(ENCODER, known, text)


def test_no_task_contradicts_its_own_instruction():
    for name, text in INSTRUCTIONS.items():
        assert not (contradicts(text, name) or is_about_another_thing(text, name)), name
