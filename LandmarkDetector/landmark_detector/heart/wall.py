"""The left ventricle's wall thickness and thickening in each AHA segment.

Thickness is measured within the short-axis slices, along rays from the cavity's centre, and square
to the middle of the wall. Segment 17 has no cavity in its slices, and so no thickness.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.geometry import unit_axes
from landmark_detector.core.landmark import Landmark
from landmark_detector.heart.aha import AHA_NAMES, segment_numbers
from landmark_detector.heart.planes import Heart
from landmark_detector.heart.tissues import Tissues
from landmark_detector.segmentation.label_maps import Segmentation
from stratified_forest.arrays import Array

SEGMENTS = range(1, 17)
_RAYS = 180
_ANGLES = (np.arange(_RAYS) + 0.5) * 2 * np.pi / _RAYS
_STEP = 0.25  # pixels along a ray
_LEAST_CAVITY_MM2 = 20  # In a slit or a dot, rays no longer cross the wall squarely.
_LARGEST_GAP = 1.0  # pixels of a ray, up to the wall's outside, that are neither cavity nor wall
_WHOLE_SHARE = 0.85  # of a segment's rays in one slice; a wall that opens tapers off before it
_SMOOTHED_RAYS = 4  # the SD, over which the staircase of pixels averages out


@dataclass(frozen=True)
class WallSegment:
    """A thickness is None where the segment has no cavity or no wall."""

    number: int
    name: str
    diastole_mm: float | None
    systole_mm: float | None

    @property
    def thickening_mm(self) -> float | None:
        if self.diastole_mm is None or self.systole_mm is None:
            return None
        return self.systole_mm - self.diastole_mm

    @property
    def thickening_percent(self) -> float | None:
        if self.thickening_mm is None or not self.diastole_mm:
            return None
        return 100 * self.thickening_mm / self.diastole_mm


def wall_segments(
    diastole: Segmentation,
    diastole_landmarks: Iterable[Landmark],
    systole: Segmentation,
    systole_landmarks: Iterable[Landmark],
) -> tuple[WallSegment, ...]:
    """Segments 1 to 16. A phase that lacks one of the heart's points has no thicknesses."""
    full, empty = _Stack.of(diastole, diastole_landmarks), _Stack.of(systole, systole_landmarks)
    # A cavity that closes at the apex must not move the segments up the wall.
    cap_mm = full.cap_mm if full else np.inf
    before, after = (stack.thicknesses_mm(cap_mm) if stack else {} for stack in (full, empty))
    return tuple(WallSegment(n, AHA_NAMES[n - 1], before.get(n), after.get(n)) for n in SEGMENTS)


@dataclass(frozen=True, eq=False)
class _Stack:
    cavity: Array
    """[slice, row, column] From the apex to the base, over the slices that have a wall."""
    wall: Array
    pixel_axes: Array
    """(3, 2) A step to the next row and one to the next column, in LPS."""
    slice_mm: float
    heart: Heart

    @classmethod
    def of(cls, frame: Segmentation, landmarks: Iterable[Landmark]) -> "_Stack | None":
        tissues, to_lps = Tissues.of(frame.names), frame.grid.index_to_lps
        try:
            heart = Heart.of(landmarks)
        except LandmarkError:
            return None
        if frame.is_guess or heart.is_guess or not (tissues.myocardium and tissues.left_ventricle):
            return None
        along = heart.to_base @ unit_axes(to_lps)
        axis = int(np.abs(along).argmax())
        labels = np.moveaxis(frame.labels, 2 - axis, 0)[:: 1 if along[axis] > 0 else -1]
        shown = np.flatnonzero((labels == tissues.myocardium).any(axis=(1, 2)))
        if not shown.size:
            return None
        labels = labels[shown[0] : shown[-1] + 1]
        return cls(
            labels == tissues.left_ventricle,
            labels == tissues.myocardium,
            np.delete(to_lps[:3, :3], axis, axis=1)[:, ::-1],
            float(frame.grid.spacing_mm[axis]),
            heart,
        )

    @property
    def cap_mm(self) -> float:
        """The length of the wall below the cavity's tip."""
        return float(self.cavity.any(axis=(1, 2)).argmax() * self.slice_mm)

    def thicknesses_mm(self, longest_cap_mm: float) -> dict[int, float]:
        """By segment, the mean over its slices, if at least half of those can be measured."""
        count = len(self.wall)
        tip = round(min(self.cap_mm, longest_cap_mm) / self.slice_mm)
        basis, pixels_to_mm = np.linalg.qr(self.pixel_axes)
        directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
        by_segment: dict[int, list[float]] = {}
        for n in range(tip, count):
            rays_mm = _rays_mm(self.cavity[n], self.wall[n], directions, pixels_to_mm)
            depths = np.full(_RAYS, (count - n - 0.5) / (count - tip))
            numbers = segment_numbers(self.heart, directions @ basis.T, depths)
            for number in np.unique(numbers).astype(int).tolist():
                own = rays_mm[numbers == number]
                is_whole = np.mean(~np.isnan(own)) >= _WHOLE_SHARE
                by_segment.setdefault(number, []).append(np.nanmean(own) if is_whole else np.nan)
        return {
            number: float(np.nanmean(slices))
            for number, slices in by_segment.items()
            if np.mean(np.isnan(slices)) <= 0.5
        }


def _rays_mm(cavity: Array, wall: Array, directions: Array, pixels_to_mm: Array) -> Array:
    """(rays,) The wall's thickness; NaN where a ray does not run from the cavity through it."""
    area_mm2 = abs(np.linalg.det(pixels_to_mm))
    if cavity.sum() * area_mm2 < _LEAST_CAVITY_MM2 or not wall.any():
        return np.full(_RAYS, np.nan)
    centre, pixel_mm = np.argwhere(cavity).mean(axis=0), np.sqrt(area_mm2)
    reach_mm = np.linalg.norm((np.argwhere(wall) - centre) @ pixels_to_mm.T, axis=1).max()
    step_mm = _STEP * pixel_mm
    radii_mm = np.arange(step_mm / 2, reach_mm + 2 * pixel_mm, step_mm)
    offsets = np.linalg.solve(pixels_to_mm, directions.T)[:, :, None] * radii_mm
    # Summing interpolated shares, rather than counting pixels, finds the borders within a pixel.
    blood, muscle = (
        scipy.ndimage.map_coordinates(mask, centre[:, None, None] + offsets, float, order=1)
        for mask in (cavity, wall)
    )
    inner_mm, chord_mm = blood.sum(axis=1) * step_mm, muscle.sum(axis=1) * step_mm
    outside_mm = np.where(muscle >= 0.5, radii_mm, 0).max(axis=1)
    is_sound = (outside_mm > 0) & (blood[:, 0] >= 0.5)
    is_sound &= np.abs(outside_mm - inner_mm - chord_mm) < _LARGEST_GAP * pixel_mm
    # A wall that reaches the scan's edge may go on beyond it.
    ends = centre[:, None] + offsets[:, :, 0] / radii_mm[0] * outside_mm
    is_sound &= np.all((ends > 0.5) & (ends < np.array(wall.shape)[:, None] - 1.5), axis=0)
    middle_mm = inner_mm + chord_mm / 2
    smooth = scipy.ndimage.gaussian_filter1d
    slope_mm = smooth(middle_mm, _SMOOTHED_RAYS, order=1, mode="wrap") * _RAYS / (2 * np.pi)
    return np.where(is_sound, chord_mm * np.cos(np.arctan2(slope_mm, middle_mm)), np.nan)
