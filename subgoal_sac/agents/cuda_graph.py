"""Replays a step of fixed shapes as one CUDA graph, sparing hundreds of kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor

EAGER_CALLS = 3  # these create the optimisers' state, which a capture must find in place


class Graphed:
    def __init__(self, step: Callable[..., None]) -> None:
        self._step = step
        self._calls = 0
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> None:
        self._calls += 1
        if self._calls <= EAGER_CALLS:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self._step(*inputs)
            torch.cuda.current_stream().wait_stream(side)
            return
        if not self._inputs:
            self._inputs = [tensor.clone() for tensor in inputs]
            # The encoder may use the GPU from another thread meanwhile.
            with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
                self._step(*self._inputs)
        torch._foreach_copy_(self._inputs, list(inputs))
        self._graph.replay()
