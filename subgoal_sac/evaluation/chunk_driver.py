"""Drives any chunk policy through episodes of one task."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from subgoal_sac.core import seeds
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import EpisodeOptions, StepResult
from subgoal_sac.envs.pool import EnvPool
from subgoal_sac.evaluation.conventions import Conventions
from subgoal_sac.evaluation.policies import samplers
from subgoal_sac.evaluation.policies.interface import ChunkPolicy, Query
from subgoal_sac.evaluation.policies.options import Options
from subgoal_sac.evaluation.runner import RolloutRunner

EVERY_FRAME = 10**6


@dataclass
class Rollout:
    """All of an episode's memory, so none can reach the next episode."""

    task: str
    trial: int
    member: int  # of its group
    filmed: bool
    noise: samplers.ChunkNoise
    starts: int = 0  # how many different ones its task has, if that is limited
    given_start: int = 0  # in place of its trial's evaluation start
    instruction: str = ""
    corrected: list[int] = field(default_factory=list)  # the steps that a person took
    terminated: bool = False
    frames: list[Array] = field(default_factory=list)  # the latest, unless it is filmed
    states: list[Array] = field(default_factory=list)
    actions: list[Array] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    successes: list[bool] = field(default_factory=list)
    clipped: list[bool] = field(default_factory=list)  # for each of the policy's actions
    calls: int = 0
    prior: Array = field(default_factory=lambda: np.empty((0, 0)))
    dumps: list[dict[str, Array]] = field(default_factory=list)
    remarks: dict[str, Any] | None = None  # the policy's, once it has ended

    @property
    def key(self) -> int:
        return self.given_start or seeds.start(
            seeds.Stream.EVALUATION_START, self.trial, self.member
        )

    @property
    def start(self) -> int:
        return self.given_start or seeds.start(seeds.Stream.EVALUATION_START, self.trial)

    @property
    def solved(self) -> bool:
        """By the policy alone."""
        return any(self.successes) and not self.corrected

    @property
    def id(self) -> str:
        return f"{self.task}/{self.key}"


def check_sampler(policy: ChunkPolicy, weak: ChunkPolicy | None, name: str) -> None:
    if name in samplers.GUIDED and not policy.denoises:
        raise UserError(f"{name} steers a denoiser's steps, so it needs a policy from `clone`.")
    if name == "bid" and not weak:
        raise UserError("bid compares samples with those of a weaker policy. Pass --weak_policy.")


class ChunkDriver:
    def __init__(
        self, policy: ChunkPolicy, weak: ChunkPolicy | None, pool: EnvPool, options: Options
    ) -> None:
        self._policy, self._pool, self._options = policy, pool, options
        self._weak = weak if options.sampler in samplers.USE_WEAK else None
        self._conventions = Conventions(options, pool.settings.name, pool.spec)
        self._text = options.instruction or pool.spec.text
        self._guidance = options.guidance if options.sampler in samplers.GUIDED else 0.0
        self._shown = options.history + bool(self._guidance)
        absolute = options.actions != "native"
        disturb = "" if options.disturb == "none" else options.disturb
        self.options = EpisodeOptions(
            options.state, absolute, options.stop_at_success, rewards=True, disturb=disturb
        )
        self._needed = (self._shown + options.latency) * policy.looks
        self._samples_differ = False
        bounds = self._conventions.action_bounds
        self._sampler = samplers.Sampler(
            options.sampler,
            options.mode_factor,
            options.decay,
            options.similarity,
            bounds.normalise if bounds else policy.normalise,
        )

    def run(self, rollouts: Iterable[Rollout]) -> Iterator[Rollout]:
        """Yields them in their own order, whichever ends first."""
        begun = deque[Rollout]()

        def noted() -> Iterator[Rollout]:
            for rollout in rollouts:
                begun.append(rollout)
                yield rollout

        for _ in RolloutRunner(self._pool, self).run(noted()):
            while begun and begun[0].remarks is not None:
                yield begun.popleft()

    def origin(self, rollout: Rollout) -> tuple[int, int]:
        return rollout.start, 0

    def frames(self, rollout: Rollout) -> int:
        return EVERY_FRAME if rollout.filmed or not self._options.skip_renders else self._needed

    def observe(self, rollouts: list[Rollout], results: Iterator[StepResult]) -> list[bool]:
        for rollout, result in zip(rollouts, list(results), strict=True):
            for step, action in result.corrections.items():
                rollout.corrected.append(len(rollout.successes) + step)
                rollout.actions[rollout.corrected[-1]] = action
            rollout.instruction, rollout.terminated = result.instruction, result.terminated
            rollout.frames += result.frames
            rollout.states += result.states
            rollout.rewards += result.rewards
            rollout.successes += result.successes
            del rollout.actions[len(rollout.successes) :]  # those that the end cut off
            if not rollout.filmed:
                del rollout.frames[: -self._needed or None]
            if result.ended:
                rollout.remarks = self._policy.finish(self._query(rollout, latency=0))
        return [rollout.remarks is not None for rollout in rollouts]

    def _query(self, rollout: Rollout, latency: int) -> Query:
        def window(items: Sequence[Array]) -> Array:
            """Before the start, the first item stands for all."""
            last = len(items) - latency
            return np.stack([items[max(0, row)] for row in range(last - self._shown, last)])

        images, cameras = {}, self._pool.settings.cameras
        if self._policy.looks:
            views = np.split(window(rollout.frames), len(cameras), axis=2)
            images = {
                camera: self._conventions.images(np.ascontiguousarray(view), camera)
                for camera, view in zip(cameras, views, strict=True)
            }
        state = self._conventions.state(window(rollout.states))
        seed = int(self._generator(rollout, 0).integers(2**32))
        text = self._options.instruction or rollout.instruction or self._text
        return Query(rollout.id, text, images, state, seed, self._text)

    def _generator(self, rollout: Rollout, purpose: int) -> np.random.Generator:
        counters = self._options.seed, zlib.crc32(rollout.task.encode()), rollout.calls, purpose
        return seeds.generator(seeds.Stream.SAMPLER, *counters, rollout.key)

    def act(self, rollouts: list[Rollout]) -> list[Array]:
        options = self._options
        queries = [self._query(rollout, options.latency) for rollout in rollouts]
        strong = self._sample(self._policy, queries)
        weak = self._sample(self._weak, queries) if self._weak else strong[:, :0]
        execute = self._check(strong, weak)
        decisions = []
        for rollout, query, ours, theirs in zip(rollouts, queries, strong, weak, strict=True):
            prior = rollout.prior[: ours.shape[1]]
            chunk = self._sampler.choose(ours, theirs, prior, execute)
            rollout.clipped += self._conventions.beyond_range(self._policy.name, chunk[:execute])
            noisy = rollout.noise(chunk, self._generator(rollout, 1)) if options.noise else chunk
            decisions.append(self._conventions.for_simulator(noisy[:execute]))
            rollout.actions += list(decisions[-1])
            rollout.prior, rollout.calls = chunk[execute:], rollout.calls + 1
            if options.dump:
                images = {f"images/{camera}": video for camera, video in query.images.items()}
                actions = {"chunk": chunk, "actions": decisions[-1]}
                rollout.dumps.append({**images, "state": query.state, **actions})
        return decisions

    def _sample(self, policy: ChunkPolicy, queries: list[Query]) -> Array:
        options = self._options
        count = options.candidates if options.sampler in samplers.COMPARE_SAMPLES else 1
        chunks = policy.sample(queries, count, self._guidance)
        if chunks.shape[2] < (
            least := max(options.horizon, options.latency + max(1, options.execute))
        ):
            raise UserError(
                f"{policy.name} gave chunks of {chunks.shape[2]} actions, but --horizon, or "
                f"--latency and --execute together, need {least}."
            )
        late = chunks[:, :, options.latency : options.horizon or None]
        return self._conventions.raw_actions(policy.name, late)

    def _check(self, strong: Array, weak: Array) -> int:
        """Refuses a sampler that could change nothing. Returns how many actions to run."""
        name, horizon = self._options.sampler, strong.shape[2]
        execute = self._options.execute or horizon
        if weak.shape[2] != horizon:
            raise UserError("The weak policy's chunks have another length. Pass --horizon.")
        if name in samplers.NEED_PRIOR and execute >= horizon:
            raise UserError(
                f"{name} works on the part of a chunk that was not run. Pass an --execute under "
                f"the chunk's {horizon} actions."
            )
        self._samples_differ |= bool((strong != strong[:, :1]).any())
        if name in samplers.COMPARE_SAMPLES and not self._samples_differ:
            raise UserError(f"{name} chooses among samples, but this policy's are all the same.")
        return execute
