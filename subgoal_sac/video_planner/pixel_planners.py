"""Planners of formats 1 and 2: a U-Net that denoises keyframes round a regression's guess.

Their weights fit no other network, so they are run as they are, as outside models.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import diffusers
import numpy as np
import safetensors.numpy
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn import functional

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.images import resize, thinned
from subgoal_sac.video_planner.diffusion import scheduler
from subgoal_sac.video_planner.text import embed, nearest_text

# Facts of those formats.
PIXEL_SCALE, GAIN, FREE_MEAN = 127.5, 4.0, 100.0


class PixelPlanner:
    def __init__(
        self, folder: Path, manifest: Mapping[str, Any], steps: int, device: torch.device
    ) -> None:
        def read(name: str, stored: object = True) -> dict[str, Array]:
            return safetensors.numpy.load_file(folder / f"{name}.safetensors") if stored else {}

        options = {"use_safetensors": True, "low_cpu_mem_usage": False}
        self._unet: Any = diffusers.UNet2DModel.from_pretrained(folder / "unet", **options)
        self._unet.to(device).eval()
        self._steps, self._encoder = steps, manifest.get("text_encoder", "")
        self._modes = manifest["ways"] if manifest["format_version"] > 1 else {}  # counts, by text
        self._regressions, self._text = (
            read("regressions", self._modes),
            read("text", self._encoder),
        )
        self._scene = {name: torch.tensor(x).to(device) for name, x in read("scene").items()}
        self.keyframes = 1 + self._scene["change"].shape[1] // 3

    @torch.inference_mode()
    def plan(self, frame: Array, text: str, rng: np.random.Generator) -> Array:
        """`[keyframes, height, width, 3]`, beginning with `frame`."""
        usual = self._scene["first"]
        small = resize(frame[None], *usual.shape[2:])
        guess, first = self._guess(small, text, rng), _channels(small).to(usual) - 1
        deviation = self._sample(torch.cat([GAIN * (first - usual), usual], dim=1), text, rng)
        change = (PIXEL_SCALE * (guess + deviation / GAIN))[0].unflatten(0, (-1, 3))
        changes = resize(change.permute(0, 2, 3, 1).contiguous().cpu().numpy(), *frame.shape[:2])
        return np.stack([frame, *(cv2.add(frame, each, dtype=cv2.CV_8U) for each in changes)])

    def _guess(self, small: Array, text: str, rng: np.random.Generator) -> Tensor:
        """Kernel regression on the first frame, in one of the demos' modes."""
        if not (known := list(self._modes)):
            return self._scene["change"]
        task = nearest_text(self._encoder, known, text)
        modes = [f"{task}.{mode}." for mode in range(self._modes[known[task]])]
        sizes = np.array([len(self._regressions[f"{mode}clips"]) for mode in modes])
        mode = modes[rng.choice(len(modes), p=sizes / sizes.sum()) if len(modes) > 1 else 0]
        clips, inverse, width = (self._regressions[mode + x] for x in ("clips", "inverse", "width"))
        squares = cdist(thinned(small), thinned(clips[:, 0]), "sqeuclidean")[0]
        weights = inverse @ (np.exp(-squares / width) + FREE_MEAN)
        if len(clips) > 1 and squares[own := squares.argmin()] == 0:  # It learned without its own.
            weights -= weights[own] * inverse[own] / inverse[own, own]
        blend = np.einsum("c,c...->...", (weights / weights.sum()).astype(np.float32), clips)
        return _channels(blend[1:] - blend[0]).to(self._scene["change"])

    def _sample(self, given: Tensor, text: str, rng: np.random.Generator) -> Tensor:
        ddim, code, noisy = scheduler(), None, torch.zeros_like(self._scene["change"])
        if self._encoder:
            meaning = embed(self._encoder, text).numpy() - self._text["mean"]
            code = torch.tensor(meaning @ self._text["projection"])[None].to(given)
        if self._steps > 1:
            noisy = torch.from_numpy(rng.standard_normal(noisy.shape, np.float32)).to(given)
        patch = given.shape[2] // self._unet.config.sample_size
        ddim.set_timesteps(self._steps)
        for level in ddim.timesteps:
            inputs = torch.cat([given, ddim.alphas_cumprod[level].sqrt() * noisy], dim=1)
            folded = self._unet(functional.pixel_unshuffle(inputs, patch), int(level), code).sample
            clean = self._scene["spread"] * functional.pixel_shuffle(folded, patch)
            noisy = ddim.step(clean, level, noisy).prev_sample
        return clean


def _channels(frames: Array) -> Tensor:
    return torch.from_numpy(frames).permute(0, 3, 1, 2).flatten(0, 1)[None] / PIXEL_SCALE
