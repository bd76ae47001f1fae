"""How an anatomy may lie in a scan. All that differs between images, stacks and volumes is here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import (
    affine,
    axis_lengths,
    degrees_between,
    nearest_orthonormal,
    nearest_rotation,
    transform,
    turn_about_z,
    turn_by,
    unit_axes,
    untransform,
)
from landmark_detector.core.scan import Scan
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, Size, require

HALF_TURN_ABOUT_X = np.diag([1.0, -1.0, -1.0])
SLICES_REVERSED = np.diag([1.0, 1.0, -1.0])
_FLIPPED = np.diag([-1.0, 1.0, 1.0])
_HALF_TURNS = np.array([np.eye(3), *(2 * np.diag(axis) - np.eye(3) for axis in np.eye(3))])
_GOLDEN = (1 + 5**0.5) / 2
_OVERSAMPLING = 0.72  # probes and voters lie on whole voxels


class PoseModel(ABC):
    free_axes: ClassVar[int]
    """How many of the anatomy's leading axes turn and scale."""
    has_slices: ClassVar[bool] = False
    """Whether the scan's slices are acquired one by one, square to the anatomy's third axis."""
    is_flat: ClassVar[bool] = False
    """Whether the scans are 2D images, so that nothing is read along the third axis."""
    is_upright: ClassVar[bool] = False
    """Whether the header says how the anatomy is turned, so that no search is needed."""
    has_own_axes: ClassVar[bool] = False
    """Whether the scan's grid brings the axes to search from, so that its turn plays no part."""
    header_errors: ClassVar[Array] = np.eye(3)[None]
    """(errors, 3, 3) The ways in which a header may misplace the anatomy, starting with none."""
    gradient_directions: ClassVar[Array]
    """(bins, 3) The axes of the orientation channels."""
    patch_size: ClassVar[Size]
    """Of a Hough forest's surface patches, in voxels."""
    description: ClassVar[str]

    @property
    def extent(self) -> Array:
        """(3,) 1 along the axes that a scan extends along, and 0 across a 2D image."""
        return np.array([1, 1, 0 if self.is_flat else 1])

    @property
    def is_stack(self) -> bool:
        """Whether there are several slices, which a 2D image lacks."""
        return self.has_slices and not self.is_flat

    def check(self, scan: Scan) -> None:
        if scan.is_flat != self.is_flat:
            raise LandmarkError(self.refusal)

    @property
    def refusal(self) -> str:
        """Of a scan with the other number of dimensions."""
        if self.is_flat:
            return "this is a 3D volume, but the model learnt from 2D images"
        return (
            "this is a 2D image, but the model learnt from 3D volumes; for a stack of slices, give "
            "their folder"
        )

    @abstractmethod
    def scan_pose(self, scan: Scan) -> Array:
        """The right-handed pose that a search starts from, at the scan's anchor."""

    @abstractmethod
    def rotation_by(self, vector: Array) -> Array:
        """The part of a rotation vector that the anatomy can turn by, as a matrix."""

    @abstractmethod
    def rotation_from(self, columns: Array) -> Array:
        """The rotation nearest to the leading columns of one, which may have been averaged."""

    @abstractmethod
    def degrees_of(self, rotation: Array) -> float:
        """Signed, if there is only one axis to turn about."""

    @abstractmethod
    def finest_spacing_mm(self, voxel_mm: Array) -> Array:
        """(3,) The least spacing worth using on scans with such voxels, the slice axis last."""

    @abstractmethod
    def rotations_to_search(
        self, seen: Array, step_degrees: float, rng: np.random.Generator
    ) -> Array:
        """(rotations, 3, 3) Within the scan's pose, given those of the training scans."""

    def further_rotations(
        self, step_degrees: float, is_symmetric: bool, rng: np.random.Generator
    ) -> tuple[Array, ...]:
        """What to search, round by round, if those fail."""
        return ()

    def grid_spacing_mm(self, wanted_mm: float, finest_mm: Array) -> Array:
        return np.maximum(wanted_mm, finest_mm)

    def grid_anchor_mm(self, scan: Scan, pose: Array) -> Array:
        """A place, in the axes of the pose, through which a stage's grid passes."""
        return np.zeros(3)

    def local_pose(self, pose: Array) -> Array:
        """The pose in which local forests look."""
        return pose


@stored("in slices")
@dataclass(frozen=True)
class InSlices(PoseModel):
    """The anatomy turns and scales within thick slices, as a heart does in a short-axis stack."""

    free_axes = 2
    has_slices = has_own_axes = True
    header_errors = np.array(
        [np.eye(3), HALF_TURN_ABOUT_X, SLICES_REVERSED, HALF_TURN_ABOUT_X @ SLICES_REVERSED]
    )
    gradient_directions = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [-1, 1, 0]])
    patch_size = (7, 7, 3)
    description = "stacks of thick slices; the anatomy may lie at any angle within them"

    def scan_pose(self, scan: Scan) -> Array:
        across, down = np.roll(unit_axes(scan.grid.index_to_lps), -1 - scan.slice_axis, 1).T[:2]
        normal = np.cross(across, down)
        normal /= np.linalg.norm(normal)
        axes = np.column_stack([across, np.cross(normal, across), normal])
        return affine(axes, scan.anchor_lps_mm)

    def rotation_by(self, vector: Array) -> Array:
        return turn_about_z(vector[2])

    def rotation_from(self, columns: Array) -> Array:
        return turn_about_z(np.arctan2(columns[1], columns[0]))

    def degrees_of(self, rotation: Array) -> float:
        return float(np.degrees(np.arctan2(rotation[1, 0], rotation[0, 0])))

    def finest_spacing_mm(self, voxel_mm: Array) -> Array:
        return np.maximum((0, 0, voxel_mm[2] / 2), voxel_mm.min())

    def rotations_to_search(
        self, seen: Array, step_degrees: float, rng: np.random.Generator
    ) -> Array:
        # Nothing in a header says how the slices are turned, or which way they run.
        turns = _turns_about_z(step_degrees)
        return np.concatenate([turns, turns @ HALF_TURN_ABOUT_X])

    def grid_spacing_mm(self, wanted_mm: float, finest_mm: Array) -> Array:
        spacing_mm = np.maximum(wanted_mm, finest_mm)
        # Whole steps keep the grid's planes on the slices.
        spacing_mm[2] = finest_mm[2] * np.ceil(spacing_mm[2] / finest_mm[2])
        return spacing_mm

    def grid_anchor_mm(self, scan: Scan, pose: Array) -> Array:
        # Putting planes of the grid on the scan's slices saves blurring them together.
        on_slice = transform(scan.grid.index_to_lps, np.round(scan.grid.to_index(pose[:3, 3])))
        return untransform(pose, on_slice) * (0, 0, 1)


@stored("in plane")
@dataclass(frozen=True)
class InPlane(InSlices):
    """The anatomy turns and scales in a 2D image, as a skull does in a radiograph."""

    is_flat = True
    header_errors = np.array([np.eye(3), _FLIPPED])
    patch_size = (7, 7, 1)
    description = "2D images"

    def finest_spacing_mm(self, voxel_mm: Array) -> Array:
        return np.full(3, voxel_mm[:2].min())

    def rotations_to_search(
        self, seen: Array, step_degrees: float, rng: np.random.Generator
    ) -> Array:
        [every] = self.further_rotations(step_degrees, False, rng)
        return every[np.unique(degrees_between(seen[:, None], every).argmin(axis=1))]

    def further_rotations(
        self, step_degrees: float, is_symmetric: bool, rng: np.random.Generator
    ) -> tuple[Array, ...]:
        turns = _turns_about_z(step_degrees)
        return (np.concatenate([turns, turns @ _FLIPPED]),)

    def grid_spacing_mm(self, wanted_mm: float, finest_mm: Array) -> Array:
        return np.maximum(wanted_mm, finest_mm)

    def grid_anchor_mm(self, scan: Scan, pose: Array) -> Array:
        return untransform(pose, scan.grid.index_to_lps[:3, 3]) * (0, 0, 1)


def _turns_about_z(step_degrees: float) -> Array:
    return np.array([turn_about_z(a) for a in np.radians(np.arange(0, 360, step_degrees))])


@stored("any pose")
@dataclass(frozen=True)
class AnyPose(PoseModel):
    """The anatomy turns about all three axes, as a specimen does."""

    free_axes = 3
    # Through opposite corners of an icosahedron.
    gradient_directions = np.array(
        [np.roll([0, 1, sign * _GOLDEN], shift) for shift in range(3) for sign in (1, -1)]
    )
    patch_size = (5, 5, 5)
    description = "3D volumes in varied poses"

    def scan_pose(self, scan: Scan) -> Array:
        return affine(np.eye(3), scan.anchor_lps_mm)

    def rotation_by(self, vector: Array) -> Array:
        return turn_by(vector)

    def rotation_from(self, columns: Array) -> Array:
        return nearest_rotation(np.c_[columns.reshape(2, 3).T, np.zeros(3)])

    def degrees_of(self, rotation: Array) -> float:
        return float(degrees_between(rotation, np.eye(3)))

    def finest_spacing_mm(self, voxel_mm: Array) -> Array:
        return np.full(3, _OVERSAMPLING * voxel_mm.min())

    def rotations_to_search(
        self, seen: Array, step_degrees: float, rng: np.random.Generator
    ) -> Array:
        # A new case may lie farther out than any one case lies from all the others.
        gaps = degrees_between(seen[:, None], seen) + np.diag(np.full(len(seen), 360))
        allowance = 1.5 * gaps.min(axis=1).max() + step_degrees / 2
        pool = _random_rotations(rng)
        is_near = np.min([degrees_between(pool, axes) for axes in seen], axis=0) <= allowance
        return _spaced(pool[is_near], step_degrees)

    def further_rotations(
        self, step_degrees: float, is_symmetric: bool, rng: np.random.Generator
    ) -> tuple[Array, ...]:
        every = _spaced(_random_rotations(rng), step_degrees)
        # The mirror image of a symmetric anatomy is just another of its kind.
        return (every,) if is_symmetric else (every, every @ SLICES_REVERSED)


def _random_rotations(rng: np.random.Generator) -> Array:
    from scipy.spatial.transform import Rotation  # which would slow every command's start

    return Rotation.from_quat(rng.normal(size=(20_000, 4))).as_matrix()


def _spaced(pool: Array, step_degrees: float) -> Array:
    """Rotations about a step apart that cover the pool, outwards from the identity."""
    chosen, most_trace = [np.eye(3)], 1 + 2 * np.cos(np.radians(0.8 * step_degrees))
    while len(pool := pool[pool.reshape(-1, 9) @ chosen[-1].ravel() < most_trace]):
        chosen.append(pool[np.trace(pool, axis1=1, axis2=2).argmax()])
    return np.array(chosen)


@stored("along principal axes")
@dataclass(frozen=True)
class AlongPrincipalAxes(AnyPose):
    """A mesh is drawn along its own principal axes, where whole specimens lie much alike."""

    has_own_axes = True
    description = "meshes in any pose"

    def scan_pose(self, scan: Scan) -> Array:
        axes = nearest_orthonormal(scan.grid.index_to_lps[:3, :3])
        return affine(axes * (1, 1, np.sign(np.linalg.det(axes))), scan.anchor_lps_mm)

    def rotations_to_search(
        self, seen: Array, step_degrees: float, rng: np.random.Generator
    ) -> Array:
        # Which way each axis points can be chance, and a broken part tilts them.
        flipped = (_HALF_TURNS[:, None] @ seen).reshape(-1, 3, 3)
        pool = _random_rotations(rng)
        is_near = np.min([degrees_between(pool, own) for own in flipped], axis=0) < step_degrees
        return _spaced(np.concatenate([flipped, pool[is_near]]), step_degrees)


@stored("upright")
@dataclass(frozen=True)
class Upright(AnyPose):
    """The anatomy lies about as the header says, as a patient does in CT."""

    usual_tilt_degrees: float = 15
    """Local forests do not follow a tilt of this much, since people define points by the patient's
    axes ("the highest", "the farthest back")."""

    is_upright = True
    description = "3D volumes, all lying alike"

    def __post_init__(self) -> None:
        require(0 <= self.usual_tilt_degrees <= 90, "the usual tilt is out of range")

    def scan_pose(self, scan: Scan) -> Array:
        pose = super().scan_pose(scan)
        if scan.anchor is not None:
            # A grid as fine as the scan would otherwise lie on its voxels, and see more noise than
            # it did in training scans that it had to interpolate.
            pose[:3, 3] = transform(scan.grid.index_to_lps, scan.anchor + 0.5)
        return pose

    def local_pose(self, pose: Array) -> Array:
        turn = unit_axes(pose)
        if (degrees := self.degrees_of(turn)) > 90:
            return pose
        kept = max(1 - self.usual_tilt_degrees / max(degrees, 1e-9), 0)
        rotation = nearest_rotation(kept * turn + (1 - kept) * np.eye(3))
        return affine(rotation * axis_lengths(pose)[0], pose[:3, 3])
