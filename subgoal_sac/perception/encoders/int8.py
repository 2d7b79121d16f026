"""A backbone quantised to int8 and run by ONNX Runtime."""

import io
import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization

from subgoal_sac.core.arrays import Array

INPUT = "in0"
WEIGHT_LEVELS = 64  # a side; ONNX Runtime's reduced range


class _Frames(quantization.CalibrationDataReader):
    def __init__(self, frames: Array) -> None:
        self._feeds = iter({INPUT: frame[None]} for frame in frames)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def as_onnx(backbone: torch.nn.Module, frames: Array) -> bytes:
    """It takes batches of one frame."""
    with warnings.catch_warnings(action="ignore"):
        example, file = (torch.from_numpy(frames[:1]),), io.BytesIO()
        torch.onnx.export(backbone, example, file, input_names=[INPUT], dynamo=False)  # type: ignore[arg-type]
    return file.getvalue()


def runner(model: bytes) -> Callable[[Array], list[Array]]:
    """The result may be called from any number of threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {INPUT: batch})


def quantise(backbone: torch.nn.Module, frames: Array) -> bytes:
    """Calibrates on `frames`."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        quantised = Path(folder, "int8.onnx")
        model = onnx.load_from_string(as_onnx(backbone, frames))
        _round_kernels(model)
        logging.disable(logging.WARNING)  # advice to pre-process, which the export has done
        try:
            quantization.quantize_static(
                model,
                quantised,
                _Frames(frames),
                quant_format=quantization.QuantFormat.QOperator,
                op_types_to_quantize=["Conv", "Relu", "MaxPool", "Add"],
                nodes_to_exclude=["/Add"],  # the input's normalisation
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # 8-bit weights overflow on CPUs without VNNI
            )
        finally:
            logging.disable(logging.NOTSET)
        return quantised.read_bytes()


def _round_kernels(model: onnx.ModelProto) -> None:
    """Puts convolution weights on the int8 grid so that each kernel's rounding errors cancel.

    Neighbouring pixels are alike, so a kernel's sum matters more than any one weight.
    """
    names = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in names):
        weights = onnx.numpy_helper.to_array(tensor)
        kernels = weights.reshape(*weights.shape[:2], -1)  # [out, in, taps]
        step = np.abs(kernels).max(axis=(1, 2), keepdims=True).clip(min=1e-20) / WEIGHT_LEVELS
        levels = np.floor(kernels / step)
        remainders = kernels / step - levels
        ranks = (-remainders).argsort(axis=2).argsort(axis=2)
        levels += ranks < remainders.sum(axis=2, keepdims=True).round()
        rounded = levels.clip(-WEIGHT_LEVELS, WEIGHT_LEVELS) * step
        tensor.CopyFrom(onnx.numpy_helper.from_array(rounded.reshape(weights.shape), tensor.name))
