"""One side of a registration, from the files that a user names."""

from pathlib import Path

from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import require_anatomy
from landmark_detector.heart.beat import detect_cine
from landmark_detector.io.markups import MARKUPS_SUFFIXES, read_landmarks, read_point_list
from landmark_detector.io.scans import case_name, read_frames, suffix_among
from landmark_detector.io.spacing import GivenSpacing
from landmark_detector.registration.sides import Side, require_inside


def read_side(
    path: Path,
    model: Model | None,
    points: Path | None,
    series: str | None,
    threads: int | None,
    spacing_mm: GivenSpacing = None,
) -> Side:
    """From a markups file, a scan with one, or a scan alone. A cine gives its end-diastole."""
    if suffix_among(path, MARKUPS_SUFFIXES):
        if points:
            raise LandmarkError(f"{path} holds points already; give a scan with {points}")
        note = f"{path} names no frame, so it is taken for LPS; give its scan to check that."
        listed = read_point_list(path)
        return Side(read_landmarks(path), None, (note,) * (not (listed.is_lps or listed.on_image)))
    if points:
        frames = read_frames(path, series=series, spacing_mm=spacing_mm)
        landmarks = read_landmarks(points, case_name(path), frames.scans[0])
        with naming(points):
            require_inside(landmarks, frames.scans[0].grid)
        with naming(path):
            return Side(landmarks, frames.only())
    if model is None:
        raise LandmarkError(f"{path}: give its points, or a --model to find them with")
    frames = model.read(path, series, spacing_mm)
    result = next(iter(detect_cine(model, frames, threads=threads).key_frames.values()))
    with naming(path):
        require_anatomy(result)
    messages = (f"{path}: {message}" for message in result.messages)
    return Side(result.landmarks, result.scan, tuple(messages))
