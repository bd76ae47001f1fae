"""A heart's slices as small pictures, on which contours can be drawn once the scan is gone."""

import base64
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import Grid, affine, transform, unit_axes
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.scan import Scan
from landmark_detector.heart.planes import Heart
from landmark_detector.segmentation.label_maps import Segmentation
from stratified_forest.arrays import Array

_PIXELS, _THUMBNAIL = 208, 112
_SPAN = 4.2  # of the anatomy's scale; one size for all hearts, so that the phases compare
_MOST_SLICES = 24
_WINDOW = (1, 99)  # percentiles


@dataclass(frozen=True)
class Backdrop:
    """Of plain values, so that a record can hold it."""

    index_to_lps: list[list[float]]
    slice_count: int
    jpeg: str
    """In base 64: the slices below one another, from the base to the apex."""

    @classmethod
    def of(
        cls, scan: Scan, landmarks: Sequence[Landmark], labels: Segmentation, scale_mm: float
    ) -> "Backdrop":
        grid = _grid_for(scan, landmarks, labels, scale_mm)
        values = scan.sample(grid)
        known = values[~np.isnan(values)][::7]
        low, high = np.percentile(known, _WINDOW) if known.size else (0, 1)
        shades = np.nan_to_num(np.clip((values - low) / (high - low or 1), 0, 1)) ** 0.8
        strip = (255 * shades).astype(np.uint8).reshape(-1, _PIXELS)
        return cls(grid.index_to_lps.tolist(), grid.size[2], _jpeg(strip))

    def with_contours(self, labels: Segmentation, colours: Mapping[int, str]) -> Array:
        """[slice, row, column, colour] A later label's contour covers an earlier one's."""
        from PIL import Image, ImageColor  # Slicer, which needs no pictures, may lack Pillow.

        grid = Grid((_PIXELS, _PIXELS, self.slice_count), np.array(self.index_to_lps))
        strip = Image.open(io.BytesIO(base64.b64decode(self.jpeg))).convert("RGB")
        tiles = np.array(strip).reshape(-1, _PIXELS, _PIXELS, 3)
        for value, colour in colours.items():
            inside = Scan(labels.labels == value, labels.grid.index_to_lps).sample(grid) > 0.5
            # The pixels on both sides of the border, so that it is drawn where it lies.
            tiles[:, :-1][inside[:, :-1] != inside[:, 1:]] = ImageColor.getrgb(colour)
            tiles[:, :, :-1][inside[:, :, :-1] != inside[:, :, 1:]] = ImageColor.getrgb(colour)
        return tiles


def data_url(tile: Array, *, small: bool = False) -> str:
    return "data:image/jpeg;base64," + _jpeg(tile, _THUMBNAIL if small else None)


def _jpeg(pixels: Array, side: int | None = None) -> str:
    from PIL import Image

    image, stream = Image.fromarray(pixels), io.BytesIO()
    image = image.resize((side, side)) if side else image
    image.save(stream, "JPEG", quality=88, subsampling=0)
    return base64.b64encode(stream.getvalue()).decode()


def _grid_for(
    scan: Scan, landmarks: Sequence[Landmark], labels: Segmentation, scale_mm: float
) -> Grid:
    """The scan's own slices, turned as a short axis is shown: the septum to the left."""
    grid, axis = scan.grid, scan.slice_axis
    axes, heart = unit_axes(grid.index_to_lps), None
    with suppress(LandmarkError):
        heart = Heart.of(landmarks)
        axis = int(np.abs(heart.to_base @ axes).argmax())
    plane = np.linalg.qr(np.delete(axes, axis, axis=1))[0]
    if heart:
        left, _, right = np.linalg.svd(plane.T @ heart.planes()["short_axis"][:3, :2])
        plane = plane @ left @ right
    marked = transform(labels.grid.index_to_lps, np.argwhere(labels.labels)[:, ::-1])
    marked = marked if len(marked) else grid.corners_lps_mm
    flat = marked @ plane
    span_mm = max(_SPAN * scale_mm, 1.05 * np.ptp(flat, axis=0).max())
    corner = plane @ ((flat.min(axis=0) + flat.max(axis=0)) / 2 - span_mm / 2)
    first, last = 0, grid.size[axis] - 1
    if last >= _MOST_SLICES:
        levels = grid.to_index(marked)[:, axis]
        first, last = max(round(levels.min()) - 1, 0), min(round(levels.max()) + 1, last)
    stride = (last - first) // _MOST_SLICES + 1
    count, step = (last - first) // stride + 1, grid.index_to_lps[:3, axis] * stride
    if heart and heart.to_base @ step > 0:
        first, step = last, -step
    normal, start = np.cross(*plane.T), transform(grid.index_to_lps, np.eye(3)[axis] * first)
    linear = np.column_stack([plane * span_mm / _PIXELS, normal * (normal @ step)])
    return Grid((_PIXELS, _PIXELS, count), affine(linear, corner + normal * (normal @ start)))
