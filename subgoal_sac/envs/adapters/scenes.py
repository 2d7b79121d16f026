"""Arranges our model as a recording's was. States leave out fixtures' places and objects' sizes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from xml.etree import ElementTree

import mujoco
import numpy as np

from subgoal_sac.core.arrays import Array
from subgoal_sac.core.errors import UserError
from subgoal_sac.core.records import States


@contextmanager
def arranged_as(model: mujoco.MjModel, states: States) -> Iterator[None]:
    """Copies values by name. The XML itself names the recorder's files, so it cannot be loaded."""
    arrays = model.body_pos, model.body_quat, model.geom_size
    before = [array.copy() for array in arrays]
    try:
        if states.scene:
            _copy_values(model, states)
        yield
    finally:
        for array, values in zip(arrays, before, strict=True):
            array[:] = values


def _copy_values(model: mujoco.MjModel, states: States) -> None:
    try:
        root = ElementTree.fromstring(states.scene)
        for body in root.iterfind("worldbody/body[@name]"):
            with suppress(KeyError):  # versions differ in a few names
                _fill(model.body(body.get("name")).pos, body.get("pos"))
                _fill(model.body(body.get("name")).quat, body.get("quat"))
        for geom in root.iterfind("worldbody//geom[@name][@type='box']"):
            with suppress(KeyError):
                _fill(model.geom(geom.get("name")).size, geom.get("size"))
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(f"The model_file of {states.name} is damaged: {error}") from None


def _fill(array: Array, text: str | None) -> None:
    if text:
        array[:] = np.array(text.split(), float)
