"""The range of scans that a model learnt from."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.core.scan import Scan
from landmark_detector.io.records import stored
from stratified_forest.arrays import require

_TOLERANCE = 1.25  # augmentation stretches voxels and anatomy by about this much


@stored("experience")
@dataclass(frozen=True)
class Experience:
    pixel_mm: tuple[float, float]
    slice_mm: tuple[float, float]
    """The least and the greatest of a voxel's shortest side, and of its longest."""
    sizes: tuple[float, float]
    """Of the anatomy, relative to its mean shape."""

    def __post_init__(self) -> None:
        ranges = (self.pixel_mm, self.slice_mm, self.sizes)
        require(all(0 < low <= high for low, high in ranges), "a range of the training is empty")

    def blur_mm(self, scan: Scan) -> float:
        """Half of what the scan's voxels are longer than any that were learnt from."""
        return max(float(scan.voxel_sides_mm[1]) - self.slice_mm[1], 0) / 2

    def departures(self, scan: Scan, size: float) -> list[str]:
        """How the scan lies outside it. Finer voxels are averaged, and do no harm."""
        pixel_mm, slice_mm = scan.voxel_sides_mm
        told = [
            f"its {name} are {mm:.3g} mm, and those were {_span(*learnt)} mm"
            for name, mm, learnt in (
                ("slices", slice_mm, self.slice_mm),
                ("pixels", pixel_mm, self.pixel_mm),
            )
            if mm > _TOLERANCE * learnt[1] and not (scan.is_flat and name == "slices")
        ]
        if not self.sizes[0] / _TOLERANCE <= size <= self.sizes[1] * _TOLERANCE:
            told.append(
                f"its anatomy is {size:.2f} times the mean size, and those were "
                f"{_span(*np.round(self.sizes, 2))}"
            )
        return told


def _span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(f"{value:.3g}" for value in (low, high)))
