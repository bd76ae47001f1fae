"""Points with two coordinates: plain lists of them, and their places on a 2D image."""

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, transform
from landmark_detector.io.point_lists import TO_MM, ImageAxes, Point, PointList, labelled
from landmark_detector.io.point_numbers import fields_of, position_of
from stratified_forest.arrays import Array

_MM_PER_INCH = 25.4
_SCALE_TOLERANCE = 0.02  # A ruler in the picture is measured about this well.


def parse_coordinate_pairs(text: str) -> dict[str, PointList]:
    """Empty unless each line holds two numbers and nothing else. The points are numbered."""
    try:
        positions = [position_of(fields_of(line), 2) for line in text.strip().splitlines()]
    except LandmarkError:
        return {}
    points = labelled([Point("", position) for position in positions])
    return {"": PointList(points, is_lps=False, on_image=ImageAxes())}


def map_to_lps(axes: ImageAxes, positions: Array, stored: Grid | None) -> Array:
    """(4, 4) For these positions, on the image that is stored on this grid."""
    if stored is None:
        if axes.unit not in ("lps", "mm"):
            raise LandmarkError(
                "the points have 2 coordinates that may be pixels; give their image"
            )
        return np.eye(4)
    if stored.plane is None:
        raise LandmarkError("the points have 2 coordinates, and in a 3D scan 3 are needed")
    if axes.unit == "lps":
        return np.eye(4)
    order = np.argsort(np.array(stored.size) == 1, kind="stable")
    from_pixels, pixel_mm = stored.index_to_lps[:, [*order, 3]], stored.spacing_mm[order]
    if axes.runs_up:
        from_pixels[:, 3] += from_pixels[:, 1] * (stored.size[order[1]] - 1)
        from_pixels[:, 1] *= -1
    maps = {"px": from_pixels, "mm": from_pixels / (*pixel_mm, 1)}
    if axes.scale:
        _require_same_scale(axes.scale, float(pixel_mm[0]))
    if axes.unit:
        return maps[axes.unit]
    fitting = [own for own in maps.values() if stored.holds(transform(own, positions)).all()]
    if not fitting:
        raise LandmarkError("some points lie outside the image, in pixels and in millimetres")
    if not np.allclose(fitting[0], fitting[-1]):
        remedy = "give a SCALE" if axes.runs_up else "name the columns x_px,y_px or x_mm,y_mm"
        raise LandmarkError(f"x and y could be pixels or millimetres; {remedy}")
    return fitting[0]


def _require_same_scale(scale: float, pixel_mm: float) -> None:
    sizes_mm = scale * np.array([*TO_MM.values(), _MM_PER_INCH])
    if np.abs(sizes_mm / pixel_mm - 1).min() > _SCALE_TOLERANCE:
        raise LandmarkError(
            f"the points' SCALE is {scale:g} for each pixel, but the image's pixels are "
            f"{pixel_mm:g} mm; correct the spacing, or use the image that they were placed on"
        )
