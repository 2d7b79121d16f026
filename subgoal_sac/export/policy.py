"""Runs the policy that was exported to this folder. It needs only NumPy and ONNX Runtime.

policy = load_policy()
policy.reset()  # a new episode
action = policy.act(image, proprio)  # at every control step
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

FORMAT_VERSION = 1


class Policy:
    def __init__(self, folder: Path, seed: int) -> None:
        self._settings = json.loads((folder / "policy.json").read_bytes())
        if (version := self._settings["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"{folder} has format {version}. Use the policy.py that it holds.")
        with np.load(folder / "arrays.npz") as arrays:
            self._arrays = dict(arrays)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._networks = {
            name: onnxruntime.InferenceSession(
                folder / f"{name}.onnx", options, ["CPUExecutionProvider"]
            )
            for name in self._settings["networks"]
        }
        self._rng = np.random.default_rng(seed)
        self.reset(self._settings["texts"][0])

    def reset(self, text: str = "") -> None:
        """Begins an episode. A policy of several tasks needs one of their texts, word for word."""
        texts = self._settings["texts"]
        if len(texts) > 1 and text not in texts:
            raise ValueError(f"The text must be one of {texts}, not {text!r}.")
        self._task = texts.index(text) if len(texts) > 1 else 0
        self._waiting: list[Array] = []
        self._features: list[Array] = []
        self._poses: list[Array] = []
        self._passed = 0

    def act(self, image: ArrayLike, proprio: ArrayLike = ()) -> Array:
        """One action in the robot's own units, from upright uint8 RGB and its readings."""
        frame, readings, shared = np.asarray(image), np.ravel(proprio), self._part("robot")
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise ValueError(
                f"The image must be uint8 [height, width, 3], not {frame.dtype} {frame.shape}."
            )
        readings = readings[: None if len(shared["mean"]) else 0]
        if readings.shape != shared["mean"].shape or not np.isfinite(readings).all():
            raise ValueError(f"It takes {len(shared['mean'])} finite readings, not {readings}.")
        if not self._waiting:
            frame = self._fitted(frame)
            self._features.append(self._run("encoder", frame[None])[0])
            self._poses.append(shared["basis"] @ (readings - shared["mean"]))
            if len(self._poses) == 1:
                self._plan(frame)
            low, high = self._part(self._task)["bounds"]
            chunk = self._choose().reshape(-1, len(low)).repeat(self._settings["action_repeat"], 0)
            self._waiting = list(
                (high + low + (high - low) * chunk[: self._settings["stride"]]) / 2
            )
        return self._waiting.pop(0).astype(np.float32)

    def _fitted(self, frame: Array) -> Array:
        size, fit, views = self._settings["image_size"], self._settings["fit"], []
        for view in np.array_split(frame, self._settings["cameras"], axis=1):
            height, width = view.shape[:2]
            if fit == "crop":
                side = min(height, width)
                view = view[(height - side) // 2 :, (width - side) // 2 :][:side, :side]
            elif fit == "pad":
                bars = [max(height, width) - length for length in (height, width)]
                view = np.pad(view, [*((bar // 2, bar - bar // 2) for bar in bars), (0, 0)])
            views.append(_filtered(view, _areas(size, view.shape[0]), _areas(size, view.shape[1])))
        return np.hstack(views).round().astype(np.uint8)

    def _plan(self, frame: Array) -> None:
        """Sets the episode's subgoals, its path, and the targets that tell its progress."""
        task, way, demo = self._part(self._task), 0, None
        if "paths" in task:
            parts = self._describe(frame, task)
            way = int(self._rng.choice(task["ways"]))
            if task["told"]:
                way = int(
                    task["start_ways"][
                        np.square(task["starts"] - self._start(parts, 0)).sum(1).argmin()
                    ]
                )
            model, start = self._part(self._task, way), self._start(parts, way)
            self._path = model["mean"] + (start @ model["weights"]).reshape(model["mean"].shape)
            nearest = np.square((model["demos"] - start) @ model["weights"]).sum(1).argmin()
            demo = np.flatnonzero(task["ways"] == way)[nearest]
        if "planner" in self._networks:
            self._subgoals = np.r_[self._features[:1], self._generate(frame, way)]
        else:
            demo = self._rng.integers(len(task["plans"])) if demo is None else demo
            self._subgoals = task["plans"][demo]
            self._path = task["paths"][demo] if "paths" in task else np.zeros(0)
        self._targets = task["targets"]
        if self._settings["reward_targets"] and "planner" in self._networks:
            self._targets = self._run(f"progress{self._task}", self._subgoals)
        if "paths" in task:
            self._targets = np.c_[self._targets, self._path[task["times"]] * task["pose_scale"]]

    def _describe(self, frame: Array, task: dict[str, Array]) -> Array:
        pixels = self._filter("start", frame).round()
        gaps = np.square(pixels[tuple(task["region"].T)][:, None] - task["colours"]).sum(-1)
        mass = (np.exp(-gaps / task["colour_width"]) - task["background"]).clip(0)
        centroids = (
            mass.T @ (task["region"] - task["region"].mean(0)) / (mass.sum(0)[:, None] + 1e-3)
        )
        return np.r_[
            (task["trust"][:, None] * centroids).ravel(), self._filter("blur", pixels).ravel()
        ]

    def _start(self, parts: Array, way: int) -> Array:
        model = self._part(self._task, way)
        return (parts - model["centre"]) * model["units"]

    def _generate(self, frame: Array, way: int) -> Array:
        small, model = self._filter("shrink", frame).round(), self._part(self._task, way)
        adapter, guess = self._part("adapter"), self._part("video")["change"]
        if "clips" in model:
            squares = np.square(model["firsts"] - self._filter("thin", small).ravel()).sum(1)
            weights = model["inverse"] @ (np.exp(-squares / model["width"]) + model["free_mean"])
            blend = np.einsum("c,c...->...", (weights / weights.sum()).astype("f"), model["clips"])
            guess = blend[1:] - blend[0]
        noise = self._rng.standard_normal(guess.shape) * (self._settings["sampling_steps"] > 1)
        changes = guess + self._run("planner", small, noise, self._part(self._task)["code"])
        clip = [(frame + self._filter("enlarge", each)).round().clip(0, 255) for each in changes]
        seen = np.concatenate([self._run("encoder", each[None].astype(np.uint8)) for each in clip])
        shift = adapter["inputs"] @ (seen.ravel() - adapter["centre"]) @ adapter["weights"]
        return adapter["mean"] + shift.reshape(adapter["mean"].shape)

    def _choose(self) -> Array:
        """The next chunk, in [-1, 1]."""
        features, pose, task = self._features[-1], self._poses[-1], self._part(self._task)
        embedding, base = self._run(f"progress{self._task}", features[None])[0], np.zeros(0)
        if "paths" in task:
            embedding, base = np.r_[embedding, pose * task["pose_scale"]], self._follow()
        elif "clone" in self._networks:
            base = self._run("clone", features[None], self._subgoals[-1:])[0]
        if len(self._poses) > 1:
            self._advance(embedding)
        stack, subgoal = (
            self._settings["frame_stack"],
            min(self._passed + 1, len(self._targets) - 1),
        )
        history = np.array((self._features[:1] * stack + self._features[-stack:])[-stack:])
        return self._run("actor", history[None], self._subgoals[[subgoal]], pose[None], base[None])

    def _advance(self, embedding: Array) -> None:
        segments = np.linalg.norm(np.diff(self._targets, axis=0), axis=1)
        units = segments.clip(max(self._settings["min_segment"] * segments.mean(), 1e-6))
        gaps = np.linalg.norm(embedding - self._targets[1:], axis=1)
        reached = gaps < self._settings["epsilon"] * units
        reached[:-1] |= np.maximum(gaps[:-1], gaps[1:]) <= segments[1:] * 1.001
        self._passed = max([self._passed, *(1 + np.flatnonzero(reached))])

    def _follow(self) -> Array:
        """How far it is off its path and along it, and the action toward the next waypoint."""
        robot, time, settings = self._part("robot"), len(self._poses) - 1, self._settings
        here, soon, ahead = self._path[
            np.minimum(time + np.array([0, 1, settings["lookahead"]]), len(self._path) - 1)
        ]
        pose, before, arm = self._poses[time], self._poses[max(time - 1, 0)], robot["arm"] > 0
        action = np.r_[(ahead - pose)[arm], (pose - before)[arm], pose[arm], 1] @ robot["weights"]
        action = action.clip(-1, 1) if robot["absolute"] else action / max(np.abs(action).max(), 1)
        if robot["gripper"].size:
            closing = robot["gripper"][2]
            action = np.r_[action, closing if soon[-1] > 0.5 else -np.sign(closing)]
        off = (arm * (here - pose) / robot["unit"]).clip(
            -settings["most_off"], settings["most_off"]
        )
        clock = 4 * min(time / settings["horizon"], 1) - 2
        return np.r_[off, clock, np.tile(action, settings["chunk_len"])]

    def _part(self, *names: object) -> dict[str, Array]:
        prefix = ".".join(map(str, names)) + "/"
        return {k.removeprefix(prefix): v for k, v in self._arrays.items() if k.startswith(prefix)}

    def _filter(self, name: str, frame: Array) -> Array:
        return _filtered(frame, self._arrays[f"{name}/rows"], self._arrays[f"{name}/columns"])

    def _run(self, name: str, *inputs: Array) -> Array:
        network = self._networks[name]
        given = [each if each.dtype == np.uint8 else each.astype(np.float32) for each in inputs]
        return network.run(None, {i.name: given[int(i.name[2:])] for i in network.get_inputs()})[0]


def _filtered(frame: Array, rows: Array, columns: Array) -> Array:
    """Resizing and blurring are both a matrix on each side of a picture."""
    return (rows @ frame.transpose(2, 0, 1).astype(np.float32) @ columns.T).transpose(1, 2, 0)


@cache
def _areas(new: int, old: int) -> Array:
    """`[new, old]`: the share of each new pixel that each old one covers."""
    edges = np.linspace(0, old, new + 1)[:, None]
    return (np.diff((edges - np.arange(old)).clip(0, 1), axis=0) * new / old).astype(np.float32)


def load_policy(folder: str | Path = Path(__file__).parent, seed: int = 0) -> Policy:
    return Policy(Path(folder), seed)
