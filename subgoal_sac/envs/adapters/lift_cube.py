"""Draws a new cube for `Lift` in place. The stock task builds its whole model again."""

from typing import Any

import mujoco
import numpy as np

HALF_SIDES = 0.020, 0.022


def resize(env: Any) -> None:
    """Before a reset. It takes the same draws as the stock task does at that point."""
    model, cube = env.sim.model._model, env.cube
    cube.size = np.random.uniform(*HALF_SIDES, 3)
    # MuJoCo's compiler works out all that follows from the size.
    size = " ".join(map(str, cube.size))
    geom = f'<geom type="box" size="{size}" density="{cube.density}"/>'
    alone = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody><body>{geom}</body></worldbody></mujoco>"
    )
    body = model.body(cube.root_body).id
    for name in "geom_size", "geom_rbound", "geom_aabb":
        getattr(model, name)[model.geom_bodyid == body] = getattr(alone, name)[0]
    model.body_mass[body], model.body_inertia[body] = alone.body_mass[1], alone.body_inertia[1]
    first = model.body_bvhadr[body]
    model.bvh_aabb[first : first + model.body_bvhnum[body]] = alone.bvh_aabb[0]
    view = model.stat.extent, model.stat.meansize, model.stat.center.copy()
    mujoco.mj_setConst(model, env.sim.data._data)
    model.stat.extent, model.stat.meansize, model.stat.center = view
