"""A keypoint detector in torch, on the maps that it is being trained on."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.hardware import repeatable
from subgoal_sac.core.precision import fastest_precision
from subgoal_sac.perception.keypoints import SOFTNESS, KeypointDetector, cell_centres, window_cells

Encode = Callable[[Array], Iterable[tuple[Array, Array]]]  # frames to their fine and coarse maps

WIDTH, RATE, SHARPNESS = 32, 1e-2, 3.0
SAMPLES = 64  # frames, by which the channels are standardised


class Heatmaps(nn.Module):
    def __init__(
        self,
        frames: Array,
        encode: Encode,
        count: int,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        """With random weights, for `count` keypoints."""
        super().__init__()
        self._maps: list[Tensor] = []
        self._precision = fastest_precision(device)
        for row, maps in enumerate(encode(frames)):
            self._maps = self._maps or [
                torch.empty(len(frames), *x.shape, dtype=torch.bfloat16, device=device)
                for x in maps
            ]
            for stored, each in zip(self._maps, maps, strict=True):
                stored[row] = torch.tensor(each)
        self.shape: tuple[int, int] = self._maps[0].shape[1], self._maps[0].shape[2]
        self.centres = torch.tensor(cell_centres(*self.shape), device=device)
        samples = [each[:SAMPLES].flatten(0, 2).float() for each in self._maps]
        self._means = [each.mean(0) for each in samples]
        spreads = [
            (each - mean).square().mean(0).sqrt()
            for each, mean in zip(samples, self._means, strict=True)
        ]
        self._scales = [spread + 0.2 * spread.mean() + 1e-6 for spread in spreads]
        sizes = [*((each.shape[3], WIDTH) for each in self._maps), (WIDTH, count)]
        self.weights = nn.ParameterList(
            torch.tensor(rng.uniform(-1, 1, size) / max(size[0], 1) ** 0.5).float()
            for size in sizes
        )
        self.biases = nn.ParameterList([torch.zeros(WIDTH), torch.zeros(count)])
        self.to(device)

    @torch.no_grad()
    def begin_with(self, detector: KeypointDetector) -> None:
        fine, coarse, bias, heads, head_bias = map(self.centres.new_tensor, detector[:5])
        unfolded = (
            fine * self._scales[0][:, None],
            coarse * self._scales[1][:, None],
            heads / SHARPNESS,
            bias + self._means[0] @ fine + self._means[1] @ coarse,
            head_bias / SHARPNESS,
        )
        for own, given in zip([*self.weights, *self.biases], unfolded, strict=True):
            own.copy_(given)

    def detector(self, on_objects: Array) -> KeypointDetector:
        weights = (each.detach().cpu().numpy() for each in self._folded())
        return KeypointDetector._make([*weights, on_objects])

    def _folded(self) -> list[Tensor]:
        """A detector's weights: standardising them is far cheaper than standardising the maps."""
        fine, coarse = (self.weights[i] / self._scales[i][:, None] for i in (0, 1))
        bias = self.biases[0] - self._means[0] @ fine - self._means[1] @ coarse
        return [fine, coarse, bias, SHARPNESS * self.weights[2], SHARPNESS * self.biases[1]]

    def forward(self, rows: Tensor | slice) -> Tensor:
        """Logits `[rows, keypoints, cells]`."""
        *weights, head_bias = self._folded()
        given = *(each[rows] for each in self._maps), *weights
        fine_map, coarse_map, fine, coarse, bias, heads = (x.to(self._precision) for x in given)
        context = (coarse_map @ coarse + bias).permute(0, 3, 1, 2)
        context = functional.interpolate(context, self.shape, mode="bilinear").permute(0, 2, 3, 1)
        hidden = (fine_map @ fine + context).relu().flatten(1, 2)
        return (hidden @ heads).float().mT.contiguous() + head_bias[:, None]

    def read(self, logits: Tensor) -> Tensor:
        """`[rows, keypoints, 2]`, as a detector reads them."""
        windows = window_cells(logits.argmax(-1).cpu().numpy(), *self.shape)
        cells, inside = (torch.as_tensor(each, device=logits.device) for each in windows)
        near = (SOFTNESS * logits.gather(-1, cells)).masked_fill(~inside, -torch.inf)
        return (near.softmax(-1)[..., None] * self.centres[cells]).sum(-2)

    def looks(self, rows: slice, logits: Tensor) -> Tensor:
        """`[rows, keypoints, channels]`: the standardised fine map under each keypoint."""
        fine = self._maps[0][rows].flatten(1, 2).float()
        return (SOFTNESS * logits).softmax(-1) @ fine / self._scales[0]

    def fit(self, loss: Callable[[float], Tensor], shares: Iterable[float]) -> None:
        """One update for each of the `shares` of the fit that are done, which `loss` is told."""
        optimiser = torch.optim.AdamW(self.parameters(), RATE, weight_decay=0.05)
        with repeatable(self.centres.device):
            for done in shares:
                rate = min(10 * done + 0.04, np.cos(np.pi / 2 * done) ** 2)
                optimiser.param_groups[0]["lr"] = RATE * rate
                optimiser.zero_grad()
                loss(done).backward()
                optimiser.step()


def confidence_loss(total: Tensor, share: Tensor, found: Tensor | float = 1.0) -> Tensor:
    """Asks for a strong response near a keypoint that is `found`, and a weak one everywhere else.

    `total` is a heatmap's log-mass, and `share` is the part of that which lies near the keypoint.
    """
    inside, outside = (total + part.clamp(min=1e-6).log() for part in (share, 1 - share))
    return functional.softplus(1 + (1 - 2 * found) * inside) + functional.softplus(1 + outside)
