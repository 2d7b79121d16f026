"""A training run's policy."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from subgoal_sac.agent import Agent
from subgoal_sac.config import Config, Job, RenderConfig, flatten
from subgoal_sac.config.idle_keys import check_keys_act
from subgoal_sac.config.loading import load_config
from subgoal_sac.config.schema import PartsConfig, TrackerConfig
from subgoal_sac.core import storage, user_code
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.images import side_by_side, square
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.plans import State
from subgoal_sac.core.records import EnvSpec
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.policies.interface import ChunkPolicy, Query
from subgoal_sac.models.learned import Models
from subgoal_sac.models.planners import with_planners
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.perception.familiarity import BadPicture
from subgoal_sac.runs.devices import find_hardware
from subgoal_sac.runs.saved_models import read_state
from subgoal_sac.video_planner.outside import MAX_FRAMES
from subgoal_sac.video_planner.text import nearest_text

SCENE_KEYS = ("episode_length", "settle_steps", "render.", "env.")
# These are free after training.
POLICY_KEYS = (
    "planner.source",
    "planner.pipeline_options",
    "switch.guard",
    "use_sac",
    *(f"tracker.{key}" for key in TrackerConfig.model_fields),
    *(f"parts.{key}" for key in PartsConfig.model_fields if key != "agent"),
    "diffusion.sampling_steps",
    "diffusion.temperature",
)


def scene_of(config: dict[str, Any]) -> dict[str, Any]:
    """The keys that decide what a simulator does and shows."""
    return {key: value for key, value in flatten(config).items() if key.startswith(SCENE_KEYS)}


def joined_frames(query: Query, render: RenderConfig) -> list[Array]:
    cameras, size = len(render.camera.split(",")), render.image_size
    if len(query.images) != cameras:
        raise UserError(f"This policy takes {cameras} camera(s), and got {len(query.images)}.")
    views = zip(*query.images.values(), strict=True)
    return [np.hstack([square(view, size, render.fit) for view in row]) for row in views]


def has_users_encoder(config: Config) -> bool:
    """Whether the encoder is a function or a file, which may change and keep its name."""
    return user_code.names_function(config.encoder.name) or Path(config.encoder.name).exists()


def _changed(config: Config, changes: Mapping[str, Any]) -> Config:
    before = flatten(config.model_dump())
    changed = load_config(None, changes, before)
    after = flatten(changed.model_dump())
    if fixed := [key for key in changes if key not in POLICY_KEYS and after[key] != before[key]]:
        raise UserError(
            f"Cannot change {', '.join(fixed)} in a trained run. Besides the scene, a config may "
            f"set only {', '.join(POLICY_KEYS)}."
        )
    check_keys_act(changed, config)
    if changed.use_sac and not config.use_sac:
        raise UserError("This run was trained with use_sac=false, so it has no SAC to act.")
    if config.use_sac and not (changed.use_sac or changed.base_policy == "follow"):
        raise UserError("use_sac=false leaves nothing to act, since this run keeps no teacher.")
    if changed.use_sac and after["parts.controller"] != before["parts.controller"]:
        raise UserError("SAC acts without its teacher. To score that, also set use_sac=false.")
    return changed


@dataclass
class _Running:
    """An episode's latest state and some counts. It must not grow, as a robot may never reset."""

    agent: Agent
    state: State
    generated: int = 0  # plans
    refused: int = 0
    passed: int = 0  # subgoals, at the furthest

    def advance(self, state: State) -> None:
        self.state, self.passed = state, max(self.passed, state.tracking.passed)
        if state.event.needs_plan:
            self.count_plan()

    def count_plan(self) -> None:
        self.generated += self.state.plan.generated
        self.refused += self.state.plan.refused


class RunPolicy(ChunkPolicy):
    def __init__(
        self,
        folder: Path,
        best: bool,
        device: str,
        explore: bool,
        plans: str = "reached",
        changes: Mapping[str, Any] | None = None,
    ) -> None:
        """`changes` are dotted config keys that take the place of the run's own."""
        state = read_state(folder, best)
        job: Job = state["job"]
        config = _changed(job.config, changes or {})
        stored = storage.tree_fingerprint([state["policy"], config.model_dump()])
        self.name = f"the run with state {stored}"
        hardware = find_hardware(device, config)
        models = Models.from_state(state["policy"], config, hardware)
        if config.planner.source and "planner.source" in (changes or {}):
            if plans in ("demo", "expert"):
                raise UserError(f"--plans={plans} would leave planner.source unused. Drop one.")
            models = with_planners(models, hardware.device)
        if plans == "expert" and not config.has_waypoints:
            raise UserError("--plans=expert needs a run that reads poses: base_policy=follow.")
        if plans in ("generated", "other_start") and not models.switched:
            raise UserError(f"{folder} has not switched to generated plans. Pass --plans=demo.")
        self._models, self._agent = models, build_agent(models, generated=plans != "demo")
        self._explore, self._plans, self._simulated = explore, plans, False
        self._shown: dict[str, Array] = {}  # by episode: another start, or the expert's video
        self._episodes: dict[str, _Running] = {}
        self.fingerprint = self._fingerprint(config)
        self.env_name, self.config = job.env_name, scene_of(config.model_dump())
        self.options = {
            "episodes": config.num_eval_episodes,
            "execute": config.stride,
            "stop_at_success": False,
        }

    def _fingerprint(self, config: Config) -> str:
        """Its name covers what the run has stored. This adds what it loads from elsewhere."""
        if config.planner.source or config.users_policy_code:  # Nothing tells what those will do.
            return ""
        parts: list[Any] = [self.name, metadata.version("subgoal-sac"), self._explore]
        if has_users_encoder(config):
            frame = np.random.default_rng(0).integers(256, size=(*config.frame_shape, 3))
            parts.append(self._models.encoder.features([frame.astype(np.uint8)]))
        return storage.tree_fingerprint(parts)

    def meet(self, pool: EnvPool, starts: Mapping[str, int]) -> None:
        self._simulated = True
        if self._plans == "expert" and not pool.spec.has_expert:
            raise UserError(
                f"--plans=expert needs a scripted expert, and {pool.settings.name} has none."
            )
        for name, start in starts.items():
            if self._plans == "other_start":
                self._show(name, pool.call("reset", start + 1).frames)
            elif self._plans == "expert" and (demo := pool.demonstrate([start])[0]):
                self._show(name, keyframes(demo.frames, min(len(demo.frames), MAX_FRAMES)))

    def _show(self, episode_id: str, frames: Iterable[Array]) -> None:
        shape = self._models.config.frame_shape
        self._shown[episode_id] = np.stack([side_by_side(frame, *shape) for frame in frames])

    def sample(self, queries: Sequence[Query], count: int, guidance: float) -> Array:
        config, chunks = self._models.config, []
        for query in queries:
            state = self._observe(query).state
            if fault := state.lasting_fault if self._simulated else state.obs.fault:
                raise BadPicture(fault)
            shape = count, self._agent.action_dim
            noise = np.random.default_rng(query.seed).standard_normal(shape)
            if self._explore or count > 1:
                drawn = self._agent.act(state, noise.astype(np.float32))
            else:
                drawn = self._agent.act(state)
            held = drawn.reshape(count, config.chunk_len, -1).repeat(config.action_repeat, axis=1)
            chunks.append(self._spec(state.task).from_unit(held))
        return np.stack(chunks)

    def normalise(self, actions: Array) -> Array:
        return self._spec(0).to_unit(actions)

    def finish(self, last: Query) -> dict[str, Any]:
        episode = self._observe(last)
        del self._episodes[last.episode_id]
        plans, subgoals = episode.state.plans, len(episode.state.plan.times) - 1
        return {
            "plan_source": "video" if episode.generated else "demo",
            "subgoals_reached": episode.passed / subgoals,
            "generated": episode.generated / plans,
            "refused": episode.refused / plans,
            "replans": plans - 1,
        }

    def forget(self, episode_id: str) -> None:
        self._episodes.pop(episode_id, None)

    def _spec(self, task: int) -> EnvSpec:
        low, high = self._models.tasks[task].bounds
        return EnvSpec(low, high)

    def _observe(self, query: Query) -> _Running:
        models, config = self._models, self._models.config
        texts = [task.text for task in models.tasks]
        task = nearest_text(config.planner.text_encoder, texts, query.task or query.text)
        frame = joined_frames(query, config.render)[-1]
        readings = len(models.robot.pose_map.angles)
        proprio = query.state[-1:, : None if readings else 0]
        if proprio.shape[1] != readings:
            raise UserError(
                f"This policy takes the {readings} values of state 'hand', and got "
                f"{proprio.shape[1]}."
            )
        episode, key = self._episodes.get(query.episode_id), _key(query.episode_id)
        instruction = query.text if query.text != query.task else ""
        if episode is None or episode.state.task != task:
            agent, shown = self._agent, self._shown.pop(query.episode_id, None)
            if self._plans == "expert":  # where the expert fails, there is only a demo's plan
                videos = [] if shown is None else [partial(_rest_of, shown)] * len(texts)
                agent, shown = build_agent(models, generated=False, videos=videos), None
            start = frame if shown is None else shown[0]
            first = agent.see(None, start, proprio[0], task, key, instruction)
            episode = self._episodes[query.episode_id] = _Running(agent, first)
            episode.count_plan()
            if shown is None:
                return episode
        episode.advance(episode.agent.see(episode.state, frame, proprio[0], task, key, instruction))
        return episode


def _rest_of(video: Array, frame: Array, rng: np.random.Generator, text: str) -> Array:
    """From the moment of the video that is most like `frame`."""
    gaps = [np.abs(each.astype(np.int16) - frame).sum() for each in video[:-1]]
    return np.concatenate([frame[None], video[np.argmin(gaps) + 1 :]])


def _key(episode_id: str) -> int:
    """A rollout's id ends in the key that the run's own evaluation gives that start."""
    last = episode_id.rpartition("/")[2]
    return int(last) if last.isdecimal() and len(last) < 40 else zlib.crc32(last.encode())
