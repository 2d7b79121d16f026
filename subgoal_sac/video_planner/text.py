"""Which task a text asks for, by a frozen pretrained encoder."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.instructions import (
    INSTRUCTIONS,
    contradicts,
    is_about_another_thing,
    is_negated,
)

RELATED = 0.3  # the cosine under which two texts are about different things
CLEAR_GAP = 0.035  # in cosine; a text that is nearer to one task by less may mean either
TWIN_GAP = 0.1  # a task and its opposite are seldom further apart


def nearest_text(encoder: str, known: Sequence[str], text: str) -> int:
    """Which of the known tasks `text` asks for, by its name or in any other words.

    It refuses a text that is negated, that asks for something else, or that fits two tasks.
    """
    for index, name in enumerate(known):
        if _words(text) in (_words(name), _words(INSTRUCTIONS.get(name, name))):
            return index
    offered = ", ".join(map(repr, known))
    if all(name and is_negated(text, name) for name in known):
        raise UserError(f"{text!r} says what not to do. Say which of {offered} to do.")
    refusal = UserError(f"The text must ask for one of {offered}, and {text!r} does not.")
    if len(known) == 1:
        if known[0] and contradicts(text, known[0]):
            raise refusal
        return 0
    likeness = {name: _likeness(encoder, name, text) for name in known}
    ranked = sorted(known, key=lambda name: -likeness[name])
    possible = [n for n in ranked if not (contradicts(text, n) or is_about_another_thing(text, n))]
    # Once the nearest is ruled out, only its twin is near enough to stand in.
    if not possible or likeness[possible[0]] < max(RELATED, likeness[ranked[0]] - TWIN_GAP):
        raise refusal
    best = possible[0]
    for other in possible[1:2]:
        shared = _vocabulary(best) & _vocabulary(other)
        if likeness[best] - likeness[other] < CLEAR_GAP or set(_words(text)) <= shared:
            raise UserError(f"{text!r} may mean {best!r} or {other!r}. Say which.")
    return known.index(best)


def _likeness(encoder: str, name: str, text: str) -> float:
    wordings = torch.stack([embed(encoder, each) for each in (name, INSTRUCTIONS.get(name, name))])
    meaning = functional.normalize(wordings).mean(0)
    return float(torch.cosine_similarity(meaning, embed(encoder, text), dim=0))


def _vocabulary(name: str) -> set[str]:
    return set(_words(f"{name} {INSTRUCTIONS.get(name, '')}"))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


@cache
def embed(encoder: str, text: str) -> Tensor:
    tokenizer, model = load_encoder(encoder)
    with torch.inference_mode(False), torch.no_grad():  # it is kept, and training may use it
        tokens = tokenizer(text, return_tensors="pt", truncation=True)
        return model(**tokens).last_hidden_state[0].mean(0)


@cache
def load_encoder(name: str) -> tuple[Any, Any]:
    try:
        import transformers
    except ImportError:
        raise UserError("Several tasks need the 'text' extra: pip install '.[text]'") from None
    try:
        model = transformers.AutoModelForTextEncoding.from_pretrained(name)
        return transformers.AutoTokenizer.from_pretrained(name), model.eval()
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot load planner.text_encoder {name}: {first_line(error)}") from None
