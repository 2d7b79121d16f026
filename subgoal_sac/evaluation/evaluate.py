"""Scores any policy on tasks x trials."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from subgoal_sac.config import Config, flatten
from subgoal_sac.config.loading import checked, load_config, typed_keys
from subgoal_sac.config.schema import LEARNERS_KEYS
from subgoal_sac.core import console, storage, tasks
from subgoal_sac.core.cores import usable_cores
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EnvSettings
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation import loading, results
from subgoal_sac.evaluation.chunk_driver import ChunkDriver, Rollout, check_sampler
from subgoal_sac.evaluation.conventions import read_bounds
from subgoal_sac.evaluation.policies.options import CHANGEABLE, PRESETS, Options
from subgoal_sac.evaluation.policies.run import SCENE_KEYS, scene_of
from subgoal_sac.evaluation.policies.samplers import ChunkNoise
from subgoal_sac.evaluation.scores import warn_of_solved_starts
from subgoal_sac.runs import devices

log = logging.getLogger(__name__)


def evaluate(
    policy: loading.PolicySource,
    env_name: str | None = None,
    *,
    config: Mapping[str, Any] | None = None,
    config_file: str | PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Returns the rates, overall and under `tasks`, and a row for each episode under `rollouts`."""
    asked, typed = checked(Options, options), typed_keys(str(config_file or ""), config or {})
    values = flatten(load_config(None, typed).model_dump())  # Mistakes come before a slow load.
    changes = {key: values[key] for key in typed if not _sets_scene(key)}
    loading.check_requests(policy, asked, changes)
    names = tasks.expand_suites(env_name) if env_name else []
    read_bounds(asked)
    if not asked.out and (asked.videos or asked.dump or asked.trajectories != "none"):
        raise UserError("Videos, dumps and trajectories need a folder. Pass --out.")
    if asked.resume and not asked.out:
        raise UserError("--resume goes on from the episodes in a folder. Pass --out.")
    with ExitStack() as stack:
        if loading.is_ours(policy):  # A user's function keeps its threads.
            stack.enter_context(devices.restored())
            devices.prepare(asked.device, Config())
        strong, weak = loading.load_pair(stack, policy, asked, changes)
        if not (env_name or strong.env_name):
            raise UserError("Pass --env_name: this policy names no task.")
        names = names or tasks.expand_suites(strong.env_name)
        chosen = checked(Options, {**strong.options, **PRESETS[asked.preset], **options})
        keys = {key: value for key, value in typed.items() if key not in changes}
        scene = load_config(None, keys, strong.config)
        check_sampler(strong, weak, chosen.sampler)

        folder = None
        if chosen.out:
            stack.enter_context(storage.exclusive(Path(chosen.out), wait=False))
            policies = [strong, weak] if weak and chosen.weak_policy else [strong]
            prints = [each.fingerprint for each in policies]
            settings = {"policy": strong.name, **chosen.model_dump(exclude=CHANGEABLE)}
            settings |= scene_of(scene.model_dump()) | changes | _file_contents(chosen, scene)
            settings["env.robot"] = scene.env_settings(names[0]).robot  # as the simulator is told
            proof = "+".join(prints) if all(prints) else ""
            folder = results.Folder(Path(chosen.out), settings, proof, chosen)
        done = {_place(row): row for row in (folder.rows if folder else [])}
        places = list(product(names, range(chosen.episodes), range(chosen.group)))
        todo = [place for place in places if place not in done]
        if len(todo) < len(places):
            log.info("%s already has %d of the episodes.", chosen.out, len(places) - len(todo))
        bar = stack.enter_context(console.ProgressBar("Evaluating", len(todo), "episodes"))
        for name in dict.fromkeys(task for task, _, _ in todo):
            left = [place for place in todo if place[0] == name]
            size, cores = min(chosen.num_envs, len(left)), usable_cores(scene.cores)
            with EnvPool(env_settings(scene, name, chosen), size, cores) as pool:
                rollouts = [_rollout(place, chosen, pool.spec.starts) for place in left]
                strong.meet(pool, {rollout.id: rollout.start for rollout in rollouts})
                rollouts.reverse()  # each is let go once it has been written
                waiting = (rollouts.pop() for _ in left)
                for rollout in ChunkDriver(strong, weak, pool, chosen).run(waiting):
                    done[_place(vars(rollout))] = results.row_of(rollout, chosen)
                    if folder:
                        folder.add(rollout, pool.settings)
                    bar.update()
        rows = [done[place] for place in places]
        result = results.summary(rows)
        if clipped := result.get("clipped_actions"):
            log.warning("%d actions were beyond the declared range, and were clipped.", clipped)
        warn_of_solved_starts(row["finish_step"] for row in rows if row["success"])
        if folder:
            folder.finish(rows, result)
    return result | {"rollouts": rows}


def _sets_scene(key: str) -> bool:
    return key.startswith((*SCENE_KEYS, "cores")) and key.removeprefix("env.") not in LEARNERS_KEYS


def _file_contents(options: Options, scene: Config) -> dict[str, str]:
    """A file can change and keep its path."""
    paths = {"stats": options.stats, "env.initial_states": scene.env.initial_states}
    return {
        f"the content of {name}": storage.fingerprint("", Path(path).read_bytes())
        for name, path in paths.items()
        if Path(path).is_file()
    }


def _place(row: Mapping[str, Any]) -> tuple[str, int, int]:
    return row["task"], row["trial"], row["member"]


def _rollout(place: tuple[str, int, int], options: Options, starts: int) -> Rollout:
    filmed = place[1] < options.videos or options.trajectories != "none"
    return Rollout(*place, filmed, ChunkNoise(options.noise), starts)


def env_settings(scene: Config, task: str, options: Options) -> EnvSettings:
    settings, wrists = scene.env_settings(task), tasks.family(task).wrist_cameras
    if not options.wrist:
        return settings
    if not wrists:
        raise UserError(f"{task} has no wrist camera. Pass --nowrist.")
    if task.startswith("TwoArm"):
        wrists += ",robot1_eye_in_hand"
    return replace(settings, camera=",".join(dict.fromkeys(settings.cameras + wrists.split(","))))
