"""From a data set to examples in memory, and what they say about the anatomy."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.anatomy import Anatomy, FrameKind, fixes_pose
from landmark_detector.dataset import Case, Dataset
from landmark_detector.errors import LandmarkError
from landmark_detector.geometry import degrees_between, unit_axes
from landmark_detector.progress import Progress, map_with_progress
from landmark_detector.training.examples import Example, Survey, load_example, survey_case
from landmark_detector.training.mean_shape import learn_mean_shape
from landmark_detector.training.settings import Method, Settings
from stratified_forest.arrays import Array

_LEAST_SUBJECTS = 3
_AIR_HOUNSFIELD = -900
_ALIKE_DEGREES = 20
_STACK_RATIO = 2.5


@dataclass(frozen=True, eq=False)
class Prepared:
    labels: tuple[str, ...]
    examples: list[Example]
    anatomy: Anatomy
    finest_mm: Array
    """(3,) The least spacing that is worth using along each of the anatomy's axes."""
    lie_alike: bool
    """Whether the anatomy is turned about the same way in all scans."""
    method: Method


def prepare(dataset: Dataset, settings: Settings, threads: int, progress: Progress) -> Prepared:
    labels = dataset.labels
    cases = _usable_cases(dataset, progress)
    surveys = list(map_with_progress("Checking scans", survey_case, cases, threads, progress))
    window = _hounsfield_window(surveys)
    spacings = np.median([np.roll(s.grid.spacing_mm, 2 - s.slice_axis) for s in surveys], axis=0)
    is_stack = window is None and spacings[2] >= _STACK_RATIO * spacings[:2].max()
    frame_kind: FrameKind = settings.frame_kind or ("stack" if is_stack else "patient")
    finest_mm = np.full(3, spacings.min())
    if frame_kind == "stack":
        finest_mm[2] = max(spacings[2] / 2, spacings.min())

    fullest = np.array(list(max((case.points_lps_mm for case in cases), key=len).values()))
    anatomy = Anatomy(frame_kind, fullest - fullest.mean(axis=0), window)
    detail = max(stage.detail for stage in (settings.hough, *settings.refinements))
    if settings.method != "forest":
        detail = max(detail, settings.pictorial.detail)
    keep_mm = min(0.7 * anatomy.radius_mm / detail, settings.pictorial.spacing_mm or np.inf)
    subjects = {name: n for n, name in enumerate(dict.fromkeys(case.subject for case in cases))}

    def load(case: Case) -> Example:
        return load_example(case, labels, subjects[case.subject], keep_mm)

    examples = list(map_with_progress("Loading scans", load, cases, threads, progress))
    anatomy = learn_mean_shape(anatomy, examples)
    axes = np.array([unit_axes(anatomy.true_pose(e.points_lps_mm, e.scan)) for e in examples])
    turns = degrees_between(axes, np.eye(3))
    lie_alike = frame_kind == "patient" and bool(np.percentile(turns, 90) < _ALIKE_DEGREES)
    method = settings.method
    if method == "auto":
        method = "pictorial" if window is not None and lie_alike else "forest"
    return Prepared(labels, examples, anatomy, finest_mm, lie_alike, method)


def _usable_cases(dataset: Dataset, progress: Progress) -> list[Case]:
    labels, cases = dataset.labels, []
    for case in dataset.cases:
        if labels and fixes_pose(case.points_in_order(labels)):
            cases.append(case)
        else:
            progress.note(f"{case.name} is left out: it lacks three landmarks that fix its pose.")
    if len({case.subject for case in cases}) < _LEAST_SUBJECTS:
        raise LandmarkError(
            f"training needs at least {_LEAST_SUBJECTS} subjects, "
            "each with three landmarks that are not on one line"
        )
    for label in labels:
        having = [case for case in cases if label in case.points_lps_mm]
        if len({case.subject for case in having}) < _LEAST_SUBJECTS:
            names = ", ".join(case.name for case in dataset.cases if label in case.points_lps_mm)
            raise LandmarkError(
                f"the label {label!r} is placed only in {names}; "
                f"each landmark needs at least {_LEAST_SUBJECTS} subjects"
            )
    return cases


def _hounsfield_window(surveys: list[Survey]) -> tuple[float, float] | None:
    """CT, known by its air, keeps one window for all scans."""
    if np.median([survey.darkest for survey in surveys]) > _AIR_HOUNSFIELD:
        return None
    low, high = np.percentile(np.concatenate([s.near_landmarks for s in surveys]), [1, 99.7])
    return float(low), float(max(high, low + 1))
