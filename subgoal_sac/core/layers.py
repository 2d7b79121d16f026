"""The small network that the reward, the success estimate and the clone each fit."""

from torch import nn


def mlp(inputs: int, width: int, outputs: int) -> nn.Sequential:
    """Checkpoints name the weights by their place in this row."""
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.ReLU(),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.Linear(width, outputs),
    )
