"""AdamW on plain tensors. Unlike torch.optim's, it compiles into one graph with its loss."""

from collections.abc import Sequence

import torch
from torch import Tensor

BETAS = (0.9, 0.999)


class Adam:
    def __init__(self, weights: Sequence[Tensor], rates: Sequence[float], decay: float) -> None:
        """Only matrices decay, and not biases."""
        self._weights = list(weights)
        self._rates, self._decay = list(rates), decay
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self._steps = torch.zeros((), dtype=torch.int64, device=weights[0].device)

    def step(self, gradients: Sequence[Tensor]) -> None:
        self._steps.add_(1)
        mean_bias, square_bias = (1 - beta**self._steps for beta in BETAS)
        # The correction goes on the step as a whole, so that it is not worked out for each weight.
        correction = square_bias.sqrt() / mean_bias
        parts = self._weights, gradients, self._means, self._squares, self._rates
        for weight, gradient, mean, square, rate in zip(*parts, strict=True):
            mean.lerp_(gradient, 1 - BETAS[0])
            square.lerp_(gradient * gradient, 1 - BETAS[1])
            if weight.ndim > 1 and weight.shape[-2] > 1:
                weight.mul_(1 - rate * self._decay)
            weight.sub_(mean / (square.sqrt() + 1e-8) * (rate * correction))

    def tensors(self) -> list[Tensor]:
        return [*self._means, *self._squares, self._steps]
