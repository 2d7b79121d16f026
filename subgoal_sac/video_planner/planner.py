"""The planner: a U-Net that denoises how each keyframe differs from the usual one."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import safetensors.torch
import torch
from diffusers import DDIMScheduler, UNet2DModel
from torch import Tensor
from torch.nn import functional

from subgoal_sac.config import PlannerConfig
from subgoal_sac.core.errors import UserError, first_line
from subgoal_sac.core.records import Array, Clips
from subgoal_sac.utils import storage
from subgoal_sac.utils.images import resize
from subgoal_sac.video_planner.scene import Scene, as_channels
from subgoal_sac.video_planner.text import TextCode

FORMAT_VERSION = 1
MANIFEST = "planner.json"
SCENE_FILE = "scene.safetensors"
TEXT_FILE = "text.safetensors"
NOISE_LEVELS = 100
CONDITION_FRAMES = 2


def shrink(clips: Array, height: int) -> Array:
    width = height * clips.shape[3] // clips.shape[2]
    return np.stack([resize(clip, height, width) for clip in clips])


class VideoPlanner:
    def __init__(self, unet: Any, scene: Scene, text: TextCode | None) -> None:
        """A planner of one task has nothing to tell apart, so reads no text."""
        self.unet = unet.to(memory_format=torch.channels_last).eval()
        self.scene, self.text = scene, text
        self.keyframes = 1 + scene.change.shape[1] // 3
        self._patch: int = scene.first.shape[2] // unet.config.sample_size
        self.scheduler: Any = DDIMScheduler(
            NOISE_LEVELS,
            beta_schedule="squaredcos_cap_v2",
            prediction_type="sample",
            timestep_spacing="trailing",
            clip_sample=False,
        )

    @classmethod
    def untrained(cls, clips: Clips, config: PlannerConfig) -> "VideoPlanner":
        scene = Scene.of(shrink(clips.frames, config.image_size))
        given, drawn = (
            3 * CONDITION_FRAMES * config.patch**2,
            scene.change.shape[1] * config.patch**2,
        )
        widths, text = config.widths, None
        if len(distinct := sorted(set(clips.texts))) > 1:
            text = TextCode.spread_over(distinct, config.text_encoder, 4 * widths[0])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            unet: Any = UNet2DModel(
                sample_size=config.image_size // config.patch,
                in_channels=given + drawn,
                out_channels=drawn,
                block_out_channels=widths,
                down_block_types=("DownBlock2D",) * len(widths),
                up_block_types=("UpBlock2D",) * len(widths),
                layers_per_block=config.layers,
                norm_num_groups=8,
                attention_head_dim=8,
                class_embed_type="identity" if text else None,
            )
        with torch.no_grad():  # begin from the usual motion, and from the frame more than the noise
            unet.conv_out.weight.zero_()
            unet.conv_out.bias.zero_()
            unet.conv_in.weight[:, given:] = 0
        return cls(unet, scene, text)

    def to(self, device: torch.device) -> "VideoPlanner":
        self.unet.to(device)
        self.scene = self.scene.to(device)
        return self

    def denoise(self, given: Tensor, noisy: Tensor, levels: Tensor, texts: Sequence[str]) -> Tensor:
        """Deviations in units of the scene's spread. Patches are folded into channels."""
        signal = self.scheduler.alphas_cumprod[levels.cpu()].sqrt().view(-1, 1, 1, 1).to(noisy)
        inputs = functional.pixel_unshuffle(torch.cat([given, signal * noisy], dim=1), self._patch)
        code = self.text and self.text(texts).to(noisy.device)
        folded = self.unet(inputs.contiguous(memory_format=torch.channels_last), levels, code)
        return functional.pixel_shuffle(folded.sample.contiguous().float(), self._patch)

    @torch.inference_mode()
    def plan(self, frame: Array, text: str, rng: np.random.Generator, steps: int) -> Array:
        """`[keyframes, height, width, 3]`, beginning with `frame` itself."""
        scene, device = self.scene, self.scene.first.device
        small = resize(frame[None], *scene.first.shape[2:])
        given = scene.condition(as_channels(small[None], device))
        noisy = torch.zeros_like(scene.change)
        if steps > 1:  # the first step's noise is scaled to almost nothing, and is slow to draw
            noisy = torch.from_numpy(rng.standard_normal(noisy.shape, np.float32)).to(device)
        self.scheduler.set_timesteps(steps)
        for level in self.scheduler.timesteps:
            clean = scene.spread * self.denoise(given, noisy, level.to(device), [text])
            if level != self.scheduler.timesteps[-1]:
                noisy = self.scheduler.step(clean, level, noisy).prev_sample
        motion = resize(scene.motion(clean), *frame.shape[:2])
        return np.stack([frame, *(cv2.add(frame, each, dtype=cv2.CV_8U) for each in motion)])

    def state(self) -> dict[str, Any]:
        settings = {key: value for key, value in self.unet.config.items() if key[0] != "_"}
        return {
            "unet": json.dumps(settings, sort_keys=True),
            "weights": self.unet.state_dict(),
            "scene": self.scene._asdict(),
            "text": self.text and dict(vars(self.text)),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "VideoPlanner":
        unet: Any = UNet2DModel.from_config(json.loads(state["unet"]))
        unet.load_state_dict(state["weights"])
        return cls(unet, Scene(**state["scene"]), state["text"] and TextCode(**state["text"]))

    def save(self, folder: Path) -> None:
        """In diffusers' format. The manifest comes last, and marks the folder as whole."""
        self.unet.to(memory_format=torch.contiguous_format).save_pretrained(folder / "unet")
        self.unet.to(memory_format=torch.channels_last)
        safetensors.torch.save_file(self.scene._asdict(), folder / SCENE_FILE)
        manifest: dict[str, Any] = {"format_version": FORMAT_VERSION}
        if self.text:
            tensors = dict(vars(self.text))
            manifest["text_encoder"] = tensors.pop("encoder")
            safetensors.torch.save_file(tensors, folder / TEXT_FILE)
        storage.write_text(folder / MANIFEST, json.dumps(manifest) + "\n")

    @classmethod
    def load(cls, folder: Path) -> "VideoPlanner":
        try:
            manifest, text = json.loads((folder / MANIFEST).read_bytes()), None
            storage.check_format(folder, manifest["format_version"], FORMAT_VERSION)
            if encoder := manifest.get("text_encoder"):
                text = TextCode(encoder, **safetensors.torch.load_file(folder / TEXT_FILE))
            scene = Scene(**safetensors.torch.load_file(folder / SCENE_FILE))
            options = {"use_safetensors": True, "low_cpu_mem_usage": False}
            return cls(UNet2DModel.from_pretrained(folder / "unet", **options), scene, text)
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise UserError(
                f"The planner in {folder} is damaged ({first_line(error)}). "
                "Delete the folder to train it again."
            ) from None
