"""Every option, with its default and its limits. docs/config.md explains them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from subgoal_sac.records import EnvSettings


def _expand_home(path: str) -> str:
    return str(Path(path).expanduser()) if path.startswith("~/") else path


Steps = Annotated[int, Field(ge=1, le=10**10)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Small = Annotated[int, Field(ge=1, le=64)]
Width = Annotated[int, Field(ge=1, le=8192)]
Rate = Annotated[float, Field(gt=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Location = Annotated[str, AfterValidator(_expand_home)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class DemosConfig(Section):
    path: Location = ""
    episodes: Annotated[int, Field(ge=1, le=1000)] = 20
    cache_dir: Location = "datasets"
    use_actions: bool = False
    cloning_updates: Annotated[int, Field(ge=0, le=10**7)] = 3000
    cloning_weight: Weight = 3.0


class RenderConfig(Section):
    camera: str = "auto"
    image_size: Annotated[int, Field(ge=32, le=1024)] = 112
    quality: Literal["fast", "stock"] = "fast"


class EncoderConfig(Section):
    name: Location = "auto"
    features: Literal["map", "pooled"] = "map"
    projection_dim: Annotated[int, Field(ge=0, le=2048)] = 128
    subgoal_dim: Annotated[int, Field(ge=1, le=2048)] = 32
    precision: Literal["auto", "float32", "int8", "bfloat16"] = "auto"

    def subgoal_width(self, feature_dim: int) -> int:
        """Raw features have no leading ones, so all of them are kept."""
        return min(self.subgoal_dim, feature_dim) if self.projection_dim else feature_dim


class EmbeddingConfig(Section):
    loss: Literal["time", "tcc"] = "time"
    fit_updates: Count = 1000
    refit_frequency: Annotated[int, Field(ge=0)] = 4000
    refit_updates: Count = 120
    failure_weight: Weight = 0.2
    input_noise: Weight = 0.4
    coarse_noise: Weight = 2.0


class RewardConfig(Section):
    """The weight of each term."""

    progress: Weight = 1.0
    success: Weight = 1.0
    distance: Weight = 0.0
    hit: Weight = 0.0
    finish: Weight = 0.0
    shortcut: Weight = 0.0


class SacConfig(Section):
    hidden_dim: Width = 128
    hidden_depth: Annotated[int, Field(ge=1, le=16)] = 2
    layer_norm: bool = True
    batch_size: Width = 128
    discount: Annotated[float, Field(gt=0, lt=1)] = 0.95
    n_step: Small = 3
    init_temperature: Annotated[float, Field(gt=0, le=100)] = 0.01
    target_entropy: Annotated[float, Field(ge=-10, le=0.6)] = -0.5
    actor_lr: Rate = 1e-3
    critic_lr: Rate = 1e-3
    alpha_lr: Rate = 1e-3
    critic_tau: Rate = 0.02
    updates_per_step: Small = 1
    actor_update_frequency: Small = 2
    compile: bool = True


class PlannerConfig(Section):
    image_size: Annotated[int, Field(ge=16, le=512, multiple_of=16)] = 112
    width: Annotated[int, Field(ge=8, le=512, multiple_of=8)] = 64
    batch_size: Width = 4
    lr: Rate = 1e-3
    demo_updates: Count = 500
    own_updates: Annotated[int, Field(ge=0, le=100_000)] = 250
    own_episodes: Annotated[int, Field(ge=1, le=1000)] = 60
    sampling_steps: Small = 3
    cache_dir: Location = "checkpoints/planners"


class Config(Section):
    save_dir: Location = "checkpoints/runs"
    num_train_steps: Steps = 100_000
    num_seed_steps: Count = 4000
    replay_buffer_capacity: Steps = 400_000
    eval_frequency: Steps = 25_000
    checkpoint_frequency: Steps = 10_000
    log_frequency: Steps = 2000
    num_eval_episodes: Count = 50
    num_validation_episodes: Count = 20
    save_video: bool = True
    threshold_for_vgen: float = 0.8
    epsilon: Annotated[float, Field(gt=0, lt=1)] = 0.2
    sample_per_seq: Annotated[int, Field(ge=2, le=64)] = 8
    episode_length: Annotated[int, Field(ge=1, le=10_000)] = 200
    settle_steps: Annotated[int, Field(ge=0, le=1000)] = 0
    action_repeat: Small = 4
    frame_stack: Small = 1
    chunk_len: Small = 1
    action_execute_dim: Small = 1
    use_hand: bool = True
    cores: Annotated[int, Field(ge=0, le=1024)] = 0
    cudnn_deterministic: bool = False
    cudnn_benchmark: bool = True
    demos: DemosConfig = DemosConfig()
    render: RenderConfig = RenderConfig()
    encoder: EncoderConfig = EncoderConfig()
    embedding: EmbeddingConfig = EmbeddingConfig()
    reward: RewardConfig = RewardConfig()
    sac: SacConfig = SacConfig()
    planner: PlannerConfig = PlannerConfig()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.action_execute_dim > self.chunk_len:
            raise ValueError("action_execute_dim cannot exceed chunk_len")
        if self.replay_buffer_capacity < self.episode_length:
            raise ValueError("replay_buffer_capacity must hold an episode of episode_length steps")
        return self

    @property
    def stride(self) -> int:
        """Simulator steps in a full agent step."""
        return self.action_repeat * self.action_execute_dim

    @property
    def horizon(self) -> int:
        """Agent steps in a full episode."""
        return -(-self.episode_length // self.stride)

    def env_settings(self, name: str) -> EnvSettings:
        return EnvSettings(name, self.episode_length, self.settle_steps, **self.render.model_dump())


class Job(Section):
    """A config and the flags that go with it: all that decides a run."""

    env_name: str
    experiment_name: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    num_envs: Annotated[int, Field(ge=1, le=256)] = 4
    randomize_initial_state: bool = True
    config: Config = Config()

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        name = Path(self.experiment_name)
        if name.is_absolute() or ".." in name.parts or not name.parts:
            raise ValueError("experiment_name must name a folder inside save_dir")
        return self

    @property
    def folder(self) -> Path:
        return Path(self.config.save_dir, self.experiment_name, str(self.seed))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as one mapping with dotted keys."""
    flat = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
