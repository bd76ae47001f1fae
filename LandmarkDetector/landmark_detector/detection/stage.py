"""Running stages in order."""

from collections.abc import Sequence
from dataclasses import replace

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Job, or_else
from landmark_detector.detection.stages.hough import HoughStage
from landmark_detector.detection.stages.linear_correction import Fusion
from landmark_detector.detection.stages.local_forests import Refinement
from landmark_detector.detection.stages.matched_filters import MatchedFilters
from landmark_detector.detection.stages.pictorial import PictorialStage
from landmark_detector.detection.stages.pose_search import PoseSearch
from landmark_detector.detection.stages.shape_regression import ShapeRegression
from stratified_forest.arrays import require

Stage = (
    PoseSearch
    | HoughStage
    | PictorialStage
    | ShapeRegression
    | Refinement
    | Fusion
    | MatchedFilters
)


def check_stages(stages: Sequence[Stage], anatomy: Anatomy) -> None:
    """Raise ValueError unless these stages can run, in this order, for this anatomy."""
    require(
        any(isinstance(stage, HoughStage | PictorialStage) for stage in stages),
        "no stage gives evidence",
    )
    for before, stage in zip([None, *stages], stages, strict=False):
        stage.check(anatomy)
        if isinstance(stage, HoughStage) and stage.global_scale is not None:
            follows = isinstance(before, HoughStage) and before.layout.lens.same_as(
                stage.layout.lens
            )
            require(follows, "a second forest must follow a first on the same grid")


def run_stages(stages: Sequence[Stage], job: Job) -> Candidate:
    """The best candidate, from the job's start or the mean shape at the scan's centre."""
    candidates = [job.start or Candidate.at(job.anatomy.scan_pose(job.scan), job.anatomy)]
    for stage in stages:
        if job.start and isinstance(stage, PoseSearch):
            continue
        if job.pins_lps_mm is not None and isinstance(stage, ShapeRegression | Refinement):
            candidates = [
                replace(c, points_lps_mm=or_else(job.pins(), c.points_lps_mm)) for c in candidates
            ]
        candidates = stage.run(job, candidates)
    return candidates[0]
