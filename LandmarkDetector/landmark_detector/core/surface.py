"""A triangulated surface, and the scan that shows it."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine, untransform
from landmark_detector.core.scan import Scan
from stratified_forest import draw_triangles
from stratified_forest.arrays import Array

MAX_TRIANGLES = 10_000_000
_VOXELS_PER_RADIUS = 56  # 0.12 mm in a mouse's skull
_MOST_VOXELS = 30_000_000
_BORDER_VOXELS = 8
_STRAY_DISTANCES = 50  # times the vertices' median distance from their middle
_UNRELATED_WEIGHTS = np.sqrt([2.0, 3.0, 5.0])


def check_triangle_count(count: int) -> None:
    if count > MAX_TRIANGLES:
        raise LandmarkError(f"the mesh has more than {MAX_TRIANGLES:,} triangles; decimate it")


@dataclass(frozen=True, eq=False)
class Surface:
    """It may be open, and its triangles may face either way."""

    vertices_lps_mm: Array
    """(vertices, 3)"""
    triangles: Array
    """(triangles, 3) Numbers of vertices."""
    is_stored_in_ras: bool = False
    """Whether its file is, and with it the points that other programs place on that file."""

    @classmethod
    def cleaned(cls, vertices_lps_mm: Array, triangles: Array) -> "Surface":
        """Without triangles that are repeated, have no area, or have a corner that is nowhere."""
        check_triangle_count(len(triangles))
        if not len(triangles):
            raise LandmarkError("the mesh has no triangles")
        if triangles.min() < 0 or triangles.max() >= len(vertices_lps_mm):
            raise LandmarkError("the mesh is damaged: a triangle names a vertex that it lacks")
        with np.errstate(invalid="ignore"):
            vertices = np.array(vertices_lps_mm, float)
        is_sound = np.all(np.abs(vertices) < 1e9, axis=1)
        vertices[~is_sound] = 0
        if is_sound.any():
            some = vertices[is_sound][:: len(vertices) // 10_000 + 1]
            distances = np.linalg.norm(vertices - np.median(some, axis=0), axis=1)
            is_sound &= distances <= _STRAY_DISTANCES * np.median(distances[is_sound])
        triangles = triangles[is_sound[triangles].all(axis=1)]
        # Equal for the same corners in any order.
        keys = np.sort((vertices @ _UNRELATED_WEIGHTS)[triangles], axis=1) @ (1, np.e, np.pi)
        triangles = triangles[np.sort(np.unique(keys, return_index=True)[1])]
        triangles = triangles[cls(vertices, triangles).areas_mm2 > 0]
        if not len(triangles):
            raise LandmarkError("the mesh has no triangle with three finite, distinct corners")
        is_used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
        return cls(vertices[is_used], (np.cumsum(is_used, dtype=np.int32) - 1)[triangles])

    @cached_property
    def areas_mm2(self) -> Array:
        a, b, c = (self.vertices_lps_mm[corner] for corner in self.triangles.T)
        return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2

    @cached_property
    def rim_lps_mm(self) -> Array:
        """(vertices, 3) Those where the surface is open. Vertices in one place count as one."""
        _, firsts, welded = np.unique(
            self.vertices_lps_mm @ _UNRELATED_WEIGHTS, return_index=True, return_inverse=True
        )
        starts = welded[self.triangles]
        ends = np.roll(starts, 1, axis=1)
        edges = np.minimum(starts, ends) * len(firsts) + np.maximum(starts, ends)
        edges, uses = np.unique(edges, return_counts=True)
        return self.vertices_lps_mm[firsts[np.unique(np.divmod(edges[uses == 1], len(firsts)))]]

    @property
    def radius_mm(self) -> float:
        """The RMS distance of the surface from its centre."""
        return self._moments[1]

    @property
    def own_pose(self) -> Array:
        """(4, 4) Its principal axes at its centre, which turn as the surface does."""
        return self._moments[0]

    @cached_property
    def _moments(self) -> tuple[Array, float]:
        vertices = self.vertices_lps_mm
        weights = np.bincount(self.triangles.ravel(), np.repeat(self.areas_mm2, 3), len(vertices))
        weights = weights / weights.sum()
        centre = np.einsum("v,va->a", weights, vertices)
        arms = vertices - centre
        variances, axes = np.linalg.eigh((arms * weights[:, None]).T @ arms)
        variances, axes = np.maximum(variances[::-1], 1e-12 * variances[-1]), axes[:, ::-1]
        along = arms @ axes
        skews = np.einsum("v,va->a", weights, along * along * along) / variances**1.5
        axes = axes * np.copysign(1, skews)
        # Across a plane of symmetry the skew is chance, so handedness decides there.
        axes[:, np.abs(skews).argmin()] *= np.sign(np.linalg.det(axes))
        return affine(axes, centre), float(np.sqrt(variances.sum()))

    def nearest(self, points_lps_mm: Array) -> Array:
        """(points, 3) The nearest place on the surface to each."""
        from vtkmodules.vtkCommonCore import reference

        places = np.empty((len(points_lps_mm), 3))
        for point, place in zip(np.asarray(points_lps_mm, float), places, strict=True):
            self.locator.FindClosestPoint(point, place, reference(0), reference(0), reference(0.0))
        return places

    def to_vtk(self) -> Any:
        """A vtkPolyData in LPS that shares the vertices."""
        # VTK takes longer to load than a detection in a volume takes to run.
        from vtkmodules.util.numpy_support import numpy_to_vtk
        from vtkmodules.vtkCommonCore import vtkPoints
        from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

        points, cells, data = vtkPoints(), vtkCellArray(), vtkPolyData()
        points.SetData(numpy_to_vtk(self.vertices_lps_mm))
        # With a cell size in place of the offsets, VTK 9.6 crashes on writing text.
        offsets, corners = np.arange(0, self.triangles.size + 1, 3), self.triangles.ravel()
        cells.SetData(
            *(numpy_to_vtk(own.astype(np.int64), deep=True) for own in (offsets, corners))
        )
        data.SetPoints(points)
        data.SetPolys(cells)
        return data

    @cached_property
    def locator(self) -> Any:
        """A vtkStaticCellLocator, in LPS."""
        from vtkmodules.vtkCommonDataModel import vtkStaticCellLocator

        locator = vtkStaticCellLocator()
        locator.SetDataSet(self.to_vtk())
        locator.BuildLocator()
        return locator


class SurfaceScan(Scan):
    """Each voxel holds the area of the surface near it. The grid lies along the surface's own axes,
    so the voxels do not depend on its pose. They are drawn when they are first read.
    """

    surface: Surface

    def __init__(self, surface: Surface, voxel_mm: float | None = None) -> None:
        self.surface = surface
        own = untransform(surface.own_pose, surface.vertices_lps_mm)
        low, high = own.min(axis=0), own.max(axis=0)
        voxel_mm = voxel_mm or surface.radius_mm / _VOXELS_PER_RADIUS
        voxel_mm = max(voxel_mm, float(np.cbrt(np.prod(high - low + voxel_mm) / _MOST_VOXELS)))
        first = np.floor(low / voxel_mm) - _BORDER_VOXELS
        size = np.ceil(high / voxel_mm) + _BORDER_VOXELS - first + 1
        to_lps = surface.own_pose @ affine(voxel_mm * np.eye(3), voxel_mm * first)
        self._lay_out(Grid(tuple(size.astype(int).tolist()), to_lps))

    @cached_property
    def voxels(self) -> Array:  # type: ignore[override]
        indices = self.grid.to_index(self.surface.vertices_lps_mm)
        return draw_triangles(indices, self.surface.triangles, self.grid.size)

    @property
    def rim_indices(self) -> Array:  # type: ignore[override]
        return self.grid.to_index(self.surface.rim_lps_mm)

    def checksum(self, start: int) -> int:
        vertices, triangles = self.surface.vertices_lps_mm, self.surface.triangles
        return zlib.crc32(triangles.tobytes(), zlib.crc32(vertices.tobytes(), start))
