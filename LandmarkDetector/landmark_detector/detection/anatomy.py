"""What a model knows of its anatomy as a whole.

A pose is a 4x4 map from the anatomy's axes (mm of the mean shape, about its centre) to LPS.
"""

import math
from dataclasses import dataclass

import numpy as np

from landmark_detector.core.geometry import (
    affine,
    axis_lengths,
    nearest_rotation,
    transform,
    unit_axes,
)
from landmark_detector.core.scan import Scan
from landmark_detector.detection.intensity import IntensityModel
from landmark_detector.detection.pose_models import PoseModel
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, check_array, require

_SIZE_RANGE = (0.4, 2.5)


@stored("anatomy")
@dataclass(frozen=True, eq=False)
class Anatomy:
    """The mean shape, and how it may lie in a scan."""

    pose_model: PoseModel
    intensity: IntensityModel
    mean_shape_mm: Array
    """(landmarks, 3)"""
    scale_mm: float
    """The RMS distance of the landmarks from their centre. Other lengths derive from it."""

    def __post_init__(self) -> None:
        check_array("mean shape", self.mean_shape_mm, (None, 3), (-1e5, 1e5))
        require(
            len(self.mean_shape_mm) and 1e-6 < self.scale_mm < 1e5, "the mean shape has no size"
        )

    def fit_pose(self, points_lps_mm: Array, near: Array) -> Array:
        """The pose that carries the mean shape onto the points that are not NaN.

        It keeps the handedness of the pose `near` and, in a stack, its slice direction.
        """
        known = ~np.isnan(points_lps_mm[:, 0])
        if not known.any():
            return near
        axes, free = unit_axes(near), self.pose_model.free_axes
        shares = known / known.sum()
        points = np.where(known[:, None], points_lps_mm, 0)
        mean_centre, centre = shares @ self.mean_shape_mm, shares @ points
        source = (self.mean_shape_mm[known] - mean_centre)[:, :free]
        target = ((points[known] - centre) @ axes)[:, :free]
        # A slight pull towards `near` settles what the points leave open.
        pull = 1e-6 * self.scale_mm**2
        rotation = np.eye(3)
        rotation[:free, :free] = nearest_rotation(target.T @ source + pull * np.eye(free))
        size = math.sqrt((np.vdot(target, target) + pull) / (np.vdot(source, source) + pull))
        linear = axes @ rotation * self.scales(size)
        return affine(linear, centre - linear @ mean_centre)

    def true_pose(self, points_lps_mm: Array, scan: Scan) -> Array:
        """The paper's rotation and size, from known landmarks, whatever the header got wrong."""
        errors, start = self.pose_model.header_errors, self.pose_model.scan_pose(scan)
        starts = [start @ affine(error) for error in errors]
        poses = [self.fit_pose(points_lps_mm, start) for start in starts]
        misses = np.array([np.nansum((self.place(pose) - points_lps_mm) ** 2) for pose in poses])
        # Flat or symmetric points fit their mirror image as well; that is no evidence of one.
        mirrored = np.linalg.det(errors) < 0
        misses[mirrored] = 2 * misses[mirrored] + (0.1 * self.scale_mm) ** 2
        return poses[misses.argmin()]

    def place(self, pose: Array) -> Array:
        """The mean shape in LPS."""
        return transform(pose, self.mean_shape_mm)

    @staticmethod
    def size_of(pose: Array) -> float:
        """Relative to the mean shape."""
        return float(axis_lengths(pose)[0])

    def describe_pose(self, pose: Array, within: Array) -> Array:
        """Rotation columns and log size of one pose within another, for stratification."""
        relative = np.linalg.solve(within[:3, :3], pose[:3, :3])
        free = self.pose_model.free_axes
        columns = unit_axes(relative)[:free, : free - 1]
        return np.append(columns.T, np.log(self.size_of(relative)))

    def described_pose(self, description: Array, within: Array, centre_lps_mm: Array) -> Array:
        """The inverse of `describe_pose`, for a mean of descriptions."""
        rotation = self.pose_model.rotation_from(description[:-1])
        size = np.exp(description[-1]) * self.size_of(within)
        return affine(unit_axes(within) @ rotation * self.scales(size), centre_lps_mm)

    @property
    def pose_columns(self) -> int:
        return self.pose_model.free_axes * (self.pose_model.free_axes - 1) + 1

    def scales(self, size: float) -> Array:
        """Along each axis, for an anatomy of this size."""
        size = min(max(size, _SIZE_RANGE[0]), _SIZE_RANGE[1])
        return np.array([size, size, size if self.pose_model.free_axes == 3 else 1.0])


def fixes_pose(points_lps_mm: Array) -> bool:
    """Whether there are three points that are not on one line."""
    known = points_lps_mm[~np.isnan(points_lps_mm[:, 0])]
    if len(known) < 3:
        return False
    spreads = np.linalg.svd(known - known.mean(axis=0), compute_uv=False)
    return bool(spreads[1] > 0.01 * spreads[0])
