"""The anatomy's own frame.

A pose is a 4x4 map from that frame (millimetres of the mean shape, about its centre) to LPS.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from landmark_detector.core.geometry import (
    affine,
    axis_lengths,
    degrees_between,
    nearest_rotation,
    transform,
    turn_about_z,
    unit_axes,
)
from landmark_detector.core.scan import Scan
from stratified_forest.arrays import Array, check_array, require

FrameKind = Literal["stack", "patient"]
HALF_TURN_ABOUT_X = np.diag([1.0, -1.0, -1.0])
SLICES_REVERSED = np.diag([1.0, 1.0, -1.0])
_SIZE_RANGE = (0.4, 2.5)
_USUAL_TILT_DEGREES = 15


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The mean shape, and how it may lie in a scan."""

    frame_kind: FrameKind
    """In a "stack" the anatomy turns and scales within the slices; in a "patient" frame, in 3D."""
    mean_shape_mm: Array
    """(landmarks, 3)"""
    radius_mm: float
    """The RMS distance of the landmarks from their centre. Other lengths derive from it."""
    window: tuple[float, float] | None
    """Fixed intensity window, for CT. Without one, each view takes its own percentiles."""
    lies_alike: bool = False
    """Whether it is turned about the same way in all training scans, as patients in CT are."""

    def __post_init__(self) -> None:
        check_array("mean shape", self.mean_shape_mm, (None, 3), (-1e5, 1e5))
        require(
            len(self.mean_shape_mm) and 1e-6 < self.radius_mm < 1e5, "the mean shape has no size"
        )
        require(self.window is None or self.window[0] < self.window[1], "the window is empty")

    @property
    def free_axes(self) -> int:
        """How many of the leading axes turn and scale."""
        return 2 if self.frame_kind == "stack" else 3

    def scan_pose(self, scan: Scan) -> Array:
        """The right-handed frame that a search starts from, at the scan's centre."""
        centre = scan.grid.corners_lps_mm.mean(axis=0)
        if self.frame_kind == "patient":
            return affine(np.eye(3), centre)
        across, down = np.roll(unit_axes(scan.grid.index_to_lps), -1 - scan.slice_axis, 1).T[:2]
        normal = np.cross(across, down)
        normal /= np.linalg.norm(normal)
        return affine(np.column_stack([across, np.cross(normal, across), normal]), centre)

    def fit_pose(self, points_lps_mm: Array, near: Array) -> Array:
        """The pose that carries the mean shape onto the points that are not NaN.

        It keeps the handedness of the pose `near` and, in a stack, its slice direction.
        """
        known = ~np.isnan(points_lps_mm[:, 0])
        if not known.any():
            return near
        axes, free = unit_axes(near), self.free_axes
        shares = known / known.sum()
        points = np.where(known[:, None], points_lps_mm, 0)
        mean_centre, centre = shares @ self.mean_shape_mm, shares @ points
        source = (self.mean_shape_mm[known] - mean_centre)[:, :free]
        target = ((points[known] - centre) @ axes)[:, :free]
        # A slight pull towards `near` settles what the points leave open.
        pull = 1e-6 * self.radius_mm**2
        rotation = np.eye(3)
        rotation[:free, :free] = nearest_rotation(target.T @ source + pull * np.eye(free))
        size = math.sqrt((np.vdot(target, target) + pull) / (np.vdot(source, source) + pull))
        linear = axes @ rotation * self.scales(size)
        return affine(linear, centre - linear @ mean_centre)

    def upright(self, pose: Array) -> Array:
        """Where scans lie alike, the pose without its usual tilt.

        People define points by the patient's axes ("the highest", "the farthest back").
        """
        turn = unit_axes(pose)
        if not self.lies_alike or (degrees := float(degrees_between(turn, np.eye(3)))) > 90:
            return pose
        kept = max(1 - _USUAL_TILT_DEGREES / max(degrees, 1e-9), 0)
        rotation = nearest_rotation(kept * turn + (1 - kept) * np.eye(3))
        return affine(rotation * self.size_of(pose), pose[:3, 3])

    def true_pose(self, points_lps_mm: Array, scan: Scan) -> Array:
        """The paper's rotation and size, from known landmarks.

        A stack may run either way, and its header may mirror it.
        """
        starts = [self.scan_pose(scan)]
        if self.frame_kind == "stack":
            starts.append(starts[0] @ affine(HALF_TURN_ABOUT_X))
            starts += [start @ affine(SLICES_REVERSED) for start in starts]
        poses = [self.fit_pose(points_lps_mm, start) for start in starts]
        misses = np.array([np.nansum((self.place(pose) - points_lps_mm) ** 2) for pose in poses])
        # Flat or symmetric points fit their mirror image as well; that is no evidence of one.
        misses[2:] = 2 * misses[2:] + (0.1 * self.radius_mm) ** 2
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
        free = self.free_axes
        columns = unit_axes(relative)[:free, : free - 1]
        return np.append(columns.T, np.log(self.size_of(relative)))

    def described_pose(self, description: Array, within: Array, centre_lps_mm: Array) -> Array:
        """The inverse of `describe_pose`, for a mean of descriptions."""
        if self.frame_kind == "stack":
            rotation = turn_about_z(np.arctan2(description[1], description[0]))
        else:
            rotation = nearest_rotation(np.c_[description[:6].reshape(2, 3).T, np.zeros(3)])
        size = np.exp(description[-1]) * self.size_of(within)
        return affine(unit_axes(within) @ rotation * self.scales(size), centre_lps_mm)

    @property
    def pose_columns(self) -> int:
        return self.free_axes * (self.free_axes - 1) + 1

    def scales(self, size: float) -> Array:
        """Along each axis, for an anatomy of this size."""
        size = min(max(size, _SIZE_RANGE[0]), _SIZE_RANGE[1])
        return np.array([size, size, size if self.free_axes == 3 else 1.0])


def fixes_pose(points_lps_mm: Array) -> bool:
    """Whether there are three points that are not on one line."""
    known = points_lps_mm[~np.isnan(points_lps_mm[:, 0])]
    if len(known) < 3:
        return False
    spreads = np.linalg.svd(known - known.mean(axis=0), compute_uv=False)
    return bool(spreads[1] > 0.01 * spreads[0])
