"""Training a whole model."""

import json
import math
from dataclasses import asdict, replace
from typing import Any

from landmark_detector.dataset import Dataset
from landmark_detector.evaluation import MISSED_MM, Evaluation, score_result
from landmark_detector.model import Model
from landmark_detector.progress import Progress, map_with_progress, thread_count
from landmark_detector.stages.candidate import Candidate
from landmark_detector.stages.pictorial import PictorialStage
from landmark_detector.stages.pipeline import Stage, run_stages
from landmark_detector.training.calibration import calibrate
from landmark_detector.training.cascade import Cascade
from landmark_detector.training.examples import Example
from landmark_detector.training.fusion import train_fusion
from landmark_detector.training.hough import train_hough_stages
from landmark_detector.training.lenses import design_optics
from landmark_detector.training.pose_search import train_pose_search
from landmark_detector.training.preparation import Prepared, prepare
from landmark_detector.training.refinement import train_refinement
from landmark_detector.training.settings import Settings
from landmark_detector.training.shape_regression import train_shape_regression

_FINER = 0.8


def train(
    dataset: Dataset,
    settings: Settings | None = None,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Model:
    """The same data, settings and seed give the same model, whatever the number of threads."""
    settings, progress, threads = (
        settings or Settings(),
        progress or Progress(),
        thread_count(threads),
    )
    prepared = prepare(dataset, settings, threads, progress)
    examples = prepared.examples
    cascade = Cascade(examples, prepared.anatomy, settings, threads, progress)
    stages, record = _train_stages(cascade, prepared, settings)

    def detect_unseen(example: Example) -> Candidate:
        best = run_stages(stages, cascade.job_for(example))
        return replace(best, evidence=None, view=None)

    unseen = list(map_with_progress("Validating", detect_unseen, examples, threads, progress))
    model = Model(
        labels=prepared.labels,
        definitions=tuple(dataset.about.definitions.get(label, "") for label in prepared.labels),
        description=dataset.about.description,
        anatomy=prepared.anatomy,
        stages=tuple(
            replace(s, without_fold=()) if isinstance(s, PictorialStage) else s for s in stages
        ),
        confidence=calibrate(unseen, examples, prepared.anatomy),
        training={},
    )
    scores = [
        score_result("", model.result_of(best, e.scan), e.points_lps_mm, model, MISSED_MM)
        for best, e in zip(unseen, examples, strict=True)
    ]
    record |= {
        "cases": len(examples),
        "subjects": len({example.subject for example in examples}),
        "settings": asdict(settings),
        "validation": Evaluation(model.labels, tuple(scores), MISSED_MM).summary(),
    }
    return replace(model, training=json.loads(json.dumps(record)))


def _train_stages(
    cascade: Cascade, prepared: Prepared, settings: Settings
) -> tuple[list[Stage], dict[str, Any]]:
    anatomy, finest_mm = prepared.anatomy, prepared.finest_mm
    stages: list[Stage] = []
    record: dict[str, Any] = {"method": prepared.method}
    if settings.search and (prepared.method == "forest" or not prepared.lie_alike):
        optics = design_optics(settings.search, anatomy, finest_mm, turning=True)
        stages.append(train_pose_search(cascade, optics, settings.judge))
    if prepared.method == "forest":
        optics = design_optics(settings.hough, anatomy, finest_mm)
        stages += train_hough_stages(cascade, optics, settings)
    else:
        # It needs SciPy's statistics, which would slow every command's start.
        from landmark_detector.training.pictorial import train_pictorial_stage

        stage, record["patches"] = train_pictorial_stage(cascade, settings.pictorial, bool(stages))
        stages.append(stage)
    for number, forest in enumerate(settings.shape_regressions, 1):
        optics = design_optics(forest, anatomy, finest_mm)
        stages.append(train_shape_regression(cascade, optics, f"Shape regression {number}"))
    unit_mm = math.inf
    for number, forest in enumerate(settings.refinements, 1):
        optics = design_optics(forest, anatomy, finest_mm)
        if optics.lens.unit_mm < _FINER * unit_mm:
            stages.append(train_refinement(cascade, optics, f"Local forests {number}"))
            unit_mm = optics.lens.unit_mm
    if settings.refinements:
        stages.append(train_fusion(cascade))
    return stages, record
