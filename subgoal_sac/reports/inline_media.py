"""Plots, pictures and videos as `data:` links, so that a page is one file."""

import base64
import io
from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.video import encode_video

BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"


def plot_link(draw: Callable[[Axes], None], size: tuple[float, float] = (5.4, 3)) -> str:
    figure = Figure(figsize=size, layout="constrained")
    draw(figure.subplots())
    return figure_link(figure)


def figure_link(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=130)
    return _link("image/png", file)


def picture_link(frame: Array) -> str:
    Image.fromarray(frame).save(file := io.BytesIO(), "png")
    return _link("image/png", file)


def video_link(frames: Array) -> str:
    encode_video(file := io.BytesIO(), frames, zoom=1)
    return _link("video/mp4", file)


def _link(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
