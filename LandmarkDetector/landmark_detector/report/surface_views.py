"""A surface from six sides along its own axes, shaded without OpenGL."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from landmark_detector.core.geometry import affine, transform, untransform
from landmark_detector.core.surface import Surface
from stratified_forest.arrays import Array

_BORDER = 0.05
_CHUNK, _MOST_TESTS = 500_000, 40_000_000
_HIDDEN_PIXELS = 6
# Across, down and into the picture, as own axes with their signs. Each is right-handed, so that
# no view is a mirror image.
_AXES = ([[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 0, 1]], [[0, -1, 0], [0, 0, 1]])
_LIGHT = np.array([0.3, 0.4, 0.87])


@dataclass(frozen=True, eq=False)
class SurfaceView:
    lps_to_pixels: Array
    """(4, 4) To the column, the row and the depth."""
    depths: Array
    """Infinite beside the surface."""
    shades: Array
    """From 0 to 1."""

    def pixels(self, points_lps_mm: Array) -> Array:
        return transform(self.lps_to_pixels, points_lps_mm)[:, :2].clip(-1e4, 1e4)

    def shows(self, points_lps_mm: Array) -> Array:
        """Whether nothing lies in front of each point, or of a pixel next to it."""
        places = transform(self.lps_to_pixels, points_lps_mm)
        near = np.nan_to_num(places[:, None, :2]) + np.array(
            [[0, 0], [2, 0], [0, 2], [-2, 0], [0, -2]]
        )
        columns, rows = near.round().clip(0, np.array(self.depths.shape[::-1]) - 1).astype(int).T
        return places[:, 2] < self.depths[rows, columns].max(axis=0) + _HIDDEN_PIXELS


def surface_views(surface: Surface, width: int) -> list[tuple[SurfaceView, SurfaceView]]:
    """For each axis, the views from its two ends. All have one scale."""
    own = untransform(surface.own_pose, surface.vertices_lps_mm)
    low, high = own.min(axis=0), own.max(axis=0)
    pixels_per_mm = (1 - 2 * _BORDER) * width / (high - low).max()
    views = []
    for across, down in _AXES:
        linear = pixels_per_mm * np.array([across, down, np.cross(across, down)])
        height = int(np.abs(linear[1]) @ (high - low) + 2 * _BORDER * width)
        middle = np.array([width - 1, height - 1, 0]) / 2
        to_pixels = affine(linear, middle - linear @ (low + high) / 2)
        views.append(
            _both_ends(surface, to_pixels @ np.linalg.inv(surface.own_pose), width, height)
        )
    return views


def _both_ends(
    surface: Surface, to_pixels: Array, width: int, height: int
) -> tuple[SurfaceView, SurfaceView]:
    depths, normals = np.full((2, height * width), np.inf), np.zeros((2, height * width, 3))
    corners = transform(to_pixels, surface.vertices_lps_mm).astype(np.float32)[surface.triangles]
    for pixel, depth, normal in _fragments(corners, width):
        for end, signed in enumerate((depth, -depth)):
            np.minimum.at(depths[end], pixel, signed)
            is_nearest = signed == depths[end, pixel]
            normals[end, pixel[is_nearest]] = normal[is_nearest]
    front, back = depths.reshape(2, height, width)
    facing, away = normals.reshape(2, height, width, 3)
    half_turn = affine(np.diag([-1, 1, -1]), np.array([width - 1, 0, 0]))
    return (
        _shaded(to_pixels, front, facing),
        _shaded(half_turn @ to_pixels, back[:, ::-1], away[:, ::-1] * (1, -1, 1)),
    )


def _fragments(corners: Array, width: int) -> Iterator[tuple[Array, Array, Array]]:
    """Each pixel that a triangle covers, with the depth and the triangle's normal there."""
    a, b, c = corners.transpose(1, 0, 2)
    first = np.ceil(np.minimum(np.minimum(a, b), c)[:, :2]).astype(int)
    spans = np.floor(np.maximum(np.maximum(a, b), c)[:, :2]).astype(int) - first + 1
    counts = spans[:, 0] * spans[:, 1]
    # A heap of long slivers would take minutes, and looks the same with fewer.
    drawn = np.flatnonzero(counts)[:: counts.sum() // _MOST_TESTS + 1]
    ends = np.flatnonzero(np.diff(np.cumsum(counts[drawn]) // _CHUNK)) + 1
    for chunk in np.split(drawn, ends):
        u, v = b[chunk] - a[chunk], c[chunk] - a[chunk]
        normal = np.cross(u, v)
        n = np.repeat(np.arange(len(chunk)), counts[chunk] * (np.abs(normal[:, 2]) > 1e-9))
        triangle = chunk[n]
        starts = np.flatnonzero(np.diff(n, prepend=-1))
        within = np.arange(len(n)) - np.repeat(starts, np.diff(starts, append=len(n)))
        row, column = np.divmod(within, spans[triangle, 0])
        column, row = column + first[triangle, 0], row + first[triangle, 1]
        x, y = column - a[triangle, 0], row - a[triangle, 1]
        s = (x * v[n, 1] - y * v[n, 0]) / normal[n, 2]
        t = (y * u[n, 0] - x * u[n, 1]) / normal[n, 2]
        inside = (s >= -1e-4) & (t >= -1e-4) & (s + t <= 1 + 1e-4)
        n, s, t = n[inside], s[inside], t[inside]
        depth = a[triangle[inside], 2] + s * u[n, 2] + t * v[n, 2]
        # Triangles may face either way.
        yield (row * width + column)[inside], depth, normal[n] * np.sign(normal[n, 2:])


def _shaded(to_pixels: Array, depths: Array, normals: Array) -> SurfaceView:
    """Lit from over the viewer's left shoulder, and darker with depth."""
    is_hit, shades = np.isfinite(depths), np.zeros(depths.shape)
    if is_hit.any():
        lit = np.abs(normals[is_hit] @ _LIGHT) / np.linalg.norm(normals[is_hit], axis=1)
        farness = (depths[is_hit] - depths[is_hit].min()) / max(np.ptp(depths[is_hit]), 1)
        shades[is_hit] = (0.2 + 0.65 * lit) * (1 - 0.45 * farness)
    return SurfaceView(to_pixels, depths, shades)
