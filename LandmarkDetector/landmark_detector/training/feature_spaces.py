"""Choosing each stage's grid, channels and probes from the data."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.features import Lens
from landmark_detector.training.settings import ForestSettings
from stratified_forest import Channels, Probes
from stratified_forest.arrays import Array
from stratified_forest.channels import (
    COARSE_INTENSITY,
    FIRST_ORIENTATION,
    GRADIENT_MAGNITUDE,
    INTENSITY,
)

_GOLDEN = (1 + 5**0.5) / 2
_ORIENTATION_AXES = {
    "stack": np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [-1, 1, 0]]),
    # Through opposite corners of an icosahedron.
    "patient": np.array([np.roll([0, 1, s * _GOLDEN], n) for n in range(3) for s in (1, -1)]),
}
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
class Optics:
    """A lens, with the means to draw probes that fit it."""

    lens: Lens
    settings: ForestSettings
    plane_weights: Array

    def describe(self) -> str:
        spacing = " x ".join(f"{side:.2g}" for side in self.lens.spacing_mm)
        reach_mm = self.settings.reach * self.lens.unit_mm
        return f"voxels of {spacing} mm, features that reach {reach_mm:.3g} mm"

    def draw_probes(self, rng: np.random.Generator) -> Probes:
        reach = np.full(3, self.settings.reach)
        return Probes.draw(self.settings.probes, reach, self.plane_weights, rng)


def design_optics(
    settings: ForestSettings, anatomy: Anatomy, finest_mm: Array, *, turning: bool = False
) -> Optics:
    """`finest_mm` is the least useful spacing per axis. A `turning` forest is applied in many
    rotations of one grid, so it gets no orientation channels."""
    spacing_mm = np.maximum(anatomy.radius_mm / settings.detail, finest_mm)
    if anatomy.frame_kind == "stack" and spacing_mm[2] > finest_mm[2]:
        # Whole steps keep the grid's planes on the slices.
        spacing_mm[2] = finest_mm[2] * np.ceil(spacing_mm[2] / finest_mm[2])
    unit_mm = float(spacing_mm.min())
    spacing = spacing_mm / unit_mm

    axes = np.zeros((0, 3)) if turning else _ORIENTATION_AXES[anatomy.frame_kind]
    planes = _UNORIENTED_PLANES + [
        (FIRST_ORIENTATION + number, radius, share / len(axes))
        for number in range(len(axes))
        for radius, share in _ORIENTED_BOXES
    ]
    channels = Channels(
        spacing,
        axes / np.linalg.norm(axes, axis=1, keepdims=True),
        np.array([[channel, *(radius / spacing + 0.1)] for channel, radius, _ in planes], np.int32),
        compress=anatomy.window is None and anatomy.frame_kind == "stack",
    )
    margin = np.floor(settings.reach / spacing + 0.51).astype(np.int32)
    lens = Lens(unit_mm, channels, np.maximum(margin, 3))
    return Optics(lens, settings, np.array([share for _, _, share in planes]))
