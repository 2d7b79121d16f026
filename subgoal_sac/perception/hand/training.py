"""Fits the camera and the hand's radiance field to the robot's own episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from subgoal_sac.core import stopping
from subgoal_sac.core.arrays import Array
from subgoal_sac.perception.hand import model
from subgoal_sac.perception.hand.model import CENTRE, CHANNELS, RADIUS, HandModel, Pinhole
from subgoal_sac.robots.pose import POSITION, WRIST


class Stage(NamedTuple):
    side: int  # voxels
    openings: int
    updates: int
    rays: int  # in each of an update's frames
    camera_rate: float
    tolerance: float  # more noise that is allowed for at first, since the camera may be far off


# Set by the labels' error on PickPlaceCan, NutAssemblySquare and libero_spatial/0.
FINDING_CAMERA, FINDING_SHAPE = Stage(18, 1, 400, 32, 0.015, 0.1), Stage(30, 4, 600, 48, 0.003, 0)
FRAMES = 64  # in an update
COARSE_SIDE = 8
RATES = 0.05, 0.075, 0.005  # of the coarse grid, the fine ones and the background
GAINS = torch.tensor([8, 0.5, 0.5, 0.5, 1, 0.5, 0.5])  # of each channel, for a step of Adam
HAZE = torch.tensor([-5, 0.5, 0.5, 0.5, 0.5, 0, 0])  # what a voxel begins as
NOISE, DOUBTED_NOISE, TAILS = 0.04, 0.1, 4  # of a Student's t distribution of a pixel's error
SPARSITY = 0.01
FOCAL = 1.2  # picture heights: a first guess, which is a field of view of 45°
BELOW_FINGERS = 0.08  # of the picture's height
MOVED, USUALLY = 20 / 255, 0.4  # The robot hides the pixels that usually change this much.


class _Camera(nn.Module):
    """Its parameters are what the pictures tell apart, so that Adam need not move two at once."""

    def __init__(self, anchor: Array, slopes: Array, place: Array) -> None:
        """`slopes` `[3, 2]` tell how a point moves from `place`, as it leaves `anchor`."""
        super().__init__()
        left, scales, right = np.linalg.svd(slopes.T, full_matrices=False)
        self.anchor, self._place = torch.tensor(anchor).float(), torch.tensor(place).float()
        self._axes = torch.tensor(np.r_[left @ right, [np.cross(*(left @ right))]]).float()
        self._scale = float(scales.mean())
        self.turn, self.zoom, self.shift, self.pivot = map(nn.Parameter, torch.zeros(4, 3))

    def forward(self) -> Pinhole:
        focal, scale = FOCAL * (3 * self.zoom[0]).exp(), self._scale * self.zoom[1].exp()
        x, y = (self._place + 0.1 * self._scale * self.shift[:2]) / focal
        off_axis = torch.stack([-y, x, 0 * x]) * torch.hypot(x, y).atan() / torch.hypot(x, y)
        axes = _matrix(off_axis) @ _matrix(self.turn) @ self._axes
        return Pinhole(axes, self.anchor - torch.stack([x, y, x**0]) @ axes * focal / scale, focal)


class _Field(nn.Module):
    """A coarse grid fills in what no pixel tells. Only voxels by the fingers vary as they open."""

    def __init__(self, side: int, openings: int) -> None:
        super().__init__()
        line = torch.linspace(-RADIUS, RADIUS, side)
        cells = torch.stack(torch.meshgrid(line, line, line, indexing="ij")[::-1], -1)
        near = (cells + CENTRE).norm(dim=-1) < model.FINGERS_RADIUS
        self._near = near.flatten().nonzero()[:, 0]
        self._start = HAZE[:, None].repeat(1, side**3)
        self._start[model.DENSITY] -= 60 * (cells.norm(dim=-1).flatten() / RADIUS - 0.95).relu()
        self.coarse = nn.Parameter(torch.zeros(CHANNELS, *[COARSE_SIDE] * 3))
        self.fine = nn.Parameter(torch.zeros(CHANNELS, *[side + 1] * 3))
        self.fingers = nn.Parameter(torch.zeros(CHANNELS, openings, len(self._near)))
        self._enlarging = functional.interpolate(
            torch.eye(COARSE_SIDE)[None], side, mode="linear", align_corners=True
        )[0]
        self._smoothing = (torch.eye(side + 1)[:, 1:] + torch.eye(side + 1)[:, :-1]) / 2

    def forward(self) -> Tensor:
        coarse, fine = self.coarse, self.fine
        for _ in "zyx":
            coarse = torch.tensordot(coarse, self._enlarging, ([1], [0]))
            fine = torch.tensordot(fine, self._smoothing, ([1], [0]))
        shared = self._start + GAINS[:, None] * (coarse + fine).flatten(1)
        voxels = shared[:, None].repeat(1, self.fingers.shape[1], 1)
        voxels.index_add_(2, self._near, GAINS[:, None, None] * self.fingers)
        return voxels.unflatten(2, fine.shape[1:])


class _Fit:
    def __init__(self, videos: Sequence[Array], poses: Array, fingers: Array) -> None:
        self.frames = torch.from_numpy(np.concatenate(videos))
        lengths = torch.tensor([len(video) for video in videos])
        self.firsts = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
        self.positions = torch.tensor(poses[:, POSITION]).float()
        self.turns = torch.tensor(Rotation.from_rotvec(poses[:, WRIST]).as_matrix()).float()
        shut, opened = self.openings = tuple(np.quantile(poses[:, -1], [0.02, 0.98]).tolist())
        self.opened = ((poses[:, -1] - shut) / (opened - shut or 1)).clip(0, 1)
        anchor = poses[:, POSITION].mean(0)
        self.camera = _Camera(anchor, fingers[:-1], np.r_[anchor, 1] @ fingers)
        self.lighting = nn.Parameter(torch.zeros(3))  # how brightness changes with the position
        self.behind = nn.Parameter(self.frames[::2].median(0).values / 255)
        self.hidden = torch.from_numpy(
            _robot_at_start(videos, np.r_[poses[0, POSITION], 1] @ fingers)
        )

    def run(self, stage: Stage, rng: np.random.Generator) -> Tensor:
        field = _Field(stage.side, stage.openings)
        groups = [field.coarse], [field.fine, field.fingers], [self.behind]
        parameters = [*groups, [*self.camera.parameters(), self.lighting]]
        optimiser = torch.optim.Adam(
            [{"params": each} for each in parameters], betas=(0.9, 0.99), eps=1e-12, fused=True
        )
        openings = (self.opened * (stage.openings - 1)).round().astype(int)
        chances = np.bincount(openings)[openings] ** -0.5  # Half-open fingers are seldom seen.
        for done in np.arange(stage.updates) / stage.updates:
            stopping.check()
            camera_share = min(1, done * (10 if stage.tolerance else 2))
            shares = 1 - done, min(1, 3 * done), 1, camera_share
            rates = np.multiply([*RATES, stage.camera_rate], shares) * min(1, 2 - 2 * done)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate
            rows = rng.choice(len(openings), FRAMES, p=chances / chances.sum())
            noise = NOISE + stage.tolerance * max(0, 1 - 2 * done)
            offsets = rng.random((2, FRAMES, stage.rays), np.float32)
            optimiser.zero_grad()
            batch = tuple(map(torch.from_numpy, (rows, openings[rows], offsets)))
            self._loss(field(), noise, *batch).backward()
            optimiser.step()
        with torch.no_grad():
            # The field has grown round the pivot, so the next one is to begin there.
            self.camera.anchor += self.camera.pivot / 2
            self.camera.pivot.requires_grad_(False).zero_()
            return field()

    def _loss(
        self, voxels: Tensor, noise: float, rows: Tensor, opening: Tensor, offsets: Tensor
    ) -> Tensor:
        camera, turn, size = self.camera(), self.turns[rows], self.frames.shape[1]
        position = self.positions[rows] + (turn - torch.eye(3)) @ self.camera.pivot / 2
        with torch.no_grad():
            pixels = (size * _near_hand(camera, position, turn, *offsets) + size / 2).floor()
            inside = ((pixels >= 0) & (pixels < size)).all(-1, keepdim=True)
            x, y = pixels.long().clamp(0, size - 1).unbind(-1)
        drawn = model.draw(voxels, camera, (pixels + 0.5) / size - 0.5, position, turn, opening)
        gain = 1 + 2 * (position - self.camera.anchor).detach() @ self.lighting
        first = self.frames[self.firsts[rows, None], y, x] / 255
        background = torch.where(self.hidden[y, x, None], self.behind[y, x], first)
        shown = gain[:, None, None] * drawn.colour + (1 - drawn.opacity) * background
        error = (shown - self.frames[rows[:, None], y, x] / 255).square()
        spread = noise + DOUBTED_NOISE * drawn.doubt
        surprise = (TAILS + 1) / 2 * torch.log1p(error.mean(-1, keepdim=True) / spread**2 / TAILS)
        return ((surprise + spread.log() + SPARSITY * drawn.opacity) * inside).mean()


def fit_hand(
    videos: Sequence[Array], poses: Array, fingers: Array, rng: np.random.Generator
) -> HandModel:
    """`poses` has a position, a rotation vector and an opening for each square frame.

    `fingers` `[position + 1, 2]` is a rough affine map to their place in the picture.
    """
    fit = _Fit(videos, poses, fingers)
    fit.run(FINDING_CAMERA, rng)
    voxels = fit.run(FINDING_SHAPE, rng)
    with torch.no_grad():
        behind = torch.where(fit.hidden[..., None], fit.behind, torch.nan).numpy()
        return HandModel(fit.camera(), voxels, behind, fit.openings)


def _near_hand(camera: Pinhole, position: Tensor, turn: Tensor, far: Tensor, way: Tensor) -> Tensor:
    """Places in the picture, from uniform draws. A third lie round the fingers, which are thin."""
    fingers = torch.arange(far.shape[1])[:, None] < far.shape[1] // 3
    middle, scale = camera.project(position[:, None] + ~fingers * (turn @ CENTRE)[:, None])
    radius = scale * torch.where(fingers, model.FINGERS_RADIUS, RADIUS) * far[..., None] ** 0.55
    return middle + radius * torch.view_as_real(torch.exp(2j * torch.pi * way))


def _robot_at_start(videos: Sequence[Array], fingers: Array) -> Array:
    """Its pixels that move. Those far below the fingers are of objects that it knocks over."""
    moved = [np.abs(video[::4] / 255 - video[0] / 255).max(-1) > MOVED for video in videos]
    usually, size = np.concatenate(moved).mean(0) > USUALLY, videos[0].shape[1]
    usually[round(size * (max(fingers[1] + 0.5, 0) + BELOW_FINGERS)) :] = False
    return cv2.GaussianBlur(usually.astype(np.float32), (0, 0), size / 75) > 0.1


def _matrix(rotation_vector: Tensor) -> Tensor:
    return torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3), rotation_vector[None]))
