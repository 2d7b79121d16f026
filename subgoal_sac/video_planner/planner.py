"""The planner: a U-Net that denoises how each keyframe differs from the first frame."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import DDIMScheduler, UNet2DModel
from torch import Tensor
from torch.nn import functional

from subgoal_sac import storage
from subgoal_sac.errors import UserError, first_line
from subgoal_sac.images import resize
from subgoal_sac.records import Array

FORMAT_VERSION = 1
MANIFEST = "planner.json"
FOLD = 4  # each 4x4 patch becomes channels, which makes the U-Net cheap enough for a CPU
FRAME_CHANNELS = 3 * FOLD**2
NOISE_LEVELS = 100
PIXEL_SCALE = 127.5


class VideoPlanner:
    def __init__(self, unet: Any) -> None:
        self.unet = unet.to(memory_format=torch.channels_last).eval()
        self.image_size: int = unet.config.sample_size * FOLD
        self.scheduler: Any = DDIMScheduler(
            NOISE_LEVELS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            timestep_spacing="trailing",
            clip_sample_range=2.0,
        )

    @classmethod
    def untrained(cls, keyframes: int, image_size: int, width: int) -> "VideoPlanner":
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            unet: Any = UNet2DModel(
                sample_size=image_size // FOLD,
                in_channels=keyframes * FRAME_CHANNELS,
                out_channels=(keyframes - 1) * FRAME_CHANNELS,
                block_out_channels=(width, width, 2 * width),
                down_block_types=("DownBlock2D",) * 3,
                up_block_types=("UpBlock2D",) * 3,
                layers_per_block=1,
                norm_num_groups=8,
                attention_head_dim=16,
            )
        with torch.no_grad():  # begin from "nothing moves", and from the frame more than the noise
            unet.conv_out.weight.zero_()
            unet.conv_out.bias.zero_()
            unet.conv_in.weight[:, FRAME_CHANNELS:] = 0
        return cls(unet)

    def fold(self, frames: Array) -> Tensor:
        """uint8 `[batch, time, height, width, 3]` to `[batch, time * 48, size/4, size/4]`."""
        clips = torch.from_numpy(np.stack([resize(clip, self.image_size) for clip in frames]))
        pixels = clips.to(self.unet.device).permute(0, 1, 4, 2, 3) / PIXEL_SCALE - 1
        return functional.pixel_unshuffle(pixels.flatten(1, 2), FOLD)

    def denoise(self, first: Tensor, noisy: Tensor, level: Tensor) -> Tensor:
        inputs = torch.cat([first, noisy], dim=1).contiguous(memory_format=torch.channels_last)
        return self.unet(inputs, level).sample

    @torch.inference_mode()
    def plan(self, frame: Array, steps: int, rng: np.random.Generator) -> Array:
        """`[keyframes, height, width, 3]`, beginning with `frame` itself."""
        first = self.fold(frame[None, None])
        shape = (1, self.unet.config.out_channels, *first.shape[2:])
        changes = torch.from_numpy(rng.standard_normal(shape, np.float32)).to(first.device)
        self.scheduler.set_timesteps(steps)
        for level in self.scheduler.timesteps:
            clean = self.denoise(first, changes, level.to(first.device))
            changes = self.scheduler.step(clean, level, changes).prev_sample
        pixels = functional.pixel_shuffle(clean, FOLD)[0].unflatten(0, (-1, 3)).permute(0, 2, 3, 1)
        future = frame + PIXEL_SCALE * resize(pixels.cpu().numpy(), len(frame))
        return np.concatenate([frame[None], future.round().clip(0, 255).astype(np.uint8)])

    def state(self) -> dict[str, Any]:
        settings = {key: value for key, value in self.unet.config.items() if key[0] != "_"}
        return {"unet": json.dumps(settings, sort_keys=True), "weights": self.unet.state_dict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "VideoPlanner":
        unet: Any = UNet2DModel.from_config(json.loads(state["unet"]))
        unet.load_state_dict(state["weights"])
        return cls(unet)

    def save(self, folder: Path) -> None:
        """In diffusers' format. The manifest comes last, and marks the folder as whole."""
        self.unet.to(memory_format=torch.contiguous_format).save_pretrained(folder / "unet")
        self.unet.to(memory_format=torch.channels_last)
        storage.write_text(folder / MANIFEST, json.dumps({"format_version": FORMAT_VERSION}) + "\n")

    @classmethod
    def load(cls, folder: Path) -> "VideoPlanner":
        try:
            version = json.loads((folder / MANIFEST).read_bytes())["format_version"]
            storage.check_format(folder, version, FORMAT_VERSION)
            return cls(
                UNet2DModel.from_pretrained(
                    folder / "unet", use_safetensors=True, low_cpu_mem_usage=False
                )
            )
        except (OSError, ValueError, KeyError) as error:
            raise UserError(
                f"The planner in {folder} is damaged ({first_line(error)}). "
                "Delete the folder to train it again."
            ) from None
