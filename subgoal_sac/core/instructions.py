"""Instructions in words: Meta-World's own, and what tells one from its opposite."""

import re
from collections.abc import Sequence

# What a person would say to ask for each Meta-World task, by the task's name in words.
INSTRUCTIONS = {
    "assembly": "pick up the ring and put it over the peg",
    "basketball": "dunk the ball into the basket",
    "bin picking": "move the block from one bin into the other",
    "box close": "put the lid on the box",
    "button press topdown": "press the button down from above",
    "button press topdown wall": "get past the wall and press the button down from above",
    "button press": "push the button in from the front",
    "button press wall": "get past the wall and push the button in from the front",
    "coffee button": "push the button of the coffee machine",
    "coffee pull": "pull the mug away from the coffee machine",
    "coffee push": "push the mug under the coffee machine",
    "dial turn": "turn the dial half way round",
    "disassemble": "lift the ring off the peg",
    "door close": "push the door shut",
    "door lock": "turn the knob to lock the door",
    "door open": "pull the door open",
    "door unlock": "turn the knob to unlock the door",
    "drawer close": "push the drawer shut",
    "drawer open": "pull the drawer open",
    "faucet close": "turn the tap's handle off, so that the water stops",
    "faucet open": "turn the tap's handle on, so that water flows",
    "hammer": "drive the nail in with the hammer",
    "hand insert": "put the block down into the hole",
    "handle press side": "press down the handle that faces sideways",
    "handle press": "press the handle down",
    "handle pull side": "pull up the handle that faces sideways",
    "handle pull": "pull the handle up",
    "lever pull": "swing the lever up",
    "peg insert side": "insert the peg into the hole in the side of the box",
    "peg unplug side": "pull the plug out of the side of the box",
    "pick out of hole": "lift the puck out of the hole",
    "pick place": "pick up the puck and carry it to the goal",
    "pick place wall": "pick up the puck and carry it over the wall to the goal",
    "plate slide back side": "slide the plate sideways out of the cabinet",
    "plate slide back": "slide the plate back out of the cabinet",
    "plate slide side": "slide the plate sideways into the cabinet",
    "plate slide": "slide the plate into the cabinet",
    "push back": "pull the puck back to the goal",
    "push": "push the puck to the goal",
    "push wall": "push the puck round the wall to the goal",
    "reach": "move the hand to the goal",
    "reach wall": "move the hand over the wall to the goal",
    "shelf place": "put the block on the shelf",
    "soccer": "kick the ball into the net",
    "stick pull": "use the stick to pull the flask to the goal",
    "stick push": "use the stick to push the flask to the goal",
    "sweep into": "sweep the block into the hole",
    "sweep": "sweep the block to the edge of the table",
    "window close": "slide the window shut",
    "window open": "slide the window open",
}
NEGATION = re.compile(
    r"\b(not|\w+n['\u2019]t|dont|cannot|never|neither|nor|no(?! (more )?water)|avoid\w*|refrain\w*"
    r"|instead of|rather than|other than|(any|every)thing (but|except)|opposite|reverse of|undo"
    r"|(without|from|stop|quit|cease) (open|clos|shutt|lock|unlock|push|pull|press|turn)ing)\b"
)
# "The open door" tells how things are, and not what to do.
STATE = re.compile(r"\b(the|an?|is|are|already) (open|closed|shut|locked|unlocked)\b")
# Each pair is two ways of moving one thing. Sentence encoders hardly tell them apart.
OPPOSITES = [
    (re.compile(rf"\b(?:{one})\b"), re.compile(rf"\b(?:{other})\b"))
    for one, other in [
        (
            r"open(s|ed|ing)?|(turn|switch)( on|( \w+){1,3} on$)|(pull|slide)( \w+){1,3} out$",
            r"clos(e|es|ed|ing)(?! to)|shut(s|ting)?|(turn|switch|cut)( \w+){0,3} off"
            r"|(push|slide)( \w+){1,3} in$|(no|no more|stop the) (water|tap|faucet)",
        ),
        (r"raise|lift|pull( \w+){0,3} up", r"lower (the|it)|press|push( \w+){0,3} down"),
        (r"lock(s|ed|ing)?", r"unlock(s|ed|ing)?"),
        (r"assembl(e|y|ing)", r"disassembl(e|y|ing)"),
        (r"insert(s|ing)?|plug in", r"unplug(s|ging)?"),
        (r"stack(s|ing)?", r"unstack(s|ing)?"),
    ]
]
FIXTURES = [
    re.compile(rf"\b({name})s?\b")
    for name in ("door", "drawer", "window", "faucet|tap", "button", "microwave", "stove")
]


def is_negated(text: str, task: str) -> bool:
    """Whether `text` forbids something, where the task's own words do not."""
    return bool(NEGATION.search(_tidy(text))) and not NEGATION.search(_tidy(task))


def contradicts(text: str, task: str) -> bool:
    """Whether `text` is negated, or asks for the task's opposite."""
    return is_negated(text, task) or any(_differ(pair, text, task) for pair in OPPOSITES)


def is_about_another_thing(text: str, task: str) -> bool:
    return _differ(FIXTURES, text, task)


def _differ(choices: Sequence[re.Pattern[str]], text: str, task: str) -> bool:
    """Whether both make one of the choices, and share none."""
    wordings = _tidy(text), _tidy(f"{task}. {INSTRUCTIONS.get(task, '')}")
    asked, done = ({each for each in choices if each.search(words)} for words in wordings)
    return bool(asked and done) and asked.isdisjoint(done)


def _tidy(text: str) -> str:
    return STATE.sub(r"\1", text.casefold().replace("_", " ")).strip(" .!")
