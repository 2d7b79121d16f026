"""Builds the agent from an export's arrays and ONNX networks, and steps it."""

import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.plans import Maps, State
from subgoal_sac.core.states import from_state
from subgoal_sac.models.assembly import Networks, Settings, TaskModel, assemble
from subgoal_sac.perception.familiarity import BadPicture
from subgoal_sac.rewards.progress import KeyframeProgress
from subgoal_sac.robots.robot import Robot
from subgoal_sac.video_planner.adapter import Adapter
from subgoal_sac.video_planner.planner import Generative, Knowledge

T = TypeVar("T")

FORMAT_VERSION = 3
ARRAY = "$array"  # in policy.json, the key of a reference into arrays.npz


class Network:
    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def outputs(self, *inputs: Array) -> list[Array]:
        """An input is named for its place, since ONNX drops those that go unused."""
        given = [each if each.dtype == np.uint8 else each.astype(np.float32) for each in inputs]
        names = [each.name for each in self._session.get_inputs()]
        return self._session.run(None, {name: given[int(name[2:])] for name in names})

    def __call__(self, *inputs: Array) -> Array:
        return self.outputs(*inputs)[0]


class OnnxEncoder:
    def __init__(
        self, network: Network, mean: Array, basis: Array | None, steps: Array | None
    ) -> None:
        self._network, self._mean = network, mean
        self._basis = basis if basis is None or steps is None else basis * steps[:, None]

    def each(self, frames: Iterable[Array], use: Callable[[int, Maps], T]) -> list[T]:
        outputs = (self._network.outputs(frame[None]) for frame in frames)
        return [use(index, Maps(maps[0][0], maps[1][0])) for index, maps in enumerate(outputs)]

    def project(self, maps: Maps) -> Array:
        raw = maps.coarse.ravel()
        return (raw if self._basis is None else self._basis @ (raw - self._mean)).astype("f2")

    def features(self, frames: Iterable[Array]) -> Array:
        return np.stack(self.each(frames, lambda _, maps: self.project(maps)))


class ExportedPolicy:
    def __init__(self, folder: Path, seed: int) -> None:
        text = (folder / "policy.json").read_bytes()
        if (version := json.loads(text)["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"{folder} has format {version}. Use the policy.py that it holds.")
        with np.load(folder / "arrays.npz") as arrays:
            saved = json.loads(text, object_hook=lambda x: arrays[x[ARRAY]] if ARRAY in x else x)
        self._saved, self._key = saved, seed << 32  # each episode draws plans of its own
        self._state: State | None = None
        self._tasks = from_state(list[TaskModel], saved["tasks"])
        run = {name: Network(folder / f"{name}.onnx") for name in saved["networks"]}
        generative = [
            Generative(each, run[f"denoiser{task}"], run[f"frames{task}"], *saved["sampling"])
            for task, each in enumerate(from_state(list[Knowledge], saved["planners"]))
        ]
        priors = [each.knowledge.prior for each in generative]
        for prior in priors or filter(None, (task.prior for task in self._tasks)):
            prior.fit_all()
        networks = Networks(
            OnnxEncoder(run["encoder"], **saved["projection"]),
            run.get("actor"),
            generative,
            [
                (run[f"progress{task}"], KeyframeProgress(targets, saved["settings"]["epsilon"]))
                for task, targets in enumerate(saved["targets"])
            ],
            [],
            saved["adapter"] and Adapter(**saved["adapter"]),
        )
        robot, settings = (
            from_state(Robot, saved),
            Settings(**saved["settings"]),
        )
        self._agent = assemble(self._tasks, robot, networks, settings)
        self.reset(self._tasks[0].text)

    def reset(self, text: str = "") -> None:
        """Begins an episode. A policy of several tasks needs one of their texts, word for word."""
        texts = [task.text for task in self._tasks]
        if len(texts) > 1 and text not in texts:
            raise ValueError(f"The text must be one of {texts}, not {text!r}.")
        self._task = texts.index(text) if len(texts) > 1 else 0
        self._waiting: list[Array] = []
        self._key, self._state = self._key + (self._state is not None), None

    def act(self, image: ArrayLike, proprio: ArrayLike = ()) -> Array:
        """One action in the robot's own units, from upright uint8 RGB and its readings."""
        frame, count = np.asarray(image), len(self._saved["pose_map"]["angles"])
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise ValueError(
                f"The image must be uint8 [height, width, 3], not {frame.dtype} {frame.shape}."
            )
        readings = np.ravel(proprio).astype(np.float32)[: None if count else 0]
        if len(readings) != count or not np.isfinite(readings).all():
            raise ValueError(f"It takes {count} finite readings, not {readings}.")
        if not self._waiting:
            frame = self._fitted(frame)
            self._state = self._agent.see(self._state, frame, readings, self._task, self._key)
            if fault := self._state.obs.fault:
                raise BadPicture(fault)
            low, high = self._tasks[self._task].bounds
            chunk = self._agent.act(self._state).reshape(-1, len(low))
            if not np.isfinite(chunk).all():
                raise ValueError("The policy's actions are not finite. Check its inputs.")
            held = chunk.repeat(self._saved["action_repeat"], 0)[: self._saved["stride"]]
            self._waiting = list((high + low + (high - low) * held) / 2)
        return self._waiting.pop(0).astype(np.float32)

    def _fitted(self, frame: Array) -> Array:
        size, fit, views = self._saved["image_size"], self._saved["fit"], []
        for view in np.array_split(frame, self._saved["cameras"], axis=1):
            height, width = view.shape[:2]
            if fit == "crop":
                side = min(height, width)
                view = view[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
            elif fit == "pad":
                bars = [max(height, width) - length for length in (height, width)]
                view = np.pad(view, [*((bar // 2, bar - bar // 2) for bar in bars), (0, 0)])
            views.append(_resized(_resized(view, size).swapaxes(0, 1), size).swapaxes(0, 1))
        return np.hstack(views).round().astype(np.uint8)


def _resized(frame: Array, rows: int) -> Array:
    """It is no matrix product, since BLAS's threads stall for 100 ms on a busy machine."""
    sources, shares = _areas(rows, len(frame))
    return np.einsum("ns,nswc->nwc", shares, frame[sources].astype(np.float32))


@cache
def _areas(new: int, old: int) -> tuple[Array, Array]:
    """`[new, sources]`: the old pixels under each new one, and the share of it that they cover."""
    edges = np.linspace(0, old, new + 1)[:, None]
    shares = (np.diff((edges - np.arange(old)).clip(0, 1), axis=0) * new / old).astype(np.float32)
    sources = np.argsort(-shares)[:, : np.count_nonzero(shares, axis=1).max()]
    return sources, np.take_along_axis(shares, sources, 1)
