"""Choosing each stage's grid, channels and probes from the data."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.detection.features import FeatureGrid
from landmark_detector.training.data_summary import DataSummary
from stratified_forest import Channels, Probes
from stratified_forest.arrays import Array
from stratified_forest.channels import (
    COARSE_INTENSITY,
    FIRST_ORIENTATION,
    GRADIENT_MAGNITUDE,
    INTENSITY,
)

# Channel, box radius in units, and the share of probes that read it.
_UNORIENTED_PLANES = [
    (INTENSITY, 0, 2.0),
    (COARSE_INTENSITY, 0, 3.0),
    (COARSE_INTENSITY, 3, 1.5),
    (GRADIENT_MAGNITUDE, 1, 1.0),
    (GRADIENT_MAGNITUDE, 3, 0.5),
]
_ORIENTED_BOXES = [(1, 2.0), (3, 1.0)]


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """A grid, with the means to draw probes that fit it."""

    feature_grid: FeatureGrid
    reach: float
    plane_weights: Array

    def describe(self) -> str:
        spacing = " x ".join(
            f"{side:.2g}" for side in self.feature_grid.spacing_mm[self.feature_grid.extent > 0]
        )
        reach_mm = self.reach * self.feature_grid.unit_mm
        return f"voxels of {spacing} mm, features that reach {reach_mm:.3g} mm"

    def draw_probes(self, count: int, rng: np.random.Generator) -> Probes:
        return Probes.draw(count, self.reach * self.feature_grid.extent, self.plane_weights, rng)


def design_feature_space(
    data: DataSummary, detail: float, reach: float, *, turning: bool = False
) -> FeatureSpace:
    """A `turning` forest is applied in many rotations of one grid, so it gets no orientation
    channels."""
    anatomy = data.anatomy
    spacing_mm = anatomy.pose_model.grid_spacing_mm(anatomy.scale_mm / detail, data.finest_mm)
    unit_mm = float(spacing_mm.min())
    spacing, extent = spacing_mm / unit_mm, anatomy.pose_model.extent

    axes = np.zeros((0, 3)) if turning else anatomy.pose_model.gradient_directions
    planes = _UNORIENTED_PLANES + [
        (FIRST_ORIENTATION + number, radius, share / len(axes))
        for number in range(len(axes))
        for radius, share in _ORIENTED_BOXES
    ]
    channels = Channels(
        spacing,
        axes / np.linalg.norm(axes, axis=1, keepdims=True),
        np.array(
            [[channel, *(radius / spacing * extent + 0.1)] for channel, radius, _ in planes],
            np.int32,
        ),
        # In MR, bright fat would use up the levels.
        compress=not anatomy.intensity.is_absolute and anatomy.pose_model.has_slices,
    )
    margin = np.floor(reach / spacing + 0.51).astype(np.int32)
    feature_grid = FeatureGrid(unit_mm, channels, np.maximum(margin, 3) * extent)
    return FeatureSpace(feature_grid, reach, np.array([share for _, _, share in planes]))
