"""Off-screen pictures of any MuJoCo model."""

import copy

import mujoco
import numpy as np

from subgoal_sac.envs.meshes import lighten
from subgoal_sac.errors import UserError
from subgoal_sac.records import Array


class Camera:
    """Draws the live model and data, with meshes and effects chosen by `quality`."""

    def __init__(self, model: mujoco.MjModel, name: str, size: int, quality: str) -> None:
        names = [model.camera(index).name for index in range(model.ncam)]
        if name not in names:
            raise UserError(f"No camera '{name}'. Set render.camera to one of: {', '.join(names)}.")
        self._model = model
        self._view = mujoco.MjvCamera()
        self._view.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._view.fixedcamid = names.index(name)
        self._options = mujoco.MjvOption()
        self._viewport = mujoco.MjrRect(0, 0, size, size)
        self._scene = mujoco.MjvScene(model, maxgeom=2 * (model.ngeom + model.nsite) + 1000)
        if quality == "fast":
            drawn = lighten(model, size)
            self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
            self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        else:
            drawn = copy.copy(model)
        drawn.vis.global_.offwidth = drawn.vis.global_.offheight = size
        self._gl = mujoco.GLContext(size, size)
        self._gl.make_current()
        self._context = mujoco.MjrContext(drawn, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def render(self, data: mujoco.MjData) -> Array:
        self._gl.make_current()
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            self._model, data, self._options, None, self._view, everything, self._scene
        )
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        pixels = np.empty((self._viewport.height, self._viewport.width, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, self._viewport, self._context)
        return pixels[::-1]  # OpenGL's first row is the bottom one

    def close(self) -> None:
        self._gl.make_current()  # otherwise another camera's buffers would be freed
        self._context.free()
        self._gl.free()
