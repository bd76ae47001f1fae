"""Pictorial structures: every part's posterior over the whole scan, and belief propagation."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.core.errors import TooLargeError
from landmark_detector.core.geometry import affine, transform, untransform
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Job, or_else
from landmark_detector.detection.evidence import PictorialEvidence
from landmark_detector.detection.features import Lens, Region
from pictorial_structures import MAP_SHIFT, Structure
from stratified_forest import Channels
from stratified_forest.arrays import Array, require
from stratified_forest.channels import DARKEST, INTENSITY

# The darkest levels count as air, so that noise there costs no time.
_AIR = DARKEST + 10
_BODY_BORDER = 3
_MAX_COSTS = 1_500_000_000
_FULL_SUPPORT = 40.0  # log-odds above the least that a part may have


@dataclass(frozen=True, eq=False)
class PictorialLayout:
    """The grid that is matched; the same in training and detection."""

    spacing_mm: float
    border_mm: float | None
    """The grid covers the candidate's points and this much more; None for the whole scan."""

    def __post_init__(self) -> None:
        require(1e-6 < self.spacing_mm < 1e3, "a stage's spacing is out of range")
        require(self.border_mm is None or 0 <= self.border_mm < 1e4, "the border is out of range")

    def levels(self, job: Job, candidate: Candidate) -> tuple[Array, Array]:
        """Bytes that are 0 in air, cut to the box around the body, and their map to LPS."""
        region = job.whole_scan()
        if self.border_mm is not None:
            region = Region.around(candidate.pose, candidate.points_lps_mm, self.border_mm)
        channels = Channels(np.ones(3), np.zeros((0, 3)), np.array([[INTENSITY, 0, 0, 0]]))
        view = job.view(region, Lens(self.spacing_mm, channels, np.ones(3, int)))
        levels = np.maximum(view.planes[0], _AIR) - _AIR
        box = []
        for axis, length in enumerate(levels.shape):
            filled = np.flatnonzero(levels.any(axis=tuple({0, 1, 2} - {axis})))
            first, last = filled[[0, -1]] if len(filled) else (0, 0)
            box.append(slice(max(first - _BODY_BORDER, 0), min(last + _BODY_BORDER + 1, length)))
        start = np.array([side.start for side in box[::-1]])
        return levels[tuple(box)].copy(), view.grid.index_to_lps @ affine(np.eye(3), start)


@dataclass(frozen=True, eq=False)
class PictorialStage:
    layout: PictorialLayout
    structure: Structure
    without_fold: tuple[Structure, ...] = ()
    """During training: the same structure, learnt without each fold of the subjects."""

    def check(self, anatomy: Anatomy) -> None:
        require(len(self.structure.parts) == len(anatomy.mean_shape_mm), "landmark counts differ")

    def run(self, job: Job, candidates: list[Candidate]) -> list[Candidate]:
        return [self._match(job, candidate) for candidate in candidates]

    def _match(self, job: Job, candidate: Candidate) -> Candidate:
        structure = self.structure if job.fold is None else self.without_fold[job.fold]
        levels, to_lps = self.layout.levels(job, candidate)
        if levels.size * len(structure.parts) > _MAX_COSTS:
            raise TooLargeError("the scan is too large for it; check the spacing, or crop the scan")
        voxels = np.round(untransform(to_lps, job.pins()) - MAP_SHIFT)
        inside = np.all((voxels >= 0) & (voxels < levels.shape[::-1]), axis=1)
        pins = {int(part): voxels[part].astype(int).tolist() for part in np.flatnonzero(inside)}
        match = structure.match(levels, pins, job.threads)
        points = transform(to_lps, match.points)
        pose = job.anatomy.fit_pose(points, candidate.pose)
        support = np.clip((match.log_odds - structure.least_log_odds) / _FULL_SUPPORT, 0, 1)
        return Candidate(
            pose=pose,
            points_lps_mm=or_else(points, job.anatomy.place(pose)),
            support=support,
            score=candidate.score + float(np.log(support.mean() + 1e-6)),
            evidence=PictorialEvidence(structure, levels, to_lps, job.threads, pins),
        )
