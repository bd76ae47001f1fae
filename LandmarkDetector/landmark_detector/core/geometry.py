"""Affine maps and grids. Points are rows; indices are (i, j, k) and arrays [k, j, i]."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from stratified_forest.arrays import Array

UNIT_CORNERS = np.array(list(product((0, 1), repeat=3)))
_IDENTITY = np.eye(4)
_ROUNDING_MM = 1e-4


def affine(linear: Array, translation: Array | float = 0.0) -> Array:
    matrix = _IDENTITY.copy()
    matrix[:3, :3] = linear
    matrix[:3, 3] = translation
    return matrix


def transform(matrix: Array, points: Array) -> Array:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def untransform(matrix: Array, points: Array) -> Array:
    return transform(np.linalg.inv(matrix), points)


def axis_lengths(matrix: Array) -> Array:
    return np.sqrt(np.ones(3) @ matrix[:3, :3] ** 2)


def unit_axes(matrix: Array) -> Array:
    return matrix[:3, :3] / axis_lengths(matrix)


def spread_of(points: Array) -> float:
    """The RMS distance of points from their centre."""
    return float(np.sqrt(points.var(axis=0).sum()))


def lie_at_zero_height(points: Array) -> bool:
    """Whether S is 0 throughout, as in a 2D image that has no place of its own."""
    return bool(len(points) and np.abs(points[:, 2]).max() < _ROUNDING_MM)


def lie_in_a_plane(points: Array) -> bool:
    """Exactly, as only the points of a 2D image do. Three in any plane prove nothing."""
    if len(points) <= 3:
        return lie_at_zero_height(points)
    return bool(np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[2] < _ROUNDING_MM)


def onto_plane(plane: Array, points: Array) -> Array:
    return transform(plane, untransform(plane, points) * (1, 1, 0))


def turn_about_z(radians: float) -> Array:
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def turn_by(vector: Array) -> Array:
    """The rotation about a vector by its length in radians."""
    angle, (x, y, z) = np.linalg.norm(vector), vector
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return (
        np.eye(3)
        + np.sinc(angle / np.pi) * cross
        + np.sinc(angle / 2 / np.pi) ** 2 / 2 * cross @ cross
    )


def nearest_orthonormal(matrix: Array) -> Array:
    """The rotation or mirroring closest to a square matrix."""
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def nearest_rotation(matrix: Array) -> Array:
    """The proper rotation closest to a square matrix."""
    left, _, right = np.linalg.svd(matrix)
    left[:, -1] *= np.sign(np.linalg.det(left @ right))
    return left @ right


def degrees_between(first: Array, second: Array) -> Array:
    """The angle between orthonormal frames, which broadcast; 180 if one mirrors the other."""
    cosine = (np.sum(first * second, axis=(-2, -1)) - 1) / 2
    mirrored = np.linalg.det(first) * np.linalg.det(second) < 0
    return np.where(mirrored, 180.0, np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def lattice(low: Array, high: Array, stride: Array) -> Array:
    """(points, 3) The multiples of `stride` from `low` to `high`, with i changing fastest."""
    first = -(-low // stride)
    counts = np.maximum(high // stride - first + 1, 0).astype(int)
    return (np.indices(counts[::-1]).reshape(3, -1)[::-1].T + first) * stride


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of a volume lie in the world."""

    size: tuple[int, ...]
    index_to_lps: Array

    @cached_property
    def lps_to_index(self) -> Array:
        return np.linalg.inv(self.index_to_lps)

    @cached_property
    def spacing_mm(self) -> Array:
        return axis_lengths(self.index_to_lps)

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.index_to_lps)) / 1000)

    @property
    def is_flat(self) -> bool:
        """Whether it is of a 2D image: one slice, whose thickness means nothing."""
        return 1 in self.size

    @property
    def plane(self) -> Array | None:
        """(4, 4) Of a 2D image: the rigid map to LPS from millimetres across, down and off it."""
        if not self.is_flat:
            return None
        across, down = unit_axes(self.index_to_lps).T[np.array(self.size) > 1]
        axes = nearest_rotation(np.column_stack([across, down, np.cross(across, down)]))
        return affine(axes, self.index_to_lps[:3, 3])

    @property
    def corners_lps_mm(self) -> Array:
        return transform(self.index_to_lps, UNIT_CORNERS * self.size - 0.5)

    def to_index(self, points_lps_mm: Array) -> Array:
        return transform(self.lps_to_index, points_lps_mm)

    def holds(self, points_lps_mm: Array) -> Array:
        """Whether points lie in the volume or within half a voxel of it. False for NaN."""
        indices = self.to_index(points_lps_mm)
        return np.all((indices >= -1) & (indices <= self.size), axis=-1)

    def index_map_to(self, other: "Grid") -> Array:
        return other.lps_to_index @ self.index_to_lps
