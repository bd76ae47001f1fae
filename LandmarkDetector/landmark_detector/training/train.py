"""Training a whole model."""

import json
import math
from dataclasses import asdict, replace
from typing import Any

from landmark_detector.core.progress import Progress, map_with_progress, thread_count
from landmark_detector.detection.candidate import Job
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import Solution
from landmark_detector.detection.stage import Stage, run_stages
from landmark_detector.detection.stages.hough import HoughStage
from landmark_detector.detection.stages.pictorial import PictorialStage
from landmark_detector.io.dataset import Dataset
from landmark_detector.training.calibration import Trial, calibrate, calibrate_measurements
from landmark_detector.training.cascade import Cascade, Episode
from landmark_detector.training.evaluation import CaseScore, Evaluation, missed_mm_for, score_result
from landmark_detector.training.examples import Example
from landmark_detector.training.feature_spaces import design_optics
from landmark_detector.training.preparation import Prepared, prepare
from landmark_detector.training.proximity import leaf_signature
from landmark_detector.training.settings import Settings
from landmark_detector.training.stages.hough import train_hough_stages
from landmark_detector.training.stages.linear_correction import FusionInTraining, train_fusion
from landmark_detector.training.stages.local_forests import train_refinement
from landmark_detector.training.stages.matched_filters import train_matched_filters
from landmark_detector.training.stages.pose_search import train_pose_search
from landmark_detector.training.stages.shape_regression import train_shape_regression
from stratified_forest.arrays import Array

_CALIBRATION_EPISODES = 1200
_DENSE_COPIES = 2  # of each case, where every episode must be matched densely
_LARGE_SCAN_VOXELS = 15_000_000
_USUAL_ROUNDS, _FINER = 2, 0.8
_FILTER_STEP = 0.7  # of the last local forests' voxels
_BLANK_DETAIL = 30  # steps per radius of the anatomy, when looking for blanks


def train(
    dataset: Dataset,
    settings: Settings | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """The same data, settings and seed give the same model, whatever the number of threads."""
    return train_and_validate(dataset, settings, threads=threads, progress=progress)[0]


def check_dataset(
    dataset: Dataset, *, threads: int | None = None, progress: Progress | None = None
) -> None:
    """Only the checks that training starts with: warnings go to `progress`, faults are raised."""
    prepare(dataset, Settings(), thread_count(threads), progress or Progress())


def train_and_validate(
    dataset: Dataset,
    settings: Settings | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> tuple[Model, Evaluation]:
    """The model, and each case's errors by the trees that never saw its subject."""
    settings, progress, threads = (
        settings or Settings(),
        progress or Progress(),
        thread_count(threads),
    )
    prepared = prepare(dataset, settings, threads, progress)
    for choice in _choices(prepared):
        progress.note(choice)
    anatomy, examples = prepared.anatomy, prepared.examples
    cascade = Cascade(examples, anatomy, settings, threads, progress)
    stages, record = _train_stages(cascade, prepared, settings)
    step_mm = anatomy.radius_mm / _BLANK_DETAIL

    def of_episode(episode: Episode) -> Trial:
        return Trial.of(episode.candidate, episode.example, episode.job, step_mm)

    def of_original(example: Example) -> Trial:
        job = cascade.job_for(example)
        return Trial.of(run_stages(stages, job), example, job, step_mm)

    cascade.keep_copies(max(_CALIBRATION_EPISODES // len(examples), 2))
    augmented = list(cascade.visit("Calibrating", of_episode))
    originals = list(
        map_with_progress("Cross-validating", of_original, examples, threads, progress)
    )
    subjects = len({example.subject for example in examples})
    model = Model(
        labels=prepared.labels,
        definitions=tuple(dataset.about.definitions.get(label, "") for label in prepared.labels),
        description=dataset.about.description,
        anatomy=anatomy,
        stages=tuple(map(_for_detection, stages)),
        confidence=calibrate(augmented, originals, anatomy, step_mm, subjects),
        measurements=(),
        segments=dataset.about.segments,
        training={},
    )
    validation = _validation(model, prepared, originals, threads, progress)
    record |= {
        "cases": len(examples),
        "subjects": subjects,
        "settings": asdict(settings),
        "validation": validation.summary(),
    }
    measurements = calibrate_measurements(prepared.measurements, validation)
    training = json.loads(json.dumps(record))
    return replace(model, measurements=measurements, training=training), validation


def _for_detection(stage: Stage) -> Stage:
    """Without the versions that each left a fold out."""
    if isinstance(stage, PictorialStage):
        return replace(stage, without_fold=())
    return stage.whole if isinstance(stage, FusionInTraining) else stage


def _choices(prepared: Prepared) -> list[str]:
    anatomy, window = prepared.anatomy, prepared.anatomy.window
    method = "stratified Hough forests" if prepared.method == "forest" else "a pictorial structure"
    frames = {
        "stack": "stacks of thick slices; the anatomy may lie at any angle within them",
        "patient": "3D volumes, all lying alike"
        if anatomy.lies_alike
        else "3D volumes in varied poses",
    }
    intensities = "scaled in each scan, near the anatomy"
    if window:
        intensities = f"Hounsfield units from {window[0]:.0f} to {window[1]:.0f}"
    return [
        f"Data: {len(prepared.cases)} cases, {len(prepared.labels)} landmarks; "
        f"the anatomy's radius is {anatomy.radius_mm:.3g} mm.",
        f"Frame: {frames[anatomy.frame_kind]}.",
        f"Intensities: {intensities}.",
        f"Method: {method}.",
    ]


def _train_stages(
    cascade: Cascade, prepared: Prepared, settings: Settings
) -> tuple[list[Stage], dict[str, Any]]:
    anatomy, finest_mm = prepared.anatomy, prepared.finest_mm
    stages: list[Stage] = []
    record: dict[str, Any] = {"method": prepared.method}
    if settings.search and (prepared.method == "forest" or not anatomy.lies_alike):
        optics = design_optics(settings.search, anatomy, finest_mm, turning=True)
        stages.append(train_pose_search(cascade, optics, settings.judge))
    if prepared.method == "forest":
        optics = design_optics(settings.hough, anatomy, finest_mm)
        stages += train_hough_stages(cascade, optics, settings)
    else:
        # It needs SciPy's statistics, which would slow every command's start.
        from landmark_detector.training.stages.pictorial import imitate, train_pictorial_stage

        stage, record["patches"] = train_pictorial_stage(cascade, settings.pictorial, bool(stages))
        stages.append(stage)
        if settings.refinements:
            imitate(cascade, stage)
        else:
            cascade.then_run(stage)
            # Turned and stretched, a very large scan could exceed what the stage will match.
            is_large = any(e.scan.voxels.size > _LARGE_SCAN_VOXELS for e in prepared.examples)
            cascade.keep_copies(1 if is_large else _DENSE_COPIES)
    # A pictorial structure has placed the points together already.
    shapes = settings.shape_regressions[: None if prepared.method == "forest" else 1]
    for number, forest in enumerate(shapes, 1):
        optics = design_optics(forest, anatomy, finest_mm)
        stages.append(train_shape_regression(cascade, optics, f"Shape regression {number}"))
    return stages + _train_local_stages(cascade, finest_mm, settings), record


def _train_local_stages(cascade: Cascade, finest_mm: Array, settings: Settings) -> list[Stage]:
    stages: list[Stage] = []
    unit_mm, shows_fine_detail = math.inf, False
    for number, forest in enumerate(settings.refinements, 1):
        optics = design_optics(forest, cascade.anatomy, finest_mm)
        if number <= _USUAL_ROUNDS or optics.lens.unit_mm < _FINER * unit_mm:
            stages.append(train_refinement(cascade, optics, f"Local forests {number}"))
            stages.append(train_fusion(cascade))
            unit_mm, shows_fine_detail = optics.lens.unit_mm, number > _USUAL_ROUNDS
    if shows_fine_detail:
        stages.append(train_matched_filters(cascade, _FILTER_STEP * unit_mm))
        stages.append(train_fusion(cascade))
    return stages


def _validation(
    model: Model, prepared: Prepared, trials: list[Trial], threads: int, progress: Progress
) -> Evaluation:
    forests = [n for n, stage in enumerate(model.stages) if isinstance(stage, HoughStage)]

    def score(number: int) -> CaseScore:
        trial, job = trials[number], Job(prepared.examples[number].scan, model.anatomy)
        solution = Solution(trial.candidate, model.confidence.judge(trial.candidate, trial.clues))
        unseen = score_result(prepared.cases[number], model.result_of(solution, job), model)
        if not forests:
            return unseen
        # Cases of different folds share no trees, so proximity needs the whole forest.
        evidence = run_stages(model.stages[: forests[-1] + 1], job).evidence
        return replace(unseen, leaves=leaf_signature(evidence))

    scores = map_with_progress("Scoring", score, range(len(trials)), threads, progress)
    return Evaluation(model.labels, tuple(scores), missed_mm_for(model))
