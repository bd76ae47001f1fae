"""A cine of a heart, with its phases named."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.landmark import Points
from landmark_detector.core.scan import Frames
from landmark_detector.detection.cine import detect_frames
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import Result
from landmark_detector.io.scans import read_frames

CineSource: TypeAlias = str | PathLike[str] | sitk.Image | Frames
END_DIASTOLE, END_SYSTOLE = "end-diastole", "end-systole"
_SUFFIXES = {END_DIASTOLE: "_ED", END_SYSTOLE: "_ES"}
_HEART = {"apex", "mitral_centre"}
_LEAST_BEAT = 0.01  # of the size


@dataclass(frozen=True, eq=False)
class CineResult:
    frames: tuple[Result, ...]
    times_ms: tuple[float, ...] | None
    phases: dict[str, int]
    """For a heart, the numbers of the frames at "end-diastole" and "end-systole"."""

    @property
    def key_frames(self) -> dict[str, Result]:
        """A heart's "_ED" and "_ES", or else the first frame under ""."""
        return {suffix: self.frames[number] for suffix, number in key_frames(self.phases).items()}

    @property
    def messages(self) -> tuple[str, ...]:
        total = len(self.frames)
        counts = Counter(message for frame in self.frames for message in frame.messages)
        return tuple(
            message if count == total else f"In {count} of {total} frames: {message}"
            for message, count in counts.items()
        )


def detect_cine(
    model: Model,
    cine: CineSource,
    *,
    pins: Mapping[int, Points] | None = None,
    threads: int | None = None,
) -> CineResult:
    """`pins` are by frame number. A single volume counts as one frame."""
    if isinstance(cine, sitk.Image):
        cine = Frames.from_image(cine)
    elif not isinstance(cine, Frames):
        cine = read_frames(cine)
    results = detect_frames(model, cine, pins, threads)
    return CineResult(results, cine.times_ms, name_phases(results))


def key_frames(phases: Mapping[str, int]) -> dict[str, int]:
    """The frames that stand for a scan, by what they add to its name."""
    return {_SUFFIXES[phase]: number for phase, number in phases.items()} or {"": 0}


def name_phases(frames: Sequence[Result]) -> dict[str, int]:
    """For a heart, the frames in which its points lie farthest apart and closest together."""
    if not {point.label for point in frames[0].landmarks} >= _HEART:
        return {}
    sizes = {n: frame.size for n, frame in enumerate(frames) if frame.unpinned.verdict.recognised}
    if len(sizes) < max(len(frames) / 2, 2) or np.ptp([*sizes.values()]) < _LEAST_BEAT:
        return {}
    by_size = sorted(sizes, key=sizes.__getitem__)
    return {END_DIASTOLE: by_size[-1], END_SYSTOLE: by_size[0]}
