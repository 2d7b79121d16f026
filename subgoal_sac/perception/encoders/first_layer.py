"""The fine map: a network's first layer, in which small things keep their exact place."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

HEIGHT = 56  # cells
LEAST_HEIGHT = 8  # of an activation that counts as a map
PATCH_STRIDE = 4  # a first convolution with a longer stride cuts the picture into patches
PATCH_FILTERS = 64

_latest = threading.local()  # encoder threads share one network


class FirstLayer(nn.Module):
    """Call it on the images that the network has just been run on."""

    filters: Tensor | None

    def __init__(
        self, network: nn.Module, shape: tuple[int, int], run: Callable[[Tensor], Any]
    ) -> None:
        super().__init__()
        self._size = HEIGHT, HEIGHT * shape[1] // shape[0]
        self._stride = max(shape[0] // HEIGHT, 1)
        self.register_buffer("filters", None)
        layers = _layers_with_maps(network, shape, run)
        self.exists = bool(layers)
        if not layers:
            return
        if isinstance(first := layers[0], nn.Conv2d) and first.stride[0] > PATCH_STRIDE:
            # A transformer's patch embedding is slid over the picture, by its principal filters.
            _, gains, filters = torch.linalg.svd(first.weight.flatten(1), full_matrices=False)
            leading = (gains[:, None] * filters)[:PATCH_FILTERS]
            self.filters = leading.unflatten(1, first.weight.shape[1:])
        else:
            layers[-1].register_forward_hook(_keep)

    def forward(self, images: Tensor) -> Tensor:
        """`[batch, channels, height, width]`; one empty cell if the network has no map."""
        if not self.exists:
            return 0 * images[:, :1, :1, :1]
        if self.filters is None:
            fine = vars(_latest).pop("output")
        else:
            padding = (int(self.filters.shape[2]) - self._stride + 1) // 2
            fine = functional.conv2d(images, self.filters, None, self._stride, padding)
        if tuple(map(int, fine.shape[2:])) == self._size:
            return fine
        return functional.interpolate(fine, self._size, mode="bilinear")


def _keep(_layer: nn.Module, _inputs: Any, output: Tensor) -> None:
    _latest.output = output


def _layers_with_maps(
    network: nn.Module, shape: tuple[int, int], run: Callable[[Tensor], Any]
) -> list[nn.Module]:
    """The first layer that gives a map, and its normalisation and activation if they follow."""
    calls: list[tuple[nn.Module, Any]] = []
    leaves = [layer for layer in network.modules() if not any(layer.children())]
    hooks = [
        leaf.register_forward_hook(lambda layer, _, output: calls.append((layer, output)))
        for leaf in leaves
    ]
    with torch.no_grad():
        run(torch.zeros(1, 3, *shape))
    for hook in hooks:
        hook.remove()
    once = [layer for layer in leaves if sum(layer is called for called, _ in calls) == 1]
    layers: list[nn.Module] = []
    for layer, output in calls:
        patches = isinstance(layer, nn.Conv2d) and layer.stride[0] > PATCH_STRIDE
        is_map = isinstance(output, Tensor) and output.ndim == 4 and layer in once
        if not layers and is_map and (patches or output.shape[2] >= LEAST_HEIGHT):
            layers, size = [layer], output.shape
        elif layers:
            if not is_map or output.shape != size or isinstance(layer, nn.Conv2d):
                break
            layers.append(layer)
    return layers
