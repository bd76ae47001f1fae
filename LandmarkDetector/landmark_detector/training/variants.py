"""Specimens that might have been, made from the few that there are.

Augmentation only moves a scan's grid, since it is redone for every stage. A variant is bent and
thickened, and made once.
"""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.geometry import Grid
from landmark_detector.core.scan import Scan
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.training.examples import Example
from stratified_forest import warp
from stratified_forest.arrays import Array

# Wavelength and RMS shift along an axis, both in the anatomy's scale.
_BENDS = ((4.0, 0.03), (1.2, 0.015), (0.5, 0.007), (0.25, 0.003))
_WAVES_PER_BEND = 12
_THICKENING_VOXELS = 0.3  # at most, either way
_INVERSION_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class _Bending:
    """A smooth random field of shifts: a sum of plane waves."""

    frequencies: Array
    phases: Array
    shifts_mm: Array

    @classmethod
    def draw(cls, scale_mm: float, rng: np.random.Generator) -> "_Bending":
        lengths, sizes = np.repeat(np.array(_BENDS) * scale_mm, _WAVES_PER_BEND, axis=0).T[
            ..., None
        ]
        frequencies, shifts = rng.normal(size=(2, len(lengths), 3))
        frequencies *= 2 * np.pi / lengths / np.sqrt(3)
        shifts *= sizes * np.sqrt(2 / _WAVES_PER_BEND)
        return cls(frequencies, rng.uniform(0, 2 * np.pi, len(lengths)), shifts)

    def at(self, places_lps_mm: Array) -> Array:
        angles = (places_lps_mm @ self.frequencies.T + self.phases).astype(np.float32)
        return np.sin(angles) @ self.shifts_mm

    def steps_on(self, grid: Grid) -> Array:
        """[axis, k, j, i] The shifts in voxels. A plane wave factors along the axes."""
        rates = self.frequencies @ grid.index_to_lps[:3]
        i, j, k = (np.exp(1j * np.outer(range(n), rates[:, a])) for a, n in enumerate(grid.size))
        rows = (k[:, None] * j * np.exp(1j * (rates[:, 3] + self.phases))).astype(np.complex64)
        steps = grid.lps_to_index[:3, :3] @ self.shifts_mm.T
        return np.array([(rows @ (i * own).T.astype(np.complex64)).imag for own in steps])


def variant_of(example: Example, anatomy: Anatomy, rng: np.random.Generator) -> Example:
    bending = _Bending.draw(anatomy.scale_mm, rng)
    thickening = rng.uniform(-1, 1) * _THICKENING_VOXELS
    if isinstance(example.scan, SurfaceScan):
        return _of_surface(example, example.scan, bending, thickening)
    if anatomy.pose_model.has_slices:
        normal = anatomy.pose_model.scan_pose(example.scan)[:3, 2]
        within = bending.shifts_mm - np.outer(bending.shifts_mm @ normal, normal)
        bending = replace(bending, shifts_mm=within)
    return _of_volume(example, bending, thickening, anatomy)


def _of_surface(
    example: Example, scan: SurfaceScan, bending: _Bending, thickening: float
) -> Example:
    vertices, triangles = scan.surface.vertices_lps_mm, scan.surface.triangles
    a, b, c = (vertices[corner] for corner in triangles.T)
    faces = np.repeat(np.cross(b - a, c - a), 3, axis=0)
    normals = np.column_stack([np.bincount(triangles.ravel(), own) for own in faces.T])
    normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30)
    voxel_mm, points = float(scan.grid.spacing_mm[0]), example.points_lps_mm
    outwards = thickening * voxel_mm * normals
    nearest = [np.argmin(np.sum((vertices - point) ** 2, axis=1)) for point in points]
    drawn = SurfaceScan(Surface(vertices + outwards + bending.at(vertices), triangles), voxel_mm)
    return replace(
        example,
        scan=Scan(drawn.voxels, drawn.grid.index_to_lps),
        points_lps_mm=points + outwards[nearest] + bending.at(points),
    )


def _of_volume(example: Example, bending: _Bending, thickening: float, anatomy: Anatomy) -> Example:
    from scipy import ndimage  # which would slow every command's start

    scan, grid = example.scan, example.scan.grid
    cross = ndimage.generate_binary_structure(3, 1)
    if anatomy.pose_model.has_slices:
        cross = cross.take([1], axis=2 - scan.slice_axis)
    extreme = ndimage.maximum_filter if thickening > 0 else ndimage.minimum_filter
    voxels = scan.voxels + abs(thickening) * (extreme(scan.voxels, footprint=cross) - scan.voxels)
    steps = bending.steps_on(grid)
    # The field says where each new voxel comes from, so the points move against it.
    points, fields = example.points_lps_mm, [Scan(own, grid.index_to_lps) for own in steps]
    for _ in range(_INVERSION_ROUNDS):
        shifts = np.column_stack([own.values_at(points[None])[0] for own in fields])
        points = example.points_lps_mm - shifts @ grid.index_to_lps[:3, :3].T
    tissues = example.tissues
    if tissues is not None:
        tissues = warp(tissues, np.eye(4), steps, (True,) * 3).astype(tissues.dtype)
    bent = Scan(warp(voxels, np.eye(4), steps), grid.index_to_lps)
    return replace(example, scan=bent, points_lps_mm=points, tissues=tissues)
