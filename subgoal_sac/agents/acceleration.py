"""Runs an update of fixed shapes without Python's overhead, which is half of its cost."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from subgoal_sac.core import stopping
from subgoal_sac.core.errors import first_line

log = logging.getLogger(__name__)

Update = Callable[..., None]


def accelerate(step: Update, inputs: Sequence[Tensor]) -> Update:
    """Calls `step` a few times on the way, so the caller must undo its effects."""
    return _capture(step, inputs) if inputs[0].is_cuda else _compile(step, inputs)


def _compile(step: Update, inputs: Sequence[Tensor]) -> Update:
    torch._dynamo.config.trace_autograd_ops = True  # so that the backward pass is in the graph
    options: dict[str, Any] = {"cpp_wrapper": True, "compile_threads": 1}
    compiled = torch.compile(step, fullgraph=True, dynamic=False, options=options)
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled(*inputs)
    except Exception as error:  # most often, there is no C++ compiler
        stopping.check()  # the signal may have ended the compiler too
        log.warning("Updates will run uncompiled, and slower: %s", first_line(error))
        return step
    return compiled


def _capture(step: Update, inputs: Sequence[Tensor]) -> Update:
    fixed = [tensor.clone() for tensor in inputs]
    side = torch.cuda.Stream()  # CUDA's libraries must set themselves up before a capture
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step(*fixed)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step(*fixed)

    def replay(*given: Tensor) -> None:
        torch._foreach_copy_(fixed, list(given))
        graph.replay()

    return replay
