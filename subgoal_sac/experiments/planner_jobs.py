"""Planners outside a run: training one, and looking at one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from subgoal_sac.config import Config
from subgoal_sac.core import seeds
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import Clips
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import plan_quality
from subgoal_sac.preprocessing import demo_sets
from subgoal_sac.runs.event_writer import EventWriter
from subgoal_sac.runs.saved_policy import load_policy
from subgoal_sac.training.switch import check_planner, generator_for
from subgoal_sac.utils import storage
from subgoal_sac.utils.hardware import Hardware
from subgoal_sac.video_planner import training
from subgoal_sac.video_planner.planner import MANIFEST, VideoPlanner
from subgoal_sac.video_planner.sources import Generator

WATCHED_CLIPS = 4
KEYFRAME_MS = 400


@dataclass(frozen=True)
class Subject:
    env_name: str
    config: Config
    generator: Generator
    clips: Clips
    cores: int


def train(env_name: str | None, config: Config, hardware: Hardware, out: Path) -> None:
    if (out / MANIFEST).exists():
        raise UserError(f"{out} already holds a planner. Choose another --out.")
    with demo_sets.opened(config, env_name) as sets:
        clips = _clips(sets)
    writers: list[EventWriter] = []

    def callback(planner: VideoPlanner, updates: int, loss: float) -> None:
        if not writers:  # opened here, where the folder is held
            writers.append(EventWriter.continuing(out / "tb", updates - 1))
        rng, strips = seeds.generator(seeds.Stream.PLAN), []
        for row in np.unique(np.linspace(0, len(clips.texts) - 1, WATCHED_CLIPS).astype(int)):
            real = clips.frames[row]
            plan = planner.plan(real[0], clips.texts[row], rng, config.planner.sampling_steps)
            strips += [np.hstack([*plan]), np.hstack([*real])]
        writers[0].scalars({"planner/loss": loss}, updates)
        writers[0].pictures("planner/generated_over_real", np.vstack(strips)[None], updates)

    try:
        with hardware.all_cores():
            training.planner_from_demos(clips, config.planner, hardware.device, out, callback)
    finally:
        for writer in writers:
            writer.close()


def from_demos(env_name: str, config: Config, hardware: Hardware) -> Subject:
    """`planner.source`, or else the planner that a run would learn from these demos."""
    with EnvPool(config.env_settings(env_name), 1, 1) as pool:
        check_planner(config, pool.by_task(), hardware)
    with demo_sets.opened(config, env_name) as sets:
        clips, obs_encoder = _clips(sets), demo_sets.encoder_from_demos(sets, config, hardware)
    generator = generator_for(clips, obs_encoder, config, hardware)
    return Subject(env_name, config, generator, clips, hardware.cores)


def from_run(folder: Path, device: str) -> Subject:
    job, policy, hardware = load_policy(folder, best=False, device=device)
    if policy.plans.generator is None:
        raise UserError(f"{folder} has not switched to generated plans, so it has no planner.")
    clips = policy.plans.demo_clips()
    return Subject(job.env_name, job.config, policy.plans.generator, clips, hardware.cores)


def score(subject: Subject, episodes: int) -> dict[str, Any]:
    config, clips, scores = subject.config, subject.clips, {}
    with _pool(subject) as pool:
        for each in pool.by_task():
            truths = list(plan_quality.held_out_clips(each, episodes, config.sample_per_seq))
            text = each.spec.text
            ours = clips.frames[np.array(clips.texts) == text]
            found = plan_quality.score(subject.generator, text, ours, truths, config)
            scores[each.settings.name] = {"training_episodes": len(ours), **found}
    return {"episodes": episodes, "tasks": scores}


def sample(subject: Subject, episodes: int, text: str, out: Path) -> None:
    """Where the task has a scripted expert, its real keyframes stand under the generated ones."""
    with _pool(subject) as pool:
        for each in pool.by_task():
            if each.spec.has_expert:
                reals = list(
                    plan_quality.held_out_clips(each, episodes, subject.config.sample_per_seq)
                )
            else:
                starts = [seeds.start(seeds.Stream.AUDIT_START, i) for i in range(episodes)]
                reals = [each.call("reset", start).frame[None] for start in starts]
            for index, real in enumerate(reals):
                rng = seeds.generator(seeds.Stream.PLAN, index)
                plan = subject.generator.frames(real[0], text or each.spec.text, rng)
                plan = subject.generator.picture(plan, subject.clips.frames)
                frames = np.concatenate([plan, real], axis=1) if len(real) > 1 else plan
                stem = f"{each.settings.name.replace('/', '-')}_{index}"
                with storage.replacing(out / f"{stem}.png") as file:
                    Image.fromarray(np.hstack([*frames])).save(file, format="png")
                first, *others = map(Image.fromarray, frames)
                with storage.replacing(out / f"{stem}.gif") as file:
                    first.save(file, "GIF", append_images=others, duration=KEYFRAME_MS, loop=0)


def _pool(subject: Subject) -> EnvPool:
    size = min(subject.cores, demo_sets.MAX_WORKERS)
    return EnvPool(subject.config.env_settings(subject.env_name), size, size)


def _clips(sets: list[demo_sets.DemoSet]) -> Clips:
    texts = [demo_set.text for demo_set in sets for _ in demo_set.clips]
    return Clips(np.concatenate([demo_set.clips for demo_set in sets]), texts)
