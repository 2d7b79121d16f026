"""Planners from elsewhere: a folder, a hub id, a diffusers pipeline or a user's function."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import huggingface_hub
import numpy as np
import safetensors
import torch
from PIL import Image, ImageOps

from subgoal_sac.config import PlannerConfig
from subgoal_sac.core import extras, storage, user_code
from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.images import resize
from subgoal_sac.core.keyframes import keyframes
from subgoal_sac.video_planner.pixel_planners import PixelPlanner
from subgoal_sac.video_planner.planner_folder import FORMAT_VERSION, MANIFEST, FolderPlanner

Draw = Callable[[Array, str, int], Any]  # a frame, a text and a seed, to a video in any layout

MAX_FRAMES = 128  # of a longer video, this many are read
PIPELINE_INDEX = "model_index.json"
# These models also take a first image, though model_index.json names their text-to-video class.
IMAGE_TO_VIDEO = {
    "LTXPipeline": "LTXImageToVideoPipeline",
    "WanPipeline": "WanImageToVideoPipeline",
}


class OutsidePlanner:
    """It is never trained here, and a checkpoint keeps only its name."""

    def __init__(self, name: str, draw: Draw, keyframes: int) -> None:
        self._name, self._draw, self.keyframes = name, draw, keyframes

    def plan(self, frame: Array, text: str, rng: np.random.Generator) -> Array:
        return keyframes(self.video(frame, text, rng), self.keyframes)

    def video(self, frame: Array, text: str, rng: np.random.Generator) -> Array:
        """It begins with `frame`."""
        seed = int(rng.integers(2**32))
        with user_code.blamed(self._name), torch.random.fork_rng(), torch.no_grad():
            torch.manual_seed(seed)
            video = self._draw(frame.copy(), text, seed)
        try:
            frames = as_frames(video)
            if len(frames) < self.keyframes - 1:
                raise ValueError(
                    f"{len(frames)} frames, but sample_per_seq={self.keyframes} needs "
                    f"{self.keyframes - 1} or more"
                )
        except (ValueError, TypeError) as error:
            raise UserError(f"The planner {self._name} gave {first_line(error)}.") from None
        if len(frames) >= self.keyframes:  # such a video begins with its given frame
            frames = keyframes(frames, min(len(frames), MAX_FRAMES))[1:]
        return np.concatenate([frame[None], resize(frames, *frame.shape[:2])])


def load_planner(config: PlannerConfig, keyframes: int, device: torch.device) -> OutsidePlanner:
    name = config.source
    if user_code.names_function(name):
        function = user_code.load_function(name)
        return OutsidePlanner(name, lambda frame, text, _: function(frame, text), keyframes)
    try:
        local = Path(name).is_dir()
        files = [p.name for p in Path(name).iterdir()] if local else _hub_files(name)
        if PIPELINE_INDEX in files and MANIFEST not in files:
            return OutsidePlanner(name, _pipeline(name, config.pipeline_options, device), keyframes)
        if MANIFEST not in files:
            raise ValueError(
                f"it has neither {MANIFEST} nor {PIPELINE_INDEX}. For a checkpoint of AVDC's or of "
                "your own, name a function that runs it, as examples/extending/avdc_planner.py has"
            )
        folder = Path(name if local else huggingface_hub.snapshot_download(name))
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"Cannot load planner.source {name}: {first_line(error)}") from None
    planner = stored_planner(folder, config.sampling_steps, device)
    if planner.keyframes != keyframes:
        raise UserError(f"The planner {name} needs sample_per_seq={planner.keyframes}.")

    def draw(frame: Array, text: str, seed: int) -> Array:
        return planner.plan(frame, text, np.random.default_rng(seed))

    return OutsidePlanner(name, draw, keyframes)


def stored_planner(folder: Path, steps: int, device: torch.device) -> FolderPlanner | PixelPlanner:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] in range(1, FORMAT_VERSION):
            return PixelPlanner(folder, manifest, steps, device)
        storage.check_format(folder, manifest["format_version"], FORMAT_VERSION)
        return FolderPlanner.load(folder)
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(
            f"The planner in {folder} is damaged ({first_line(error)}). "
            "Delete the folder to train it again."
        ) from None


def try_planner(
    config: PlannerConfig, keyframes: int, device: torch.device, frame: Array, text: str
) -> None:
    """Generates one plan, so that a planner fails at start-up and not at the switch."""
    planner = load_planner(config, keyframes, device)
    planner.plan(frame, text, np.random.default_rng(0))


def _hub_files(name: str) -> list[str]:
    for file in (MANIFEST, PIPELINE_INDEX):
        try:
            huggingface_hub.hf_hub_download(name, file)
            return [file]
        except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError) as error:
            failure = first_line(error)
    raise ValueError(f"it is no folder, and the hub has no planner or pipeline there ({failure})")


def _pipeline(name: str, options: str, device: torch.device) -> Draw:
    kind, chosen = _pipeline_class(name), json.loads(options)
    accepted = inspect.signature(kind.__call__).parameters
    if "image" not in accepted:
        raise ValueError(f"{kind.__name__} takes no first image")
    if unknown := [key for key in chosen if key not in accepted]:
        raise ValueError(f"it takes no {', '.join(unknown)}; see planner.pipeline_options")
    dtype = {"default": model_dtype(device)}
    if kind.__name__.startswith("Wan"):
        extras.require("accelerate", "ftfy")
        dtype["vae"] = torch.float32  # as its makers run it
    # diffusers 0.38 knows this argument by no other name.
    pipeline = kind.from_pretrained(name, use_safetensors=True, torch_dtype=dtype).to(device)
    pipeline.set_progress_bar_config(disable=True)
    size = _video_size(pipeline, {key: p.default for key, p in accepted.items()} | chosen)

    def draw(frame: Array, text: str, seed: int) -> Any:
        generator = torch.Generator().manual_seed(seed)
        given = {"prompt": text, "generator": generator} | chosen | {"output_type": "pil"}
        given = {key: value for key, value in given.items() if key in accepted}
        # A pipeline stretches its image to the video's shape. Ours gets bars, which are cut off.
        image = Image.fromarray(frame)
        padded = ImageOps.pad(image, size) if size else image
        video = pipeline(image=padded, **given).frames[0]
        return [ImageOps.fit(picture, image.size) for picture in video]

    return draw


def _pipeline_class(name: str) -> Any:
    extras.require("transformers")
    index: Any = diffusers.DiffusionPipeline.load_config(name)
    stored = str(index.get("_class_name"))
    if stored == "WanPipeline" and not index.get("expand_timesteps"):  # which only TI2V has
        raise ValueError("this Wan model takes no first image; use one named I2V or TI2V")
    if not hasattr(diffusers, stored):
        raise ValueError(f"diffusers {diffusers.__version__} has no pipeline {stored}")
    return getattr(diffusers, IMAGE_TO_VIDEO.get(stored, stored))


def model_dtype(device: torch.device) -> torch.dtype:
    """Half precision on a GPU, few of which hold a video model in float32."""
    if device.type != "cuda":
        return torch.float32
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def _video_size(pipeline: Any, arguments: dict[str, Any]) -> tuple[int, int] | None:
    """Width and height, unless the pipeline follows its image."""
    sides = [arguments.get(side) for side in ("width", "height")]
    if type(pipeline).__name__.startswith("CogVideoX"):  # its model holds them
        config, scale = pipeline.transformer.config, pipeline.vae_scale_factor_spatial
        sides = [sides[0] or scale * config.sample_width, sides[1] or scale * config.sample_height]
    width, height = sides
    return (width, height) if width and height else None


def as_frames(video: Any) -> Array:
    """uint8 `[time, height, width, 3]`, from either layout and any of the usual ranges."""
    frames = np.array([f.cpu().float() if torch.is_tensor(f) else f for f in video])
    shape = frames.shape
    if frames.ndim == 5 and len(frames) == 1:
        frames = frames[0]
    if frames.ndim != 4 or 3 not in (frames.shape[1], frames.shape[3]):
        raise ValueError(f"shape {shape}, not [time, height, width, 3] or [time, 3, height, width]")
    if frames.shape[3] != 3:
        frames = frames.transpose(0, 2, 3, 1)
    low, high = float(frames.min()), float(frames.max())
    if not (low >= -1.5 and high < 256):
        raise ValueError(f"values from {low:g} to {high:g}, not in [0, 1], [-1, 1] or [0, 255]")
    if frames.dtype.kind == "f" and high <= 1.5:  # samples overshoot a little
        frames = 127.5 * (frames + 1) if low < -0.2 else 255 * frames
    return np.ascontiguousarray(np.rint(frames).clip(0, 255), np.uint8)
