"""Where an episode's plan comes from: a demo, or a planner that is watched by a guard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.episode import Episode
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.core.records import Array, Clips, FrameEncoder, Plan
from subgoal_sac.utils import stopping, timing
from subgoal_sac.video_planner.adapter import Adapter
from subgoal_sac.video_planner.guard import Guard
from subgoal_sac.video_planner.outside import OutsidePlanner, load_planner
from subgoal_sac.video_planner.planner import VideoPlanner
from subgoal_sac.video_planner.regression import MAX_CLIPS
from subgoal_sac.video_planner.sharpening import sharpened
from subgoal_sac.video_planner.task_paths import TaskPaths

MAX_ADAPTER_CLIPS = 200

Planner = VideoPlanner | OutsidePlanner


@dataclass(frozen=True)
class TaskDemos:
    text: str
    clips: Array  # [demos, keyframes, height, width, 3]
    plans: Array  # [demos, keyframes, dim]
    bounds: Array  # [2, action] in the simulator's own units


@dataclass(frozen=True)
class Generator:
    """A planner, and what turns its frames into the features that a policy is given."""

    planner: Planner
    adapter: Adapter
    obs_encoder: FrameEncoder
    steps: int

    @classmethod
    def fit(
        cls, planner: Planner, clips: Clips, obs_encoder: FrameEncoder, steps: int
    ) -> "Generator":
        rng, generated, real = seeds.generator(seeds.Stream.ADAPTER), [], []
        for row in rng.permutation(len(clips.texts))[:MAX_ADAPTER_CLIPS]:
            stopping.check()
            clip, way = clips.frames[row], clips.ways[row] if clips.ways else None
            plan = planner.plan(clip[0], clips.texts[row], rng, steps, way)
            generated.append(obs_encoder.features(plan[1:]))
            real.append(obs_encoder.features(clip[1:]))
        return cls(planner, Adapter.fit(np.stack(generated), np.stack(real)), obs_encoder, steps)

    def frames(
        self, frame: Array, text: str, rng: np.random.Generator, way: int | None = None
    ) -> Array:
        return self.planner.plan(frame, text, rng, self.steps, way)

    def subgoals(self, clip: Array) -> Array:
        return self.adapter(self.obs_encoder.features(clip[1:]))

    def picture(self, clip: Array, demos: Array) -> Array:
        """What a person is shown of `clip`. Other people's models are shown as they are."""
        return sharpened(clip, demos) if isinstance(self.planner, VideoPlanner) else clip


class Plans:
    def __init__(self, tasks: Sequence[TaskDemos], config: Config) -> None:
        self.tasks = list(tasks)
        self.paths: dict[int, TaskPaths] = {}  # by task, if plans are followed
        self.generator: Generator | None = None  # from the switch on
        self._config = config
        self._guards = [Guard(task.clips) for task in tasks]

    @property
    def source(self) -> str:
        return "video" if self.generator else "demo"

    def set_keyframes(self, task: int, clips: Array, features: Array) -> None:
        self.tasks[task] = replace(self.tasks[task], clips=clips, plans=features)
        self._guards[task] = Guard(clips)

    def demo_clips(self) -> Clips:
        texts = [task.text for task in self.tasks for _ in task.clips]
        ways = [
            int(way)
            for index, paths in self.paths.items()
            for way in paths.ways[: len(self.tasks[index].clips)]
        ]
        return Clips(np.concatenate([task.clips for task in self.tasks]), texts, ways)

    def learn_from(self, task: int, clips: Sequence[Array], ways: Sequence[int]) -> None:
        """Shows our video model the keyframes of the robot's own successes, beside the demos'."""
        if self.generator and isinstance(planner := self.generator.planner, VideoPlanner):
            demos = self.tasks[task]
            frames = np.concatenate([demos.clips[: MAX_CLIPS - len(clips)], clips])
            known = self.paths[task].ways[: len(frames) - len(clips)].tolist()
            planner.learn_from(Clips(frames, [demos.text] * len(frames), [*known, *ways]))

    def of(self, episode: Episode) -> Plan:
        """The episode's plan, drawn when it is first needed."""
        if episode.plan is None:
            rng = seeds.generator(seeds.Stream.PLAN, episode.key)
            episode.plan = self._generate(episode, rng) or self._look_up(episode, rng)
        return episode.plan

    def picture(self, episode: Episode) -> Array:
        """The keyframes of its plan, for a person to look at."""
        plan = self.of(episode)
        if self.generator and plan.generated:
            return self.generator.picture(plan.frames, self.tasks[episode.task].clips)
        return plan.frames

    def renew(self, episode: Episode) -> None:
        """Draws the subgoals that are left again, from the latest frame."""
        old, kept = self.of(episode), episode.passed + 1
        if self.generator and old.generated and kept < len(old.frames):
            rng = seeds.generator(seeds.Stream.PLAN, episode.key, len(episode.actions))
            with timing.stage("plan", waiting=True):
                text = self.tasks[episode.task].text
                clip = self.generator.frames(episode.frames[-1], text, rng, old.way)
                subgoals = self.generator.subgoals(clip)
            picks = keyframes(np.arange(len(clip)), len(clip) - kept + 1)[1:]
            features = np.concatenate([old.features[:kept], subgoals[picks - 1]])
            frames = np.concatenate([old.frames[:kept], clip[picks]])
            episode.plan = replace(old, features=features, frames=frames)
            episode.events.append("replanned")

    @timing.stage("plan", waiting=True)
    def _generate(self, episode: Episode, rng: np.random.Generator) -> Plan | None:
        if not (self.generator and episode.may_generate):
            return None
        switch, first, paths = self._config.switch, episode.frames[0], self.paths.get(episode.task)
        for _ in range(1 + switch.redraws):
            way = paths.draw_way(first, rng) if paths else 0
            clip = self.generator.frames(first, self.tasks[episode.task].text, rng, way)
            if not (fault := switch.guard and self._guards[episode.task].fault(clip)):
                features = np.concatenate([episode.features[:1], self.generator.subgoals(clip)])
                if paths:
                    return Plan(
                        features, True, clip, paths.models[way].path(first), paths.times, way
                    )
                return Plan(features, True, clip)
            episode.events.append(str(fault))
        episode.events.append("replaced")
        return None

    def _look_up(self, episode: Episode, rng: np.random.Generator) -> Plan:
        task = self.tasks[episode.task]
        if paths := self.paths.get(episode.task):
            best = paths.nearest_demo(
                episode.frames[0], way := paths.draw_way(episode.frames[0], rng)
            )
            shown = task.plans[best], False, task.clips[best]
            return Plan(*shown, paths.demos[best], paths.times, way)
        demo = rng.integers(len(task.plans))
        return Plan(task.plans[demo], False, task.clips[demo])

    def generator_state(self) -> dict[str, Any] | None:
        if self.generator is None:
            return None
        planner = self.generator.planner
        ours = planner.state() if isinstance(planner, VideoPlanner) else None
        return {"planner": ours, "adapter": self.generator.adapter._asdict()}

    def load_generator(
        self, state: dict[str, Any], obs_encoder: FrameEncoder, device: torch.device
    ) -> None:
        config = self._config
        planner: Planner
        if state["planner"]:
            planner = VideoPlanner.from_state(state["planner"]).to(device)
        else:
            planner = load_planner(config.planner, config.sample_per_seq, device)
        adapter = Adapter(**{name: np.asarray(part) for name, part in state["adapter"].items()})
        self.generator = Generator(planner, adapter, obs_encoder, config.planner.sampling_steps)
