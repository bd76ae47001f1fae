"""Whether a case's points belong to its scan or surface, and the likely cause if not."""

from collections.abc import Mapping
from itertools import compress, product

import numpy as np

from landmark_detector.core.errors import LandmarkError, some_of
from landmark_detector.core.geometry import transform
from landmark_detector.core.scan import Scan
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.point_lists import TO_LPS
from stratified_forest.arrays import Array

# In units of the surface's radius. People's points on mouse skulls have a median distance of at
# most 0.005 from the surface, and a greatest one of 0.035.
_NEAR, _FAR, _ASTRAY = 0.015, 0.05, 0.5
_CLEARLY_NEARER = 4
_UNIT_RATIOS = (1, 10, 0.1, 1000, 0.001, 100, 0.01, 25.4, 1 / 25.4)
_SAMPLED_POINTS = 50
_UNKNOWN_CAUSE = "they may belong to another {} or coordinate frame"


def require_own_points(points_lps_mm: Mapping[str, Array], scan: Scan) -> None:
    if not points_lps_mm:
        return
    labels, points = list(points_lps_mm), np.array(list(points_lps_mm.values()))
    if isinstance(scan, SurfaceScan):
        _require_on_surface(labels, points, scan.surface)
    elif outside := list(compress(labels, ~scan.grid.holds(points))):
        cause = _UNKNOWN_CAUSE.format("scan")
        if scan.grid.holds(points * TO_LPS["RAS"]).all():
            cause = "they would lie inside if LPS and RAS were exchanged"
        elif (
            scan.is_flat and scan.grid.holds(transform(scan.stored_grid.index_to_lps, points)).all()
        ):
            cause = "they may be in pixels, as when Slicer takes a picture's pixels for 1 mm"
        raise LandmarkError(
            f"{len(outside)} of {len(points)} points lie outside the scan ({some_of(outside)}); "
            + cause
        )


def _require_on_surface(labels: list[str], points: Array, surface: Surface) -> None:
    def gaps(places: Array) -> Array:
        return np.linalg.norm(surface.nearest(places) - places, axis=1) / surface.radius_mm

    own, cause = gaps(points), ""
    if (typical := np.median(own)) > _NEAR:
        some = points[:: len(points) // _SAMPLED_POINTS + 1]
        changes = list(product(_UNIT_RATIOS, (False, True)))
        fits = [_misfit(some * ratio * TO_LPS["RAS"] ** flips, surface) for ratio, flips in changes]
        if min(fits) < min(_NEAR, typical / _CLEARLY_NEARER):
            cause = _cause(*changes[np.argmin(fits)])
    if cause or typical > _FAR or own.max() > _ASTRAY:
        far = list(compress(labels, own > (_NEAR if cause or typical > _FAR else _ASTRAY)))
        raise LandmarkError(
            f"{len(far)} of {len(points)} points lie up to {own.max() * surface.radius_mm:.3g} mm "
            f"from the surface ({some_of(far)}); {cause or _UNKNOWN_CAUSE.format('mesh')}"
        )


def _misfit(points: Array, surface: Surface) -> float:
    """Points that have shrunk into one spot fit nothing, even if the surface passes there."""
    if not 0.2 < np.ptp(points, axis=0).max() / surface.radius_mm < 10:
        return np.inf
    distances = np.linalg.norm(surface.nearest(points) - points, axis=1)
    return float(np.median(distances)) / surface.radius_mm


def _cause(ratio: float, is_exchanged: bool) -> str:
    changes = ["LPS and RAS were exchanged"] * is_exchanged
    if ratio != 1:
        change = f"multiplied by {ratio:g}" if ratio > 1 else f"divided by {1 / ratio:g}"
        changes.append(f"they were {change}, so the mesh or the points are in another unit")
    return "they would lie on it if " + " and ".join(changes)
