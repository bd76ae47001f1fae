"""From a data set to examples in memory, and what they say about the anatomy."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.errors import LandmarkError, some_of
from landmark_detector.core.geometry import degrees_between, spread_of, unit_axes
from landmark_detector.core.measurements import Measurement, spelt_as
from landmark_detector.core.progress import Progress, map_with_progress
from landmark_detector.detection.anatomy import Anatomy, FrameKind, fixes_pose
from landmark_detector.io.dataset import Case, Dataset
from landmark_detector.training.examples import Example, Survey, load_example, survey_case
from landmark_detector.training.mean_shape import along_own_axes, learn_mean_shape
from landmark_detector.training.settings import Method, Settings
from landmark_detector.training.shape_checks import find_mistakes
from stratified_forest.arrays import Array

MAX_LANDMARKS = 500
_LEAST_SUBJECTS = 3
_LEAST_PARTS = 4
_ALIKE_DEGREES = 20
_STACK_RATIO = 2.5
_OVERSAMPLING = 0.72  # probes and voters lie on whole voxels
# Landmarks that lie close together still need their surroundings to be found by.
_LEAST_RADIUS_OF_DIAGONAL = 1 / 16


@dataclass(frozen=True, eq=False)
class Prepared:
    labels: tuple[str, ...]
    cases: list[Case]
    examples: list[Example]
    anatomy: Anatomy
    finest_mm: Array
    """(3,) The least spacing that is worth using along each of the anatomy's axes."""
    method: Method
    measurements: tuple[Measurement, ...]


def prepare(dataset: Dataset, settings: Settings, threads: int, progress: Progress) -> Prepared:
    """Everything that can be checked or chosen before the long work. Warnings go to `progress`."""
    for message in dataset.unpaired:
        progress.warn(message)
    labels = dataset.labels
    measurements = spelt_as(dataset.about.measurements, labels, progress.warn)
    surveys = _survey(dataset.cases, threads, progress)
    cases = _usable_cases(dataset, progress)
    window = _hounsfield_window(surveys)
    spacings = np.median([np.roll(s.grid.spacing_mm, 2 - s.slice_axis) for s in surveys], axis=0)
    is_stack = window is None and spacings[2] >= _STACK_RATIO * spacings[:2].max()
    frame_kind: FrameKind = settings.frame_kind or ("stack" if is_stack else "patient")
    finest_mm = np.full(3, _OVERSAMPLING * spacings.min())
    if frame_kind == "stack":
        finest_mm = np.maximum((0, 0, spacings[2] / 2), spacings.min())

    shapes = [np.array(list(case.points_lps_mm.values())) for case in cases]
    radii = [spread_of(shape) for shape in shapes]
    diagonal = np.median([np.linalg.norm(s.grid.spacing_mm * s.grid.size) for s in surveys])
    radius_mm = float(max(np.median(radii), _LEAST_RADIUS_OF_DIAGONAL * diagonal))
    detail = max(
        settings.pictorial.detail, *(s.detail for s in (settings.hough, *settings.refinements))
    )
    keep_mm = min(0.7 * radius_mm / detail, settings.pictorial.spacing_mm or np.inf)
    subjects = {name: n for n, name in enumerate(dict.fromkeys(case.subject for case in cases))}

    def load(case: Case) -> Example:
        return load_example(case, labels, subjects[case.subject], keep_mm)

    examples = list(map_with_progress("Loading scans", load, cases, threads, progress))
    anatomy = learn_mean_shape(
        Anatomy(frame_kind, np.zeros((len(labels), 3)), radius_mm, window), examples
    )
    names = [case.name for case in cases]
    for message in find_mistakes(names, examples, labels, anatomy, dataset.about.pairs):
        progress.warn(message)
    axes = np.array([unit_axes(anatomy.true_pose(e.points_lps_mm, e.scan)) for e in examples])
    turns = degrees_between(axes, np.eye(3))
    lie_alike = frame_kind == "patient" and bool(np.percentile(turns, 90) < _ALIKE_DEGREES)
    method = settings.method
    if method == "auto":
        # It takes a few parts for a graph to rule out look-alikes.
        suits_graph = window is not None and lie_alike and len(labels) >= _LEAST_PARTS
        method = "pictorial" if suits_graph else "forest"
    anatomy = replace(anatomy, lies_alike=lie_alike)
    if frame_kind == "patient" and not lie_alike:
        anatomy = along_own_axes(anatomy)
    return Prepared(labels, cases, examples, anatomy, finest_mm, method, measurements)


def _survey(cases: tuple[Case, ...], threads: int, progress: Progress) -> list[Survey]:
    """Look at every case before stopping, so that one run names all the faults."""

    def attempt(case: Case) -> Survey | str:
        try:
            return survey_case(case)
        except LandmarkError as error:
            return str(error)

    outcomes = list(map_with_progress("Checking scans", attempt, cases, threads, progress))
    faults = [outcome for outcome in outcomes if isinstance(outcome, str)]
    for fault in faults[1:]:
        progress.warn(fault)
    if faults:
        raise LandmarkError(
            faults[0] + (f" ({len(faults)} cases have faults)" if faults[1:] else "")
        )
    return [outcome for outcome in outcomes if isinstance(outcome, Survey)]


def _usable_cases(dataset: Dataset, progress: Progress) -> list[Case]:
    labels = dataset.labels
    if not 0 < len(labels) <= MAX_LANDMARKS:
        raise LandmarkError(
            f"the data set has {len(labels)} labels; training takes 1 to {MAX_LANDMARKS}"
        )
    # With only one or two landmarks no case fixes the pose, and each is taken as it lies.
    fixed = [fixes_pose(case.points_in_order(labels)) for case in dataset.cases]
    cases = []
    for case, is_fixed in zip(dataset.cases, fixed, strict=True):
        if is_fixed or (case.points_lps_mm and np.mean(fixed) < 0.5):
            cases.append(case)
        else:
            progress.warn(f"case {case.name} is left out: it has too few points to fix its pose")
    if len({case.subject for case in cases}) < _LEAST_SUBJECTS:
        raise LandmarkError(f"training needs at least {_LEAST_SUBJECTS} subjects with points")
    for label in labels:
        if len({case.subject for case in cases if label in case.points_lps_mm}) < _LEAST_SUBJECTS:
            names = [case.name for case in dataset.cases if label in case.points_lps_mm]
            raise LandmarkError(
                f"the label {label!r} is placed only in {some_of(names)}; each landmark needs at "
                f"least {_LEAST_SUBJECTS} subjects, so check its spelling"
            )
    return cases


def _hounsfield_window(surveys: list[Survey]) -> tuple[float, float] | None:
    """CT keeps one window for all scans."""
    if np.mean([survey.is_ct for survey in surveys]) < 0.5:
        return None
    low, high = np.percentile(np.concatenate([s.near_landmarks for s in surveys]), [1, 99.7])
    return float(low), float(max(high, low + 1))
