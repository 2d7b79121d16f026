"""An encoder: a function that returns a torch module."""

from torch import nn


def coarse_pixels() -> nn.Module:
    """From RGB `[batch, 3, height, width]` in [0, 1] to features of any shape."""
    return nn.AvgPool2d(4)
