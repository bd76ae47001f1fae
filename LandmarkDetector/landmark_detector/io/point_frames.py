"""Settling whether points that do not say so are in LPS or in RAS."""

from dataclasses import replace

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine, transform
from landmark_detector.core.scan import Scan
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.descriptions import as_landmark, describe
from landmark_detector.io.image_points import map_to_lps
from landmark_detector.io.point_lists import TO_LPS, Point, PointList
from stratified_forest.arrays import Array

_ON_SURFACE = 0.03  # of the surface's radius; the median distance of the points
_TIED = 0.002  # of that radius, below which a distance is only rounding


def in_frame_of(points: PointList, scan: Scan | Grid | None) -> PointList:
    """In LPS, by which of the two frames puts the points on the surface or inside the volume.

    Without a scan, a mesh file's own coordinates are LPS, as they are for Slicer.
    """
    positions = np.reshape([position for _, position in points.placed], (-1, 3))
    if points.on_image and len(positions):
        stored = scan.stored_grid if isinstance(scan, Scan) else scan
        return _mapped(points, map_to_lps(points.on_image, positions, stored))
    if points.is_lps or not len(positions) or (scan is None and points.is_of_mesh_file):
        return replace(points, is_lps=True)
    remedy = "put the points in a table, and " * points.is_of_mesh_file
    unsettled = f"x, y and z could be LPS or RAS; {remedy}name the columns l,p,s or r,a,s"
    if scan is None:
        raise LandmarkError(unsettled)
    if isinstance(scan, SurfaceScan):
        fitting = _on_surface(positions, scan.surface)
        if len(fitting) > 1 and points.is_of_mesh_file:
            fitting = ["RAS" if scan.surface.is_stored_in_ras else "LPS"]
    else:
        grid = scan if isinstance(scan, Grid) else scan.grid
        fitting = [name for name, signs in TO_LPS.items() if grid.holds(positions * signs).all()]
    if len(fitting) > 1:
        raise LandmarkError(unsettled)
    if not fitting:
        raise LandmarkError(f"some points lie outside the scan either way, so {unsettled}")
    return _mapped(points, affine(np.diag(TO_LPS[fitting[0]])))


def _mapped(points: PointList, to_lps: Array) -> PointList:
    moved = tuple(_moved(point, to_lps) for point in points.points)
    return replace(points, points=moved, is_lps=True, on_image=None)


def _on_surface(positions: Array, surface: Surface) -> list[str]:
    """The frames that fit, unless one fits twice as closely."""
    gaps = {}
    for name, signs in TO_LPS.items():
        misses = surface.nearest(positions * signs) - positions * signs
        gaps[name] = np.median(np.linalg.norm(misses, axis=1)) / surface.radius_mm
    if (least := min(gaps.values())) > _ON_SURFACE:
        raise LandmarkError(
            "the points lie off the surface, in LPS and in RAS; they may belong to another mesh, "
            "or be in another unit"
        )
    return [name for name, gap in gaps.items() if gap <= 2 * least + _TIED]


def _moved(point: Point, to_lps: Array) -> Point:
    """Its description follows, or the point would seem to have been moved by a person."""
    if point.position is None:
        return point
    x, y, z = position = transform(to_lps, point.position)
    described = describe(replace(as_landmark(point), position_lps_mm=(x, y, z)))
    return replace(point, position=position, description=described)
