"""Off-screen pictures of any MuJoCo model."""

import copy

import cv2
import mujoco
import numpy as np

from subgoal_sac.envs.meshes import lighten
from subgoal_sac.errors import UserError
from subgoal_sac.records import Array

STATIC = int(mujoco.mjtCatBit.mjCAT_STATIC)
EVERYTHING = int(mujoco.mjtCatBit.mjCAT_ALL)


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
        fixed = (model.body_weldid == 0) & (model.body_mocapid[model.body_rootid] < 0)
        self._fixed_geoms, self._fixed_sites = fixed[model.geom_bodyid], fixed[model.site_bodyid]
        camera = model.camera(name)
        stands_still = (
            fixed[camera.bodyid[0]] and camera.mode[0] == mujoco.mjtCamLight.mjCAMLIGHT_FIXED
        )
        self._layered = quality == "fast" and stands_still
        self._scenery_key = b""
        self._scenery: tuple[Array, Array] | None = None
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
        scenery = self._current_scenery(data) if self._layered else None
        self._arrange(data, EVERYTHING if scenery is None else EVERYTHING & ~STATIC)
        pixels, depth = self._draw(with_depth=scenery is not None)
        if scenery is not None:
            cv2.copyTo(scenery[0], (depth >= scenery[1]).view(np.uint8), pixels)
        return cv2.flip(pixels, 0)  # OpenGL's first row is the bottom one

    def _current_scenery(self, data: mujoco.MjData) -> tuple[Array, Array] | None:
        """Colour and depth of all that is fixed to the world: half of a frame's cost."""
        model, geoms, sites = self._model, self._fixed_geoms, self._fixed_sites
        looks = (
            *(data.geom_xpos[geoms], data.geom_xmat[geoms], model.geom_size, model.geom_rgba),
            *(data.site_xpos[sites], data.site_xmat[sites], model.site_size, model.site_rgba),
            *(data.cam_xpos[self._view.fixedcamid], data.cam_xmat[self._view.fixedcamid]),
            *(data.light_xpos, data.light_xdir, model.mat_rgba),
        )
        key = b"".join(array.tobytes() for array in looks)
        if key != self._scenery_key:
            self._scenery_key, self._scenery = key, None
            self._arrange(data, EVERYTHING)
            # Glass blends with what is behind it, so it cannot be drawn in a layer of its own.
            if not any(0 < geom.rgba[3] < 1 for geom in self._scene.geoms[: self._scene.ngeom]):
                self._arrange(data, STATIC)
                self._scenery = self._draw(with_depth=True)
        return self._scenery

    def _arrange(self, data: mujoco.MjData, categories: int) -> None:
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SKYBOX] = bool(categories & STATIC)
        mujoco.mjv_updateScene(
            self._model, data, self._options, None, self._view, categories, self._scene
        )

    def _draw(self, with_depth: bool) -> tuple[Array, Array]:
        shape = self._viewport.height, self._viewport.width
        pixels, depth = np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32)
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        mujoco.mjr_readPixels(pixels, depth if with_depth else None, self._viewport, self._context)
        return pixels, depth

    def close(self) -> None:
        self._gl.make_current()  # otherwise another camera's buffers would be freed
        self._context.free()
        self._gl.free()
