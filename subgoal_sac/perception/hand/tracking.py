"""Follows the hand through a video, and reads whether its fingers are open."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import expit

from subgoal_sac.core import stopping
from subgoal_sac.core.arrays import Array, smoothed
from subgoal_sac.perception.hand.alignment import aligned
from subgoal_sac.perception.hand.close_up import CELL, CloseUp, Hand, cauchy_cost
from subgoal_sac.perception.hand.model import FINGERS_RADIUS, HandModel
from subgoal_sac.robots.pose import POSITION, WRIST

# Set by the labels' error on PickPlaceCan, Stack, NutAssemblySquare and libero_spatial/0.
SEARCH, FIRST_SEARCH = 6, 24  # cells. A video may begin late, with the hand far from its start.
MOMENTUM = 0.7
FINGERS_NOISE = 0.05  # of a pixel
SURE = 5.0  # a difference between the costs of two openings


def track_hand(hand_model: HandModel, video: Array, first: Array, start: Array) -> Array:
    """`[frames, 7]`: positions, rotation vectors and openings.

    The hand begins near the pose `start`. `first` shows the scene as an episode begins.
    """
    background = np.where(np.isnan(hand_model.behind), first / 255, hand_model.behind)
    hand = Hand(start[POSITION], Rotation.from_rotvec(start[WRIST]), hand_model.voxels.shape[1] - 1)
    velocity, recent, poses, costs = np.zeros(3), np.zeros(1), [], []
    for time, frame in enumerate(video):
        stopping.check()
        scene = np.dstack([frame / 255, background, np.ones(frame.shape[:2])]).astype(np.float32)
        before, hand = hand.position, replace(hand, position=hand.position + MOMENTUM * velocity)
        for search in [SEARCH] if time else [FIRST_SEARCH, SEARCH, SEARCH]:
            hand = aligned(hand_model, scene, hand, search)
        poses.append(np.r_[hand.position, hand.turn.as_rotvec()])
        costs.append(_opening_costs(hand_model, scene, hand))
        velocity, recent = (hand.position - before) * bool(time), recent / 2 + costs[-1]
        hand = replace(hand, opening=int(recent.argmin()))
    # What the fingers hold hides how far they have closed, but not whether they are open.
    steady, (shut, opened) = smoothed(np.array(costs), 0.5), hand_model.openings
    chance = expit((steady[:, :-1].min(1) - steady[:, -1]) / SURE)
    return np.c_[poses, shut + chance * (opened - shut)]


def _opening_costs(hand_model: HandModel, scene: Array, hand: Hand) -> Array:
    half_side = round(FINGERS_RADIUS / CELL)
    close_up = CloseUp.of(scene, hand_model.camera, hand.position, half_side)
    frame, background, inside = np.split(close_up.planes, [3, 6], axis=-1)
    costs = []
    for opening in range(hand_model.voxels.shape[1]):
        colour, opacity, *_ = close_up.draw(hand_model, replace(hand, opening=opening), half_side)
        errors = frame - hand.lit(colour, opacity) - (1 - opacity) * background
        costs.append((inside * cauchy_cost(errors, FINGERS_NOISE)).sum())
    return np.array(costs)
