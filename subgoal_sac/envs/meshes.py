"""Lighter meshes and textures for any MuJoCo model. Software rendering is bound by triangles."""

import copy

import cv2
import mujoco
import numpy as np

from subgoal_sac.core.arrays import Array

VIEW_WIDTH = 1.35  # of a table-top view, in metres
DETAIL_PIXELS = 1.75  # finer detail is dropped
MIN_CELLS_ACROSS = 8
INTACT_FACES = 1000
INTACT_EXTENT = 0.08
FINEST_TEXTURE = 32  # times the picture's side


def lighten(
    model: mujoco.MjModel, image_size: int, detail: float = DETAIL_PIXELS
) -> mujoco.MjModel:
    """A copy to upload to OpenGL. It is never stepped, so physics cannot change."""
    light = copy.copy(model)
    quality = light.vis.quality
    quality.offsamples, quality.shadowsize = 0, 0
    quality.numslices, quality.numstacks, quality.numquads = 12, 6, 1
    for mesh in range(light.nmesh):
        _lighten_mesh(light, mesh, detail * VIEW_WIDTH / image_size)
    for texture in np.flatnonzero(light.tex_type == mujoco.mjtTexture.mjTEXTURE_2D).tolist():
        while light.tex_width[texture] >= FINEST_TEXTURE * image_size:
            _halve_texture(light, texture)
    return light


def texture_data(model: mujoco.MjModel) -> Array:
    return model.tex_data if hasattr(model, "tex_data") else model.tex_rgb


def _halve_texture(model: mujoco.MjModel, texture: int) -> None:
    """OpenGL would only read it at a coarser level, and would keep all the finer ones in memory."""
    height, width = model.tex_height[texture], model.tex_width[texture]
    data = texture_data(model)[model.tex_adr[texture] :]
    channels = model.tex_nchannel[texture] if hasattr(model, "tex_nchannel") else 3
    picture = data[: height * width * channels].reshape(height, width, channels)
    half = cv2.resize(picture, (width // 2, max(height // 2, 1)), interpolation=cv2.INTER_AREA)
    data[: half.size] = half.ravel()
    model.tex_height[texture], model.tex_width[texture] = half.shape[:2]


def _lighten_mesh(model: mujoco.MjModel, mesh: int, cell: float) -> None:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    normals = model.mesh_normal[model.mesh_normaladr[mesh] :][: model.mesh_normalnum[mesh]]
    first, count = model.mesh_faceadr[mesh], model.mesh_facenum[mesh]
    extent = float(np.ptp(vertices, axis=0).max())
    if count <= INTACT_FACES or extent <= INTACT_EXTENT:
        return
    faces = model.mesh_face[first : first + count]
    textured, cell = _is_textured(model, mesh), min(cell, extent / MIN_CELLS_ACROSS)
    points, triangles, kept = cluster(vertices, faces, cell / 2 if textured else cell)
    span = slice(first, first + len(kept))
    if textured:
        _stretch_texture(model, mesh, kept, vertices[faces[kept]], points[triangles])
    else:
        model.mesh_facetexcoord[span] = model.mesh_facetexcoord[first + kept]
    vertices[: len(points)] = points
    model.mesh_face[span] = triangles
    model.mesh_facenum[mesh] = len(kept)
    # Shared normals let OpenGL light each vertex once. But scanned objects, such as plates, are
    # thinner than a cell, and the normals of their two sides would cancel.
    if len(points) <= len(normals) and not textured:
        normals[: len(points)] = _vertex_normals(points, triangles)
        model.mesh_facenormal[span] = triangles
    else:
        model.mesh_facenormal[span] = model.mesh_facenormal[first + kept]


def _is_textured(model: mujoco.MjModel, mesh: int) -> bool:
    geoms = (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH) & (model.geom_dataid == mesh)
    materials = model.geom_matid[geoms & (model.geom_matid >= 0)]
    return bool(model.mesh_texcoordadr[mesh] >= 0 and (model.mat_texid[materials] >= 0).any())


def _stretch_texture(model: mujoco.MjModel, mesh: int, kept: Array, old: Array, new: Array) -> None:
    """Extends each kept face's texture over what it now covers. Corners are `[faces, 3, 3]`."""
    places = model.mesh_texcoord[model.mesh_texcoordadr[mesh] :][: model.mesh_texcoordnum[mesh]]
    faces = model.mesh_facetexcoord[model.mesh_faceadr[mesh] :]
    if 3 * len(kept) > len(places):
        faces[: len(kept)] = faces[kept]
        return
    corners = places[faces[kept]]
    slopes = np.linalg.pinv(old[:, 1:] - old[:, :1]) @ (corners[:, 1:] - corners[:, :1])
    places[: 3 * len(kept)] = (corners[:, :1] + (new - old[:, :1]) @ slopes).reshape(-1, 2)
    faces[: len(kept)] = np.arange(3 * len(kept)).reshape(-1, 3)


def cluster(vertices: Array, faces: Array, cell: float) -> tuple[Array, Array, Array]:
    """Merges the vertices in each grid cell. Returns vertices, faces and which faces survived.

    Robot meshes are often loose patches, which edge collapse pulls apart. Here neighbours move
    together, so no hole opens.
    """
    cells = np.floor((vertices - vertices.min(axis=0)) / cell).astype(np.int64)
    _, owner, members = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    points = np.stack([np.bincount(owner, axis) for axis in vertices.T], axis=1) / members[:, None]
    # Means lie inside the surface. Stretching them back to its bounds keeps the joints closed.
    stretch = np.ptp(vertices, axis=0) / np.ptp(points, axis=0).clip(min=1e-9)
    points = vertices.min(axis=0) + stretch * (points - points.min(axis=0))
    merged = owner[faces]
    solid = np.flatnonzero((merged != np.roll(merged, 1, axis=1)).all(axis=1))
    # Start each face at its lowest vertex, keeping the winding, so that repeats compare equal.
    order = (merged[solid].argmin(axis=1)[:, None] + np.arange(3)) % 3
    _, distinct = np.unique(np.take_along_axis(merged[solid], order, 1), axis=0, return_index=True)
    kept = solid[distinct]
    return points, merged[kept], kept


def _vertex_normals(points: Array, faces: Array) -> Array:
    a, b, c = points[faces.T]
    normals = np.zeros_like(points)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12)
