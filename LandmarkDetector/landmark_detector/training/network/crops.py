"""Choosing a network's crop, and cutting it from the augmented scans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.geometry import affine, transform, untransform
from landmark_detector.detection.crops import CELL, CropLayout
from landmark_detector.training.cascade import AugmentedScan
from landmark_detector.training.data_summary import DataSummary
from landmark_detector.training.examples import Example
from stratified_forest.arrays import Array

BORDER = 4
"""Pixels around a stored crop, so that each use can shift it."""
# In the anatomy's scale: around the landmarks and the tissues, and beyond a stack's end landmarks.
_AROUND_POINTS, _AROUND_TISSUES, _PAST_ENDS = 0.3, 0.1, 0.55
_COARSEST_CELLS = 6
_OVERSAMPLING = 0.8  # of the scans' pixels; a label's edge is placed more finely than a pixel
# About how far off the earlier stages leave a pose: radians, log size, and the anatomy's scale.
_TURN, _SIZE, _SHIFT = 0.15, 0.06, 0.06


@dataclass(frozen=True, eq=False)
class TrainingCrop:
    greys: Array
    """[k, j, i] With the border, and the neighbours of the end slices."""
    slices: int
    tissues: Array | None
    """[k, j, i] Numbered from 1, with the border."""
    points: Array
    """(landmarks, 3) Indices; NaN for those that the scan does not show."""
    fold: int


def design_layout(
    examples: Sequence[Example], data: DataSummary, voxels: int, most_levels: int
) -> tuple[CropLayout, int]:
    """A box that holds nearly every case's anatomy in about so many voxels; and a net's levels."""
    anatomy, scale_mm = data.anatomy, data.anatomy.scale_mm
    boxes, overhangs, slices_mm = [], [], []
    for example in examples:
        pose, grid = anatomy.true_pose(example.points_lps_mm, example.scan), example.scan.grid
        points = untransform(pose, example.points_lps_mm[example.shown])
        box, heights = _box(points, _AROUND_POINTS * scale_mm), _box(points, 0)[:, 2]
        if example.tissues is not None and example.tissues.any():
            marked = transform(grid.index_to_lps, np.argwhere(example.tissues)[::7, ::-1])
            box = _box(
                np.vstack([box, _box(untransform(pose, marked), _AROUND_TISSUES * scale_mm)]), 0
            )
        boxes.append(box)
        overhangs.append(np.abs(box[:, 2] - heights))
        slices_mm.append(grid.spacing_mm[example.scan.slice_axis])
    low, high = np.quantile(boxes, 0.01, axis=0)[0], np.quantile(boxes, 0.99, axis=0)[1]
    lengths_mm, overhang_mm = high - low, np.quantile(overhangs, 0.99, axis=0)
    pixel_mm = slice_mm = max(np.cbrt(lengths_mm.prod() / voxels), data.finest_mm.min())
    if anatomy.pose_model.has_slices:
        slice_mm, overhang_mm = np.median(slices_mm), np.maximum(overhang_mm, _PAST_ENDS * scale_mm)
        slices = np.median(np.diff(boxes, axis=1)[..., 2]) / slice_mm
        pixel_mm = np.sqrt(
            lengths_mm[:2].prod() * (slices if anatomy.pose_model.extent[2] else 1) / voxels
        )
        pixel_mm = max(pixel_mm, _OVERSAMPLING * data.finest_mm.min())
    cells = lengths_mm[:2] / (CELL * pixel_mm)
    levels = int(np.clip(np.log2(cells.min() / _COARSEST_CELLS) + 1.5, 1, most_levels))
    step = 2 ** (levels - 1)
    width, height = (CELL * step * np.ceil(cells / step - 0.25)).astype(int).tolist()
    x, y = ((low + high)[:2] / 2 - pixel_mm * (np.array([width, height]) - 1) / 2).tolist()
    (below, above), neighbours = overhang_mm.tolist(), int(anatomy.pose_model.extent[2])
    return CropLayout(
        float(pixel_mm), float(slice_mm), (x, y), (width, height), (below, above), neighbours
    ), levels


def _box(points: Array, border: float) -> Array:
    return np.array([points.min(axis=0) - border, points.max(axis=0) + border])


def cut_crop(augmented: AugmentedScan, layout: CropLayout, values: Sequence[int]) -> TrainingCrop:
    example, anatomy, rng = augmented.example, augmented.context.anatomy, augmented.rng
    (x, y), (width, height), border_mm = layout.start_mm, layout.size, BORDER * layout.pixel_mm
    wider = replace(
        layout,
        start_mm=(x - border_mm, y - border_mm),
        size=(width + 2 * BORDER, height + 2 * BORDER),
    )
    turn = anatomy.pose_model.rotation_by(
        rng.normal(0, _TURN, 3) / anatomy.pose_model.free_axes * 2
    )
    error = affine(
        turn * anatomy.scales(np.exp(rng.normal(0, _SIZE))),
        rng.normal(0, _SHIFT * anatomy.scale_mm, 3),
    )
    crop = wider.crop(augmented.context, augmented.true_pose @ error, example.points_lps_mm)
    points = np.where(example.shown[:, None], crop.grid.to_index(example.points_lps_mm), np.nan)
    tissues = None
    if values and example.tissues is not None:
        sampled = np.nan_to_num(example.tissues_on(crop.grid))
        tissues = np.searchsorted([0, *values], sampled).astype(np.uint8)
    return TrainingCrop(crop.greys, crop.grid.size[2], tissues, points, augmented.fold)
