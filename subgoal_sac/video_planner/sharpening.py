"""Makes a generated plan fit to look at. A mean of futures blurs whatever moves."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from subgoal_sac.core.records import Array
from subgoal_sac.video_planner.regression import describe

CHANGE = 12  # of 255; where a plan differs less from its first frame, nothing has moved
MARGIN = 0.06  # of the height, round what has moved


def sharpened(plan: Array, clips: Array) -> Array:
    """Where the plan has motion, the nearest keyframe of `clips` is warped to fit it."""
    real = np.concatenate(clips[:, 1:])
    nearest = real[cdist(describe(plan[1:]), describe(real)).argmin(1)]
    frames = [_filled(plan[0], *pair) for pair in zip(plan[1:], nearest, strict=True)]
    return np.stack([plan[0], *frames])


def _filled(first: Array, blurred: Array, sharp: Array) -> Array:
    height, width = first.shape[:2]
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(0)  # by default it stops at half the size, and fingers are lost
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (blurred, sharp))
    flow = solver.calc(next(greys), next(greys), None)  # type: ignore[call-overload]
    columns, rows = np.mgrid[:width, :height].mT.astype(np.float32) + np.moveaxis(flow, -1, 0)
    warped = cv2.remap(sharp, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    side = max(round(MARGIN * height), 1)
    moved = (cv2.absdiff(blurred, first).max(2) > CHANGE).astype(np.float32)
    share = cv2.blur(cv2.dilate(moved, np.ones((side, side))), (3, 3))
    return cv2.blendLinear(warped, first, share, 1 - share)
