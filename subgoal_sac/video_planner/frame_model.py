"""The frame model: from the present frame, and a subgoal's pose and keypoints, to its frame.

A network that painted every pixel would stay blurred for hours of a CPU's time. This one learns to
move real frames, and which of them to show where, so it is as sharp as they are.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from subgoal_sac.config import PlannerConfig
from subgoal_sac.core.arrays import Array
from subgoal_sac.video_planner.drawing import BY_POSE, Views

LAYERS = BY_POSE + 4  # the present, that with its objects moved, the references, the background
BLOB = 4.0  # percent of the frame's height that go with a keypoint
CONTRAST = 20.0  # of 255: the difference between two layers that half saturates their cue
CODE, LAYOUT, PIXEL_WIDTH = 128, 4, 12  # widths


class FrameSize(NamedTuple):
    height: int  # of the frames
    columns: int
    pose: int
    rows: int  # of the cells on which its convolutions work
    width: int
    layers: int

    @classmethod
    def of(cls, video: Views, config: PlannerConfig) -> "FrameSize":
        _, height, columns, _ = video.frames.shape
        rows = max(min(config.image_size, height) // config.patch, 4)
        return cls(height, columns, video.poses.shape[1], rows, config.width, config.layers)


class FrameModel(nn.Module):
    background: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, size: FrameSize) -> None:
        super().__init__()
        self.size, (*shape, pose, rows, width, layers) = size, size
        self._cells = rows, rows * shape[1] // shape[0]
        self._coarse, self._coarsest = ((rows // n, self._cells[1] // n) for n in (2, 4))
        self.register_buffer("background", torch.zeros(1, 3, *shape))
        self.register_buffer("centre", torch.zeros(pose))
        self.register_buffer("spread", torch.ones(pose))
        self.code = nn.Sequential(
            nn.Linear(pose, CODE), nn.SiLU(), nn.Linear(CODE, CODE), nn.SiLU()
        )
        self.layout = nn.Linear(CODE, LAYOUT * self._coarse[0] * self._coarse[1])
        self.jacobian = nn.Linear(CODE, pose * 2 * self._coarsest[0] * self._coarsest[1])
        self.shift = nn.Linear(CODE, pose * 2)
        cues = LAYERS * (LAYERS - 1) // 2
        self.enter = nn.Conv2d(cues + 2 * LAYOUT + BY_POSE + 4, width, 1)
        self.place = nn.Parameter(torch.zeros(1, width, *self._cells))
        self.blocks = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1 + n % 2, dilation=1 + n % 2) for n in range(layers)
        )
        self.leave = nn.Conv2d(width, PIXEL_WIDTH + LAYERS, 1)
        self.pixel, self.choice = nn.Linear(cues, PIXEL_WIDTH), nn.Linear(PIXEL_WIDTH, LAYERS)
        for layer in self.jacobian, self.shift:
            nn.init.zeros_(layer.weight), nn.init.zeros_(layer.bias)

    def forward(self, *given: Tensor) -> Tensor:
        return composed(*self.layers(*given))

    def layers(
        self, frames: Tensor, poses: Tensor, points: Tensor, pose: Tensor, keypoints: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`frames` `[batch, sources, height, width, 3]` have `poses` and the keypoints `points`.

        Returns the layers `[batch, layers, 3, height, width]`, and their log-shares of each pixel.
        """
        # At full size, so few channels are quicker as separate planes than interleaved.
        frames, size = frames.permute(0, 1, 4, 2, 3).contiguous().float(), tuple(frames.shape[2:4])
        codes = self.code((torch.stack([pose, poses[:, 0]], 1) - self.centre) / self.spread)
        gaps = self._squared_gaps(torch.cat([keypoints[:, None], points], 1))
        by_objects = self._object_flows(gaps[:, 0], points[:, [0, -1]] - keypoints[:, None])
        by_pose = self._robot_flows(codes[:, 0], poses[:, 1:-1] - pose[:, None])
        moved = _warped(frames, torch.cat([by_objects[:, :1], by_pose, by_objects[:, 1:]], 1))
        background = _resized(self.background, size).expand(len(frames), -1, -1, -1)
        layers = torch.cat([frames[:, :1], moved, background[:, None]], 1)

        cues = _disagreements(layers.detach())
        travel = (points[:, 0] - keypoints).norm(dim=-1).div(BLOB).tanh()
        layouts = self.layout(codes).reshape(len(codes), -1, *self._coarse)
        pooled = _pooled(cues, size[0] // self._cells[0])
        seen = [_resized(each, self._cells) for each in (pooled, layouts)]
        hidden = self.enter(torch.cat([*seen, _blobs(gaps, travel)], 1)) + self.place
        hidden = hidden.contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            hidden = hidden + block(hidden.relu())
        context = _resized(self.leave(hidden.relu()).contiguous(), size)
        near, prior = context.split([PIXEL_WIDTH, LAYERS], 1)
        logits = prior + _by_pixel(self.choice, (_by_pixel(self.pixel, cues) + near).relu())
        return layers, (2 * logits).log_softmax(1)

    @torch.inference_mode()
    def draw(self, frames: Array, *states: Array) -> Array:
        given = (torch.tensor(each, dtype=torch.float32) for each in states)
        return self(torch.from_numpy(frames), *given).numpy()

    def _squared_gaps(self, points: Tensor) -> Tensor:
        """`[..., keypoints, rows, columns]` from each keypoint to each cell, in blobs."""
        down, across = (
            (torch.arange(n).to(points) + 0.5) * 100 / self._cells[0] for n in self._cells
        )
        x, y = (across - points[..., :1]) / BLOB, (down - points[..., 1:]) / BLOB
        return x.square()[..., None, :] + y.square()[..., None]

    def _object_flows(self, gaps: Tensor, moves: Tensor) -> Tensor:
        """Each cell goes with the keypoints that are nearest to it."""
        if not gaps.shape[1]:
            return gaps.new_zeros(*moves.shape[:2], 2, *self._cells)
        return (moves.transpose(2, 3) @ (-gaps / 2).softmax(1).flatten(2)[:, None]).unflatten(
            3, self._cells
        )

    def _robot_flows(self, code: Tensor, changes: Tensor) -> Tensor:
        """The robot's pixels move in proportion to a small change of its pose."""
        shape = len(code), changes.shape[2], 2, -1
        jacobian = self.jacobian(code).reshape(shape) + self.shift(code).reshape(shape)
        flows = (changes @ jacobian.flatten(2)).reshape(len(code), -1, *self._coarsest)
        return _resized(flows, self._cells).unflatten(1, (-1, 2))


def composed(layers: Tensor, log_shares: Tensor) -> Tensor:
    return (log_shares.exp()[:, :, None] * layers).sum(1).permute(0, 2, 3, 1)


def _disagreements(layers: Tensor) -> Tensor:
    """`[batch, pairs, height, width]`. Where two layers agree, they show the scenery or the robot,
    and not an object of their own."""
    pairs = ((layers[:, n:] - layers[:, n - 1 : n]).abs_().sum(2) for n in range(1, LAYERS))
    gaps = torch.cat(list(pairs), 1)
    return 4 * gaps / (gaps + 3 * CONTRAST)


def _by_pixel(layer: nn.Linear, maps: Tensor) -> Tensor:
    weights = layer.weight.expand(len(maps), -1, -1)
    mixed = torch.baddbmm(layer.bias[:, None], weights, maps.flatten(2))
    return mixed.unflatten(2, maps.shape[2:])


def _pooled(maps: Tensor, side: int) -> Tensor:
    """As `avg_pool2d`, which takes several times as long."""
    rows, columns = (int(n) // side for n in maps.shape[2:])
    bands = maps[..., : rows * side, : columns * side].unflatten(2, (rows, side)).mean(3)
    return bands @ torch.eye(columns).to(maps).repeat_interleave(side, 0) / side


def _blobs(gaps: Tensor, travel: Tensor) -> Tensor:
    """Where the objects of the subgoal and of each source are, and those that move in between."""
    blobs = functional.pad((-gaps / 2).exp(), [0, 0, 0, 0, 0, 1])  # There may be no keypoints.
    moving = blobs[:, :2] * functional.pad(travel, [0, 1])[:, None, :, None, None]
    return 4 * torch.cat([blobs[:, [0, *range(2, blobs.shape[1])]], moving], 1).amax(2)


def _warped(frames: Tensor, flows: Tensor) -> Tensor:
    """`flows` `[batch, sources, 2, rows, columns]` lead to the source, in percent of the height."""
    height, width = frames.shape[-2:]
    down, across = ((2 * torch.arange(n).to(flows) + 1) / n - 1 for n in (height, width))
    units = flows.new_tensor([height / width, 1])[:, None, None] / 50
    offsets = _resized(flows.flatten(0, 1) * units, (height, width)).permute(0, 2, 3, 1)
    grid = offsets + torch.stack(torch.meshgrid(across, down, indexing="xy"), -1)
    sampled = functional.grid_sample(frames.flatten(0, 1), grid, "bilinear", "border", False)
    return sampled.reshape(frames.shape)


def _resized(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return maps if maps.shape[2:] == size else functional.interpolate(maps, size, mode="bilinear")
