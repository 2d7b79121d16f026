"""Every option, with its default and its limits. docs/config.md explains them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from subgoal_sac.config.demos import DemosConfig
from subgoal_sac.config.fields import (
    Count,
    JsonObject,
    Location,
    Names,
    Rate,
    Section,
    Small,
    Steps,
    Weight,
    Width,
)
from subgoal_sac.core import tasks
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.gym_registry import gym_limit
from subgoal_sac.core.naming import shortened
from subgoal_sac.core.records import HAND_CAMERA, EnvSettings
from subgoal_sac.core.tasks import Body

LEARNERS_KEYS = {"gripper", "min_agent_steps"}  # of `env`; no simulator reads them
FEATURES_BESIDE_KEYPOINTS = 32
OWN_TEACHERS = "auto", "follow", "clone", "none"


class GuideConfig(Section):
    episodes: Count = 16
    fit_updates: Count = 2000
    input_noise: Weight = 0.5
    options: JsonObject = "{}"  # those of `evaluate`, for a teacher of the user's


class PracticeConfig(Section):
    steps: Annotated[int, Field(ge=0, le=10**10)] = 10_000
    refit_frequency: Steps = 2000
    noise: Annotated[float, Field(ge=0, le=10)] = 0.3
    search: Annotated[float, Field(ge=0, le=100)] = 9.0
    reach: Annotated[float, Field(gt=0, le=10)] = 0.25
    early_switch: Annotated[float, Field(ge=0, le=2)] = 0.9


class EnvConfig(Section):
    robot: str = "auto"
    initial_states: Location = ""
    task_config: str = "demo_clean"
    python: Location = ""
    proprio: Names = ""
    kwargs: JsonObject = "{}"
    gripper: Literal["auto", "last", "none"] = "auto"
    min_agent_steps: Annotated[int, Field(ge=0, le=10_000)] = 25


class RenderConfig(Section):
    camera: Names = "auto"
    image_size: Annotated[int, Field(ge=32, le=1024)] = 112
    quality: Literal["smooth", "fast", "stock"] = "smooth"
    goal_markers: bool = True
    fit: Literal["crop", "pad", "stretch"] = "crop"


class EncoderConfig(Section):
    name: Location = "auto"
    features: Literal["map", "pooled"] = "map"
    projection_dim: Annotated[int, Field(ge=0, le=2048)] = 128
    subgoal_dim: Annotated[int, Field(ge=0, le=2048)] = 16
    precision: Literal["auto", "float32", "int8", "bfloat16"] = "auto"

    def subgoal_width(self, feature_dim: int) -> int:
        """Raw features have no leading ones, so all of them are kept."""
        raw = self.subgoal_dim and not self.projection_dim
        return feature_dim if raw else min(self.subgoal_dim, feature_dim)


class EmbeddingConfig(Section):
    loss: Literal["auto", "keypoints", "time", "tcc", "none"] = "auto"
    source: str = ""  # a function of the user's, in which progress is then measured
    fit_updates: Count = 1000
    refit_frequency: Annotated[int, Field(ge=0)] = 4000
    refit_updates: Count = 120
    failure_weight: Weight = 0.2
    input_noise: Weight = 0.4
    coarse_noise: Weight = 2.0


class RewardConfig(Section):
    """The weight of each term."""

    progress: Weight = 1.0
    success: Weight = 3.0
    distance: Weight = 0.0
    hit: Weight = 0.0
    finish: Weight = 0.0
    shortcut: Weight = 0.0
    extra: Names = ""  # functions of the user's, which weigh their own terms


class RewardModelConfig(Section):
    source: Location = ""
    max_frames: Annotated[int, Field(ge=0, le=1024)] = 0
    relative: bool = False
    stop_votes: Annotated[int, Field(ge=0, le=1000)] = 0
    success_threshold: Rate = 0.65
    timeout_s: Annotated[float, Field(gt=0, le=86_400)] = 120.0


class SacConfig(Section):
    hidden_dim: Width = 128
    hidden_depth: Annotated[int, Field(ge=1, le=16)] = 2
    layer_norm: bool = True
    critics: Small = 2
    batch_size: Width = 128
    discount: Annotated[float, Field(ge=0, lt=1)] = 0.0
    n_step: Small = 3
    init_temperature: Annotated[float, Field(gt=0, le=100)] = 0.01
    target_entropy: Annotated[float, Field(ge=-10, le=0.6)] = -1.5
    actor_lr: Rate = 1e-3
    critic_lr: Rate = 1e-3
    alpha_lr: Rate = 1e-3
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 0.1
    critic_tau: Rate = 0.02
    actor_tau: Rate = 0.002
    updates_per_step: Small = 1
    actor_update_frequency: Small = 2
    guide_weight: Weight = 10.0
    best_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    clone_weight: Weight = 1.0
    input_noise: Weight = 0.15
    search: Annotated[float, Field(ge=0, le=10)] = 0.3
    compile: bool = True


class KeypointsConfig(Section):
    count: Small = 8
    starts: Annotated[int, Field(ge=2, le=256)] = 44
    updates: Count = 400


class TrackerConfig(Section):
    replan: bool = True
    hand_tolerance: Annotated[float, Field(gt=0, le=1000)] = 3.0
    object_tolerance: Annotated[float, Field(gt=0, le=1000)] = 1.5
    scatter: Annotated[float, Field(ge=0, le=1000)] = 2.0
    stray_steps: Small = 2
    patience: Annotated[int, Field(ge=1, le=10_000)] = 3


class PartsConfig(Section):
    """Functions of the user's, as `module:function`."""

    planner: str = ""
    tracker: str = ""
    controller: str = ""
    agent: str = ""

    def acting(self) -> dict[str, str]:
        """Those that are named, and that a trained policy still needs."""
        return self.model_dump(exclude={"agent"}, exclude_defaults=True)


class DiffusionConfig(Section):
    updates: Annotated[int, Field(ge=0, le=10**7)] = 2000
    sampling_steps: Annotated[int, Field(ge=1, le=100)] = 8
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.3


class PlannerConfig(Section):
    duration: Rate = 0.65
    overshoot: Annotated[float, Field(ge=0, le=1)] = 0.17
    refit_frequency: Annotated[int, Field(ge=0, le=10**10)] = 15_000
    source: Location = ""
    pipeline_options: JsonObject = "{}"
    sampling_steps: Annotated[int, Field(ge=1, le=100)] = 1
    text_encoder: Location = "sentence-transformers/all-MiniLM-L6-v2"
    image_size: Annotated[int, Field(ge=16, le=512)] = 112
    patch: Annotated[int, Field(ge=1, le=16)] = 4
    width: Annotated[int, Field(ge=8, le=512, multiple_of=8)] = 32
    layers: Annotated[int, Field(ge=1, le=8)] = 2
    batch_size: Width = 4
    lr: Rate = 8e-3
    updates: Annotated[int, Field(ge=1, le=10**7)] = 300
    cache_dir: Location = "checkpoints/planners"


class SwitchConfig(Section):
    check_frequency: Annotated[int, Field(ge=0, le=10**10)] = 2000
    guard: bool = True
    redraws: Annotated[int, Field(ge=0, le=64)] = 1
    collapse: Rate = 0.4


class Config(Section):
    save_dir: Location = "checkpoints/runs"
    num_train_steps: Annotated[int, Field(ge=0, le=10**10)] = 100_000
    num_seed_steps: Count = 2000
    replay_buffer_capacity: Steps = 400_000
    eval_frequency: Steps = 25_000
    checkpoint_frequency: Steps = 10_000
    log_frequency: Steps = 2000
    num_eval_episodes: Count = 50
    num_validation_episodes: Count = 20
    quick_evaluation: bool = False
    save_video: bool = True
    threshold_for_vgen: float = 0.3
    stop_when_solved: Annotated[float, Field(ge=0, le=1)] = 0.0
    epsilon: Annotated[float, Field(gt=0, lt=1)] = 0.2
    sample_per_seq: Annotated[int, Field(ge=2, le=64)] = 8
    episode_length: Annotated[int, Field(ge=0, le=10_000)] = 0
    settle_steps: Annotated[int, Field(ge=0, le=1000)] = 0
    action_repeat: Small = 4
    frame_stack: Small = 1
    chunk_len: Small = 1
    action_execute_dim: Small = 1
    base_policy: Annotated[Location, Field(min_length=1)] = "auto"
    use_sac: bool = True
    use_hand: bool = True
    use_success_flag: bool = True
    cores: Annotated[int, Field(ge=0, le=1024)] = 0
    cudnn_deterministic: bool = True
    cudnn_benchmark: bool = True
    demos: DemosConfig = DemosConfig()
    guide: GuideConfig = GuideConfig()
    practice: PracticeConfig = PracticeConfig()
    env: EnvConfig = EnvConfig()
    render: RenderConfig = RenderConfig()
    encoder: EncoderConfig = EncoderConfig()
    embedding: EmbeddingConfig = EmbeddingConfig()
    reward: RewardConfig = RewardConfig()
    reward_model: RewardModelConfig = RewardModelConfig()
    sac: SacConfig = SacConfig()
    keypoints: KeypointsConfig = KeypointsConfig()
    tracker: TrackerConfig = TrackerConfig()
    diffusion: DiffusionConfig = DiffusionConfig()
    planner: PlannerConfig = PlannerConfig()
    switch: SwitchConfig = SwitchConfig()
    parts: PartsConfig = PartsConfig()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.action_execute_dim > self.chunk_len:
            raise ValueError("action_execute_dim cannot exceed chunk_len")
        if self.replay_buffer_capacity < self.episode_length:
            raise ValueError("replay_buffer_capacity must hold an episode of episode_length steps")
        return self

    @property
    def has_base_policy(self) -> bool:
        return self.base_policy != "none"

    @property
    def follows(self) -> bool:
        """Whether a follower of the plans is asked at each step."""
        beside_another = self.has_outside_teacher and not self.learns_embedding
        return self.base_policy == "follow" or beside_another

    @property
    def is_shown_episodes(self) -> bool:
        """Whether its teacher shows whole episodes at the start, and cannot be asked later."""
        return self.base_policy == "clone" or self.has_outside_teacher

    @property
    def has_outside_teacher(self) -> bool:
        return self.base_policy not in OWN_TEACHERS

    @property
    def actor_acts(self) -> bool:
        """A clone is the actor as it was distilled, so only a follower can act in its place."""
        return self.use_sac or not self.follows

    @property
    def has_waypoints(self) -> bool:
        """Whether demos are labelled, and plans have a pose and keypoints for each step."""
        return self.follows or not self.learns_embedding

    @property
    def learns_embedding(self) -> bool:
        """Whether progress is measured on the features, and not on the pose and keypoints."""
        return self.embedding.loss != "keypoints"

    @property
    def users_policy_code(self) -> list[str]:
        """The functions that its policy calls, besides an encoder and a video model."""
        return [*self.parts.acting().values(), *filter(None, [self.embedding.source])]

    @property
    def demos_as_read(self) -> DemosConfig:
        return self.demos.model_copy(
            update={"use_actions": self.demos.use_actions or self.base_policy == "clone"}
        )

    @property
    def plans_from_frames(self) -> bool:
        """Whether generated plans come from a model that gives only frames."""
        return bool(self.planner.source) or not self.has_waypoints

    @property
    def demo_duration(self) -> int:
        """The agent steps over which a demo is played. Its frame rate says nothing of that."""
        return max(2, round(self.planner.duration * self.horizon))

    @property
    def stride(self) -> int:
        """Simulator steps in a full agent step."""
        return self.action_repeat * self.action_execute_dim

    @property
    def horizon(self) -> int:
        """Agent steps in a full episode."""
        return -(-self.episode_length // self.stride)

    def env_settings(self, name: str) -> EnvSettings:
        config = self.for_task(name)
        sections = config.render.model_dump() | config.env.model_dump(exclude=LEARNERS_KEYS)
        if tasks.family(name) != tasks.ROBOSUITE:  # No other simulator reads it.
            sections["robot"] = tasks.ROBOT
        return EnvSettings(name, config.episode_length, config.settle_steps, **sections)

    def for_task(self, name: str) -> "Config":
        """The one place where `auto` and other values that depend on the task are resolved."""
        values, names = self.model_dump(), name.split(",")
        limit = values["episode_length"] = self.episode_length or max(map(self._step_limit, names))
        given = self.model_fields_set  # Only the default gives way to a short time limit.
        if self.env.proprio and self.env.min_agent_steps and "action_repeat" not in given:
            longest = limit // (self.env.min_agent_steps * self.action_execute_dim)
            values["action_repeat"] = min(self.action_repeat, max(longest, 1))
        one_hand = Body.UNKNOWN not in map(tasks.body, names)
        knows_pose = self.use_hand and (one_hand or bool(self.env.proprio))
        if self.base_policy == "auto":
            unlabelled = "follow" if knows_pose else "none"
            values["base_policy"] = "clone" if self.demos.use_actions else unlabelled
        clones = values["base_policy"] == "clone"
        if self.embedding.loss == "auto":
            learned = "none" if self.embedding.source else "time"
            # With no follower to lead it, SAC skips whatever of a path the keypoints do not show.
            led = knows_pose and values["base_policy"] not in ("clone", "none")
            values["embedding"]["loss"] = "keypoints" if led else learned
        elif self.embedding.source and self.embedding.loss in ("time", "tcc"):
            raise UserError("embedding.source is not fitted. Leave embedding.loss at auto.")
        # The critics look 40% of an episode ahead.
        horizon = limit / (values["action_repeat"] * self.action_execute_dim)
        values["sac"]["discount"] = self.sac.discount or round(1 - 1 / max(0.4 * horizon, 10), 4)
        if self.render.camera == "auto":
            # Cloning needs a close view, but a user's own demos seldom have one.
            close = self.demos.use_actions and one_hand and not self.demos.path
            values["render"]["camera"] = HAND_CAMERA if close else tasks.family(names[0]).camera
        values["env"]["robot"] = self._robot(names)
        config = Config(**values)
        if not (config.use_sac or config.has_base_policy):
            raise UserError("use_sac=false leaves nothing to act, since there is no teacher.")
        if config.has_outside_teacher and not config.use_sac:
            raise UserError("use_sac=false would learn nothing. Score that policy with `evaluate`.")
        if clones and not config.learns_embedding:
            raise UserError("base_policy=clone has no keypoints. Leave embedding.loss at auto.")
        if config.has_waypoints and not knows_pose:
            key, fix = f"base_policy={config.base_policy}", "base_policy=none"
            if config.base_policy != "follow":
                key, fix = "embedding.loss=keypoints", "embedding.loss=time"
            raise UserError(
                f"{key} needs the pose of one arm. Keep use_hand on, give a gym/ task "
                f"env.proprio, or set {fix}."
            )
        return config

    def _robot(self, names: list[str]) -> str:
        families, typed = list(map(tasks.family, names)), self.env.robot
        robots = {tasks.ROBOT if each == tasks.ROBOSUITE else each.robot for each in families}
        if typed == "auto":
            return (robots.pop() if len(robots) == 1 else "") or typed
        for name, family in zip(names, families, strict=True):
            if family != tasks.ROBOSUITE and typed != family.robot:
                own = f"a {family.robot}" if family.robot else "its own"
                raise UserError(
                    f"env.robot is for robosuite, not {name}, whose robot is {own}. Leave it out."
                )
        return typed

    def _step_limit(self, name: str) -> int:
        own = tasks.family(name) == tasks.GYM and gym_limit(name, self.env.kwargs, self.env.python)
        return own or tasks.step_limit(name)

    @property
    def frame_shape(self) -> tuple[int, int]:
        size = self.render.image_size
        return size, size * len(self.render.camera.split(","))


class Job(Section):
    """A config and the flags that go with it: all that decides a run."""

    env_name: str
    experiment_name: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    num_envs: Annotated[int, Field(ge=1, le=256)] = 4
    randomize_initial_state: bool = True
    init_from: Location = ""  # the run that it began from
    config: Config = Field(Config(), validate_default=True)

    @field_validator("config")
    @classmethod
    def _fit_to_task(cls, config: Config, info: ValidationInfo) -> Config:
        if not (name := info.data.get("env_name")):
            return config
        typed, config = config.encoder.model_fields_set, config.for_task(name)
        if config.learns_embedding or "projection_dim" in typed:
            return config
        # Beside keypoints, more features only help the critics to learn episodes by heart.
        fewer = config.encoder.model_copy(update={"projection_dim": FEATURES_BESIDE_KEYPOINTS})
        return config.model_copy(update={"encoder": fewer})

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        name = Path(self.experiment_name)
        if name.is_absolute() or ".." in name.parts or not name.parts:
            raise ValueError("experiment_name must name a folder inside save_dir")
        return self

    @model_validator(mode="after")
    def _check_actions_are_used(self) -> Self:
        if self.config.demos.use_actions and self.config.base_policy != "clone":
            raise ValueError(
                f"base_policy={self.config.base_policy} would leave demos.use_actions unused. "
                "Drop demos.use_actions, or start a run with base_policy=clone"
            )
        return self

    @model_validator(mode="after")
    def _check_another_robot(self) -> Self:
        if self.config.demos.robot == "other" and (self.init_from or not self.config.follows):
            raise ValueError(
                "demos.robot=other needs base_policy=follow, and a warm-up, which --init_from skips"
            )
        return self

    @property
    def tasks(self) -> list[str]:
        return self.env_name.split(",")

    @property
    def body(self) -> Body:
        return tasks.body(self.tasks[0])

    @property
    def folder(self) -> Path:
        parts = map(shortened, Path(self.experiment_name).parts)
        return Path(self.config.save_dir, *parts, str(self.seed))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as one mapping with dotted keys."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
