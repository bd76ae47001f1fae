"""From a data set to examples in memory, and what they say about the anatomy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.errors import LandmarkError, some_of
from landmark_detector.core.geometry import degrees_between, spread_of, unit_axes
from landmark_detector.core.measurements import Measurement, spelt_as
from landmark_detector.core.progress import Progress, map_with_progress
from landmark_detector.detection.anatomy import Anatomy, fixes_pose
from landmark_detector.detection.experience import Experience
from landmark_detector.detection.followers import Followers
from landmark_detector.detection.intensity import (
    HounsfieldWindow,
    IntensityModel,
    PercentileWindow,
    SurfaceDensity,
)
from landmark_detector.detection.pose_models import (
    AlongPrincipalAxes,
    AnyPose,
    InPlane,
    InSlices,
    PoseModel,
    Upright,
)
from landmark_detector.io.dataset import Case, Dataset
from landmark_detector.io.label_checks import check_label_maps
from landmark_detector.training.data_summary import DataSummary
from landmark_detector.training.examples import Example, Survey, load_example, survey_case
from landmark_detector.training.few_specimens import ENOUGH_SUBJECTS, Population, populate
from landmark_detector.training.followers import learn_followers, tracked_labels
from landmark_detector.training.mean_shape import along_own_axes, learn_mean_shape
from landmark_detector.training.settings import Settings
from landmark_detector.training.shape_checks import find_mistakes

MAX_LANDMARKS = 2000
_LEAST_TO_LIE_ALIKE = 3  # subjects; fewer do so by chance
_ALIKE_DEGREES = 20
_STACK_RATIO = 2.5
# Landmarks that lie close together still need their surroundings to be found by.
_LEAST_SCALE_OF_DIAGONAL = 1 / 16
# In a stack the brightest voxels are fat. In a specimen they are the bone that matters.
_PERCENTILES = {
    True: PercentileWindow(0.02, 0.98, refuses_ct=True),
    False: PercentileWindow(0.02, 0.998, refuses_ct=False),
}
_FILM_PERCENTILES = PercentileWindow(0.02, 0.98, refuses_ct=False)


@dataclass(frozen=True, eq=False)
class Prepared:
    labels: tuple[str, ...]
    tracked: tuple[str, ...]
    """The labels of the examples' points. The others are semi-landmarks."""
    followers: Followers | None
    cases: list[Case]
    """One for each real example."""
    population: Population
    data: DataSummary
    experience: Experience
    measurements: tuple[Measurement, ...]


def prepare(dataset: Dataset, settings: Settings, threads: int, progress: Progress) -> Prepared:
    """Everything that can be checked or chosen before the long work. Warnings go to `progress`."""
    for message in dataset.unpaired + dataset.doubts:
        progress.warn(message)
    labels = dataset.labels
    if not 0 < len(labels) <= MAX_LANDMARKS:
        raise LandmarkError(
            f"the data set has {len(labels)} labels; training takes 1 to {MAX_LANDMARKS}"
        )
    measurements = spelt_as(dataset.about.measurements, labels, progress.warn)
    surveys = _survey(dataset.cases, threads, progress)
    check_label_maps(dataset.cases, threads, progress)
    tracked = tracked_labels(dataset)
    cases = _usable_cases(dataset, tracked, progress)
    is_ct = np.mean([survey.is_ct for survey in surveys]) >= 0.5
    voxel_mm = np.median([np.roll(s.grid.spacing_mm, 2 - s.slice_axis) for s in surveys], axis=0)
    is_stack = not is_ct and voxel_mm[2] >= _STACK_RATIO * voxel_mm[:2].max()
    is_stack = settings.frame_kind == "stack" if settings.frame_kind else bool(is_stack)
    pose_model: PoseModel = InSlices() if is_stack else AnyPose()
    intensity = _hounsfield_window(surveys) if is_ct else _PERCENTILES[is_stack]
    if _are_flat(dataset.cases, surveys):
        pose_model, is_stack = InPlane(), True
        intensity = intensity if is_ct else _FILM_PERCENTILES
    if surveys[0].radius_mm:
        pose_model, intensity = AlongPrincipalAxes(), _surface_density(dataset.cases, surveys)

    spreads = [spread_of(np.array(list(case.points_lps_mm.values()))) for case in cases]
    diagonal = np.median([np.linalg.norm(s.grid.spacing_mm * s.grid.size) for s in surveys])
    scale_mm = float(max(np.median(spreads), _LEAST_SCALE_OF_DIAGONAL * diagonal))
    stages = settings.stages_for(pose_model)
    keep_mm = 0.7 * min(stage.finest_spacing_mm(scale_mm) for stage in stages)
    subjects = {name: n for n, name in enumerate(dict.fromkeys(case.subject for case in cases))}

    def load(case: Case) -> Example:
        return load_example(case, tracked, subjects[case.subject], intensity, keep_mm)

    examples = list(map_with_progress("Loading scans", load, cases, threads, progress))
    anatomy = learn_mean_shape(
        Anatomy(pose_model, intensity, np.zeros((len(tracked), 3)), scale_mm), examples
    )
    names = [case.name for case in cases]
    for message in find_mistakes(names, examples, tracked, anatomy, dataset.about.pairs):
        progress.warn(message)
    if not is_stack:
        axes = np.array([unit_axes(anatomy.true_pose(e.points_lps_mm, e.scan)) for e in examples])
        lie_alike = np.percentile(degrees_between(axes, np.eye(3)), 90) < _ALIKE_DEGREES
        lie_alike &= not pose_model.has_own_axes and len(subjects) >= _LEAST_TO_LIE_ALIKE
        anatomy = replace(anatomy, pose_model=Upright()) if lie_alike else along_own_axes(anatomy)
    sides_mm = np.array([survey.voxel_sides_mm for survey in surveys])
    if isinstance(intensity, SurfaceDensity):
        sides_mm = np.full((1, 2), intensity.voxel_mm)
    data = DataSummary(anatomy, pose_model.finest_spacing_mm(voxel_mm), len(subjects))
    sizes = [anatomy.size_of(anatomy.true_pose(e.points_lps_mm, e.scan)) for e in examples]
    pixel_mm, slice_mm, size_range = (
        (float(f"{min(own):.3g}"), float(f"{max(own):.3g}"))
        for own in (sides_mm[:, 0], sides_mm[:, 1], sizes)
    )
    experience = Experience(pixel_mm, slice_mm, size_range)
    population = populate(examples, anatomy, settings.seed, threads, progress)
    followers = learn_followers(labels, tracked, cases, examples, data)
    return Prepared(labels, tracked, followers, cases, population, data, experience, measurements)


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


def _are_flat(cases: Sequence[Case], surveys: list[Survey]) -> bool:
    flat = [case.name for case, own in zip(cases, surveys, strict=True) if own.grid.is_flat]
    if 0 < len(flat) < len(cases):
        raise LandmarkError(f"the data set mixes 3D volumes with 2D images ({some_of(flat)})")
    return bool(flat)


def _usable_cases(dataset: Dataset, labels: Sequence[str], progress: Progress) -> list[Case]:
    # With only one or two landmarks no case fixes the pose, and each is taken as it lies.
    fixed = [fixes_pose(case.points_in_order(labels)) for case in dataset.cases]
    cases = []
    for case, is_fixed in zip(dataset.cases, fixed, strict=True):
        if is_fixed or (case.points_lps_mm and np.mean(fixed) < 0.5):
            cases.append(case)
        else:
            progress.warn(f"case {case.name} is left out: it has too few points to fix its pose")
    subjects = len({case.subject for case in cases})
    if not subjects:
        raise LandmarkError("training needs a case with points")
    # A label that few cases have is likely misspelt, and leaves too little to learn from.
    least = 3 if subjects >= ENOUGH_SUBJECTS else 2 if subjects > 2 else 1
    for label in labels:
        having = [case for case in cases if label in case.points_lps_mm]
        names = [case.name for case in dataset.cases if label in case.points_lps_mm]
        rarity, count = (
            f"the label {label!r} is placed only in {some_of(names)}",
            len({case.subject for case in having}),
        )
        if count < least:
            raise LandmarkError(
                f"{rarity}; each landmark needs at least {least} subjects, so check its spelling"
            )
        if count == 1 < subjects:
            progress.warn(f"{rarity}; check its spelling")
    return cases


def _surface_density(cases: Sequence[Case], surveys: list[Survey]) -> SurfaceDensity:
    voxel_mm, radius_mm = np.median(
        [(survey.grid.spacing_mm[0], survey.radius_mm or 0) for survey in surveys], axis=0
    ).tolist()
    density = SurfaceDensity(0.02, 0.998, False, voxel_mm, radius_mm)
    for case, survey in zip(cases, surveys, strict=True):
        if fault := density.size_fault(survey.radius_mm or 0):
            raise LandmarkError(f"case {case.name}: {fault}")
    return density


def _hounsfield_window(surveys: list[Survey]) -> IntensityModel:
    low, high = np.percentile(np.concatenate([s.near_landmarks for s in surveys]), [1, 99.7])
    return HounsfieldWindow(float(low), float(max(high, low + 1)))
