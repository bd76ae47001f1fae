"""What passes from stage to stage."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.core.geometry import affine
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.evidence import Evidence
from landmark_detector.detection.features import Lens, Region, View
from stratified_forest.arrays import Array

SUPPORT_FLOOR = 0.02
# Against the search's log-odds: agreement of the local votes is the better judge of a candidate.
_SUPPORT_WEIGHT = 8.0


@dataclass(frozen=True, eq=False)
class Candidate:
    """One guess at where the anatomy is."""

    pose: Array
    points_lps_mm: Array
    support: Array
    """(landmarks,) The share of the last stage's votes that landed near each point."""
    score: float = 0.0
    """Log evidence from the search and the pictorial structure."""
    history: tuple[Array, ...] = ()
    """The points before each round of local forests, the latest first."""
    evidence: Evidence | None = None
    view: View | None = None
    """The view that gave the evidence, for a second forest to use again."""

    @classmethod
    def at(cls, pose: Array, anatomy: Anatomy, score: float = 0.0) -> "Candidate":
        points = anatomy.place(pose)
        return cls(pose, points, np.zeros(len(points)), score)

    def merit(self, counted: Array | None = None) -> float:
        """What candidates are ranked and recognised by, with the support of these points only."""
        logs = np.log(
            np.maximum(self.support if counted is None else self.support[counted], SUPPORT_FLOOR)
        )
        return self.score + _SUPPORT_WEIGHT * float(
            logs.mean() if len(logs) else np.log(SUPPORT_FLOOR)
        )


@dataclass(frozen=True, eq=False)
class Job:
    """One scan's passage through a model."""

    scan: Scan
    anatomy: Anatomy
    threads: int = 1
    fold: int | None = None
    """In training, the subject's fold: only trees that never saw it are asked."""
    pins_lps_mm: Array | None = None
    """(landmarks, 3) Where a person has put points; NaN for the others."""
    start: Candidate | None = None
    """In place of a pose search."""

    def pins(self) -> Array:
        return (
            np.full_like(self.anatomy.mean_shape_mm, np.nan)
            if self.pins_lps_mm is None
            else self.pins_lps_mm
        )

    def view(self, region: Region, lens: Lens) -> View:
        return View(self.scan, region, lens, self.anatomy, self.threads)

    def whole_scan(self, size: float = 1.0) -> Region:
        pose = self.anatomy.scan_pose(self.scan) @ affine(np.diag(self.anatomy.scales(size)))
        return Region.around(pose, self.scan.grid.corners_lps_mm)


@dataclass(frozen=True)
class Beam:
    """Which candidates go on after a stage."""

    most: int = 1
    score_gap: float = 0.0
    """Candidates this far behind the best are dropped."""

    def narrow(self, candidates: list[Candidate]) -> list[Candidate]:
        ranked = sorted(candidates, key=lambda candidate: -candidate.merit())[: max(self.most, 1)]
        return [c for c in ranked if ranked[0].merit() - c.merit() <= max(self.score_gap, 0)]


def or_else(points: Array, fallback: Array) -> Array:
    """Fill in the points for which nothing voted."""
    return np.where(np.isnan(points), fallback, points)
