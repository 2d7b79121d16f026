"""Planners outside a run: training one, and looking at one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from subgoal_sac import seeds, storage
from subgoal_sac.config import Config
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.errors import UserError
from subgoal_sac.records import Clips
from subgoal_sac.training import lessons, plan_quality
from subgoal_sac.training.board import Board
from subgoal_sac.training.hardware import Hardware
from subgoal_sac.training.plans import Generator
from subgoal_sac.training.saved_policy import load_policy
from subgoal_sac.training.switch import check_planner, generator_for
from subgoal_sac.video_planner import training
from subgoal_sac.video_planner.planner import MANIFEST, VideoPlanner

WATCHED_CLIPS = 4
KEYFRAME_MS = 400


@dataclass(frozen=True)
class Subject:
    env_name: str
    config: Config
    generator: Generator
    taught: Clips
    cores: int


def train(env_name: str | None, config: Config, hardware: Hardware, out: Path) -> None:
    if (out / MANIFEST).exists():
        raise UserError(f"{out} already holds a planner. Choose another --out.")
    with lessons.opened(config, env_name) as taught:
        clips = _clips(taught)
    boards: list[Board] = []

    def watch(planner: VideoPlanner, updates: int, loss: float) -> None:
        if not boards:  # opened here, where the folder is held
            boards.append(Board.continuing(out / "tb", updates - 1))
        rng, strips = seeds.generator(seeds.Stream.PLAN), []
        for row in np.unique(np.linspace(0, len(clips.texts) - 1, WATCHED_CLIPS).astype(int)):
            real = clips.frames[row]
            plan = planner.plan(real[0], clips.texts[row], rng, config.planner.sampling_steps)
            strips += [np.hstack([*plan]), np.hstack([*real])]
        boards[0].scalars({"planner/loss": loss}, updates)
        boards[0].pictures("planner/generated_over_real", np.vstack(strips)[None], updates)

    try:
        with hardware.all_cores():
            training.planner_from_demos(clips, config.planner, hardware.device, out, watch)
    finally:
        for board in boards:
            board.close()


def from_demos(env_name: str, config: Config, hardware: Hardware) -> Subject:
    """`planner.source`, or else the planner that a run would learn from these demos."""
    with EnvPool(config.env_settings(env_name), 1, 1) as pool:
        check_planner(config, pool.by_task(), hardware)
    with lessons.opened(config, env_name) as taught:
        clips, senses = _clips(taught), lessons.senses_from(taught, config, hardware)
    generator = generator_for(clips, senses, config, hardware)
    return Subject(env_name, config, generator, clips, hardware.cores)


def from_run(folder: Path, device: str) -> Subject:
    job, policy, hardware = load_policy(folder, best=False, device=device)
    if policy.plans.generator is None:
        raise UserError(f"{folder} has not switched to generated plans, so it has no planner.")
    clips = policy.plans.demo_clips()
    return Subject(job.env_name, job.config, policy.plans.generator, clips, hardware.cores)


def score(subject: Subject, episodes: int) -> dict[str, Any]:
    config, taught, scores = subject.config, subject.taught, {}
    with _pool(subject) as pool:
        for each in pool.by_task():
            truths = list(plan_quality.held_out_clips(each, episodes, config.sample_per_seq))
            text = each.spec.text
            ours = taught.frames[np.array(taught.texts) == text]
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
                frames = np.concatenate([plan, real], axis=1) if len(real) > 1 else plan
                stem = f"{each.settings.name.replace('/', '-')}_{index}"
                with storage.replacing(out / f"{stem}.png") as file:
                    Image.fromarray(np.hstack([*frames])).save(file, format="png")
                first, *others = map(Image.fromarray, frames)
                with storage.replacing(out / f"{stem}.gif") as file:
                    first.save(file, "GIF", append_images=others, duration=KEYFRAME_MS, loop=0)


def _pool(subject: Subject) -> EnvPool:
    size = min(subject.cores, lessons.MAX_WORKERS)
    return EnvPool(subject.config.env_settings(subject.env_name), size, size)


def _clips(taught: list[lessons.Lesson]) -> Clips:
    texts = [lesson.text for lesson in taught for _ in lesson.clips]
    return Clips(np.concatenate([lesson.clips for lesson in taught]), texts)
