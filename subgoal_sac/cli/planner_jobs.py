"""Planners outside a run: training one, and looking at one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from subgoal_sac.config import Config
from subgoal_sac.core import seeds, storage
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.hardware import Hardware
from subgoal_sac.core.plans import Plan
from subgoal_sac.core.records import Clips
from subgoal_sac.datasets import demo_sets
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import plan_quality
from subgoal_sac.models.wiring import build_agent
from subgoal_sac.perception.encoders.features import FeatureEncoder
from subgoal_sac.runs.event_writer import EventWriter
from subgoal_sac.runs.saved_models import load_models
from subgoal_sac.training.switch import check_planner
from subgoal_sac.video_planner import planner_folder
from subgoal_sac.video_planner.adapter import Adapter, fit_adapter
from subgoal_sac.video_planner.frame_planner import keyframe_plan
from subgoal_sac.video_planner.outside import load_planner
from subgoal_sac.video_planner.planner_folder import MANIFEST, FolderPlanner
from subgoal_sac.video_planner.text import nearest_text

WATCHED_CLIPS = 4
KEYFRAME_MS = 400


@dataclass(frozen=True)
class Subject:
    env_name: str
    config: Config
    planner_for: Callable[[str], plan_quality.PlanFor]  # given a text
    encoder: FeatureEncoder
    clips: Clips
    cores: int
    at_corners: bool = False  # whether keyframes lie where paths turn, or are evenly spaced


def train(env_name: str | None, config: Config, hardware: Hardware, out: Path) -> None:
    if (out / MANIFEST).exists():
        raise UserError(f"{out} already holds a planner. Choose another --out.")
    with demo_sets.opened(config, env_name) as sets:
        clips = _clips(sets)
    writers: list[EventWriter] = []

    def watch(planner: FolderPlanner, updates: int) -> None:
        if not writers:  # opened here, where the folder is held
            writers.append(EventWriter.continuing(out / "tb", updates - 1))
        rng = seeds.generator(seeds.Stream.PLAN)
        rows = np.unique(np.linspace(0, len(clips.texts) - 1, WATCHED_CLIPS).astype(int))
        real = clips.frames[rows]
        drawn = np.stack([planner.plan(clips.frames[r, 0], clips.texts[r], rng) for r in rows])
        strips = [np.hstack([*clip]) for pair in zip(drawn, real, strict=True) for clip in pair]
        writers[0].scalars({"planner/loss": np.square(drawn / 255 - real / 255).mean()}, updates)
        writers[0].pictures("planner/generated_over_real", np.vstack(strips)[None], updates)

    try:
        with hardware.all_cores():
            planner_folder.train(clips, config, hardware.device, out, watch)
    finally:
        for writer in writers:
            writer.close()


def from_demos(env_name: str, config: Config, hardware: Hardware) -> Subject:
    """`planner.source`, or else a planner that learns from these demos."""
    with EnvPool(config.env_settings(env_name), 1, 1) as pool:
        check_planner(config, pool.by_task(), hardware)
    with demo_sets.opened(config, env_name) as sets:
        clips, encoder = _clips(sets), demo_sets.encoder_from_demos(sets, config, hardware)
    with hardware.all_cores():
        if config.planner.source:
            draw = load_planner(config.planner, config.sample_per_seq, hardware.device).plan
        else:
            cached = Path(config.planner.cache_dir, planner_folder.fingerprint(clips, config))
            draw = planner_folder.train(clips, config, hardware.device, cached).plan
        draws = [partial(draw, text=each.text) for each in sets]
        adapter = fit_adapter(draws, [each.clips for each in sets], encoder.features)
    planner_for = partial(_frame_planner, draw, adapter, encoder)
    return Subject(env_name, config, planner_for, encoder, clips, hardware.cores)


def from_run(folder: Path, device: str) -> Subject:
    job, models, hardware = load_models(folder, best=False, device=device)
    if not models.switched:
        raise UserError(f"{folder} has not switched to generated plans, so it has no planner.")
    # The planner's own output is wanted, and not a demo's in its place.
    config, texts = job.config, [task.text for task in models.tasks]
    unguarded = config.switch.model_copy(update={"guard": False})
    models = replace(models, config=config.model_copy(update={"switch": unguarded}))

    def planner_for(text: str) -> plan_quality.PlanFor:
        if models.outside:
            return _frame_planner(models.outside.plan, models.adapter, models.encoder, text)
        task, agent = nearest_text(config.planner.text_encoder, texts, text), build_agent(models)

        def plan_for(frame: Array, proprio: Array, rng: np.random.Generator) -> Plan:
            return agent.see(None, frame, proprio, task, int(rng.integers(2**32))).plan

        return plan_for

    at_corners = config.has_waypoints and not config.planner.source
    clips = models.demo_clips()
    return Subject(
        job.env_name, config, planner_for, models.encoder, clips, hardware.cores, at_corners
    )


def _frame_planner(
    draw: Callable[..., Array], adapter: Adapter | None, encoder: FeatureEncoder, text: str
) -> plan_quality.PlanFor:
    def plan_for(frame: Array, proprio: Array, rng: np.random.Generator) -> Plan:
        return keyframe_plan(draw(frame, text, rng), encoder.features, adapter)

    return plan_for


def score(subject: Subject, episodes: int) -> dict[str, Any]:
    encoder, scores = subject.encoder, {}
    width = subject.config.encoder.subgoal_width(encoder.features(subject.clips.frames[0]).shape[1])
    with _pool(subject) as pool:
        for each in pool.by_task():
            plan_for, ours = subject.planner_for(each.spec.text), _clips_of(subject, each)
            found = plan_quality.score(
                plan_for, ours, _truths(subject, each, episodes), encoder, width
            )
            scores[each.settings.name] = {"training_episodes": len(ours), **found}
    return {"episodes": episodes, "tasks": scores}


def sample(subject: Subject, episodes: int, text: str, out: Path) -> None:
    """Where the task has a scripted expert, its real keyframes stand under the generated ones."""
    with _pool(subject) as pool:
        for each in pool.by_task():
            plan_for = subject.planner_for(text or each.spec.text)
            if each.spec.has_expert:
                reals = list(_truths(subject, each, episodes))
            else:
                starts = [seeds.start(seeds.Stream.AUDIT_START, i) for i in range(episodes)]
                firsts = (each.call("reset", start) for start in starts)
                reals = [(first.frame[None], first.state) for first in firsts]
            for index, (real, proprio) in enumerate(reals):
                plan = plan_for(real[0], proprio, seeds.generator(seeds.Stream.PLAN, index)).frames
                frames = np.concatenate([plan, real], axis=1) if len(real) > 1 else plan
                stem = f"{each.settings.name.replace('/', '-')}_{index}"
                with storage.replacing(out / f"{stem}.png") as file:
                    Image.fromarray(np.hstack([*frames])).save(file, format="png")
                first, *others = map(Image.fromarray, frames)
                with storage.replacing(out / f"{stem}.gif") as file:
                    first.save(file, "GIF", append_images=others, duration=KEYFRAME_MS, loop=0)


def _truths(subject: Subject, pool: EnvPool, count: int) -> Iterator[tuple[Array, Array]]:
    """The expert's keyframes from held-out starts, each with the robot's first proprio."""
    clips, proprio = _clips_of(subject, pool), len(pool.call("reset", 0).state)
    for demo in plan_quality.held_out_demos(pool, count):
        assert demo.low_dim is not None  # it begins with the robot's own proprioception
        yield (
            plan_quality.real_keyframes(demo, clips, subject.at_corners),
            demo.low_dim[0, :proprio],
        )


def _clips_of(subject: Subject, pool: EnvPool) -> Array:
    return subject.clips.frames[np.array(subject.clips.texts) == pool.spec.text]


def _pool(subject: Subject) -> EnvPool:
    size = min(subject.cores, demo_sets.MAX_WORKERS)
    return EnvPool(subject.config.env_settings(subject.env_name), size, size)


def _clips(sets: list[demo_sets.DemoSet]) -> Clips:
    texts = [demo_set.text for demo_set in sets for _ in demo_set.clips]
    return Clips(np.concatenate([demo_set.clips for demo_set in sets]), texts)
