"""The two sides of a registration, as users give them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from landmark_detector.cine import detect_cine
from landmark_detector.errors import LandmarkError, naming
from landmark_detector.files.markups import MARKUPS_SUFFIXES, read_landmarks
from landmark_detector.files.scans import case_name, read_frames, suffix_among
from landmark_detector.geometry import Grid, unit_axes
from landmark_detector.landmark import Landmark, doubts_of, positions_of
from landmark_detector.model import Model
from landmark_detector.registration.points import Kind, Registration, register_points
from landmark_detector.result import require_anatomy
from landmark_detector.scan import Scan


@dataclass(frozen=True, eq=False)
class Side:
    landmarks: tuple[Landmark, ...]
    scan: Scan | None = None
    messages: tuple[str, ...] = ()

    @classmethod
    def read(
        cls,
        path: Path,
        model: Model | None,
        points: Path | None,
        series: str | None,
        threads: int | None,
    ) -> "Side":
        """From a markups file, a scan with one, or a scan alone. A cine gives its end-diastole."""
        if suffix_among(path, MARKUPS_SUFFIXES):
            if points:
                raise LandmarkError(f"{path} holds points already; give a scan with {points}")
            return cls(read_landmarks(path))
        frames = read_frames(path, series=series)
        if points:
            landmarks = read_landmarks(points, case_name(path), frames.scans[0].grid)
            with naming(points):
                require_inside(landmarks, frames.scans[0].grid)
            with naming(path):
                return cls(landmarks, frames.only())
        if model is None:
            raise LandmarkError(f"{path}: give its points, or a --model to find them with")
        result = next(iter(detect_cine(model, frames, threads=threads).key_frames.values()))
        with naming(path):
            require_anatomy(result)
        messages = (
            f"{path}: {message}" for message in (*result.messages, *doubts_of(result.landmarks))
        )
        return cls(result.landmarks, result.scan, tuple(messages))

    @property
    def image(self) -> Scan:
        if self.scan is None:
            raise LandmarkError("refining and resampling need both scans, not only their points")
        return self.scan


def require_inside(landmarks: Sequence[Landmark], grid: Grid) -> None:
    """A few may lie outside; if most do, they are not this scan's."""
    positions = positions_of([point for point in landmarks if point.position_lps_mm])
    if 2 * np.sum(grid.holds(positions)) < len(positions):
        raise LandmarkError("most points lie outside the scan; they may belong to another")


def register_sides(fixed: Side, moving: Side, kind: Kind) -> Registration:
    axes = unit_axes(fixed.scan.grid.index_to_lps) if fixed.scan else None
    found = register_points(fixed.landmarks, moving.landmarks, kind, axes=axes)
    return replace(found, messages=fixed.messages + moving.messages + found.messages)
