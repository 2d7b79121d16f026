"""A task's text as the U-Net takes it, through a frozen pretrained encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.instructions import INSTRUCTIONS

RELATED = 0.3  # the cosine under which two texts are about different things


@dataclass(frozen=True)
class TextCode:
    encoder: str
    mean: Tensor
    projection: Tensor

    @classmethod
    def spread_over(cls, texts: Sequence[str], encoder: str, width: int) -> "TextCode":
        """Opposites such as "open" and "close" embed close together, so their gap is enlarged."""
        embeddings = torch.stack([embed(encoder, text) for text in texts])
        mean = embeddings.mean(0)
        basis = torch.randn(len(mean), width, generator=torch.Generator().manual_seed(0))
        return cls(encoder, mean, basis / (embeddings - mean).norm(dim=1).mean().clamp(min=1e-6))

    def __call__(self, texts: Sequence[str]) -> Tensor:
        return torch.stack([(embed(self.encoder, t) - self.mean) @ self.projection for t in texts])


def nearest_text(encoder: str, known: Sequence[str], text: str) -> int:
    """Which of the known tasks `text` asks for, by its name or in any other words."""
    if len(known) == 1 or text in known:
        return known.index(text) if len(known) > 1 else 0
    wordings = [[embed(encoder, t) for t in (name, INSTRUCTIONS.get(name, name))] for name in known]
    meanings = torch.stack([functional.normalize(torch.stack(pair)).mean(0) for pair in wordings])
    likeness = torch.cosine_similarity(meanings, embed(encoder, text), dim=-1)
    if likeness.max() < RELATED:
        offered = ", ".join(map(repr, known))
        raise UserError(f"The text must ask for one of {offered}, and {text!r} does not.")
    return int(likeness.argmax())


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
