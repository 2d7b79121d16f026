"""A user's own policy as the teacher. It plays whole episodes at the start, and is then let go."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from subgoal_sac.config import Config, Job, RenderConfig
from subgoal_sac.config.loading import checked
from subgoal_sac.config.schema import OWN_TEACHERS
from subgoal_sac.core import stopping
from subgoal_sac.core.errors import ServerLost, UserError
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import loading
from subgoal_sac.evaluation.agent_driver import ExternalReward
from subgoal_sac.evaluation.chunk_driver import check_sampler
from subgoal_sac.evaluation.policies.options import PRESETS, Options
from subgoal_sac.runs import run_files
from subgoal_sac.training.setup.teachers_episodes import Lesson, Shown, Teacher, makes_demos

log = logging.getLogger(__name__)

# A run decides these. SAC acts in the env's own action space, so it could not copy hand poses.
FIXED = (
    "episodes group num_envs disturb stop_at_success actions out resume videos dump trajectories"
)
RETRY_S = 0.5


def watch(
    job: Job, pools: Sequence[EnvPool], device: str, external_reward: ExternalReward | None
) -> list[Shown]:
    """A server that fails has `timeout_s` to come back, and to finish one more episode."""
    config, folder = job.config, job.folder / run_files.TEACHERS_EPISODES
    typed = {"device": device} | json.loads(config.guide.options)
    render = {key: typed.pop(key) for key in list(typed) if key.startswith("render.")}
    _check(config, pools, typed)
    asked, has_answered, kept, deadline = checked(Options, typed), False, -1, 0.0
    while True:
        try:
            with _teacher(config, asked, typed, render) as teacher:
                has_answered = True
                lessons = (
                    Lesson(job, *each, teacher, external_reward) for each in enumerate(pools)
                )
                return [lesson.shown() for lesson in lessons]
        except ServerLost as error:
            if not has_answered:
                raise
            if kept < (kept := len(list(folder.rglob("*.pt")))):
                log.warning("%s It has %g s to come back.", error, asked.timeout_s)
                deadline = time.monotonic() + asked.timeout_s
            if time.monotonic() > deadline:
                fix = "Its episodes are kept: mend it, and pass --resume."
                raise UserError(f"{str(error).rstrip('.')}. {fix}") from None
            stopping.check()
            time.sleep(RETRY_S)


def _check(config: Config, pools: Sequence[EnvPool], typed: dict[str, Any]) -> None:
    if loading.is_run(source := config.base_policy) and not Path(source).is_dir():
        raise UserError(
            f"base_policy={source} is no file or folder. It must be {', '.join(OWN_TEACHERS)}, a "
            "module:function, a ws:// address, a diffusion policy's file or a run's folder."
        )
    if not config.use_success_flag and any(makes_demos(config, pool) for pool in pools):
        raise UserError("Only the success flag tells which episodes can be demos. Set demos.path.")
    if fixed := [key for key in FIXED.split() if key in typed]:
        raise UserError(f"guide.options cannot set {', '.join(fixed)}: a run decides that itself.")


@contextmanager
def _teacher(
    config: Config, asked: Options, typed: dict[str, Any], render: dict[str, Any]
) -> Iterator[Teacher]:
    loading.check_requests(config.base_policy, asked, {})
    with ExitStack() as stack:
        policy, weak = loading.load_pair(stack, config.base_policy, asked)
        values = {**policy.options, **PRESETS[asked.preset], **typed, "stop_at_success": False}
        options = checked(Options, values)
        check_sampler(policy, weak, options.sampler)
        keys = {**policy.config, **render} if policy.looks else render
        own = {k.removeprefix("render."): x for k, x in keys.items() if k.startswith("render.")}
        drawn = checked(RenderConfig, config.render.model_dump() | own)
        scene = config.model_copy(update={"render": drawn})
        yield Teacher(policy, weak, options, scene, bool(render or options.wrist))
