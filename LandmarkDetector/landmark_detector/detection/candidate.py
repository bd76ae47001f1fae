"""What passes from stage to stage."""

from dataclasses import dataclass, replace

import numpy as np

from landmark_detector.core.geometry import affine, nearest_orthonormal, transform
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.evidence import Evidence
from landmark_detector.detection.features import FeatureGrid, FeatureVolume, Region
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, require

SUPPORT_FLOOR = 0.02
"""About the share of scattered votes that fall under one kernel. Less support says no more."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One guess at where the anatomy is."""

    pose: Array
    points_lps_mm: Array
    support: Array
    """(landmarks,) The share of the last stage's votes that landed near each point."""
    log_odds: float = 0.0
    """That this is the anatomy, from the pose search and the pictorial structure."""
    history: tuple[Array, ...] = ()
    """The points before each round of local forests or a network, the latest first."""
    evidence: Evidence | None = None
    likeness: float = 0.0
    """The correlation of what lies there with the mean of the training scans."""
    shortfall_mm: Array | None = None
    """(landmarks,) How far beyond a stack's last slice each seems to lie."""
    spread_mm: Array | float = 0.0
    """(landmarks,) How widely a network's heat lies about each point."""
    objection: str = ""
    """Why no point can be trusted, however good the evidence seems."""
    tie_mm: Array | float = 0.0
    """(landmarks,) How far each may lie, whatever its cues say: as far as in a candidate that
    nearly tied with this one, or half a slice."""
    elsewhere: "Candidate | None" = None
    """The start of what may be a second specimen."""

    @classmethod
    def at(cls, pose: Array, anatomy: Anatomy, log_odds: float = 0.0) -> "Candidate":
        points = anatomy.place(pose)
        return cls(pose, points, np.zeros(len(points)), log_odds)

    def moved(self, change: Array) -> "Candidate":
        """Carried by a map that is rigid but for rounding."""
        points, *history = transform(change, np.array([self.points_lps_mm, *self.history]))
        axes = nearest_orthonormal(change[:3, :3]) @ self.pose[:3, :3]
        return replace(
            self,
            pose=affine(axes, transform(change, self.pose[:3, 3])),
            points_lps_mm=points,
            history=tuple(history),
            evidence=self.evidence and self.evidence.moved(change),
            elsewhere=self.elsewhere and self.elsewhere.moved(change),
        )

    def log_support(self, counted: Array | None = None) -> float:
        """The mean over these points, or over all."""
        support = self.support if counted is None else self.support[counted]
        return float(np.log(np.maximum(support if len(support) else 0, SUPPORT_FLOOR)).mean())


@dataclass(frozen=True, eq=False)
class Context:
    """What stages may read of one scan's passage through a model."""

    scan: Scan
    anatomy: Anatomy
    threads: int = 1
    pins_lps_mm: Array | None = None
    """(landmarks, 3) Where a person has put points; NaN for the others."""
    start: Candidate | None = None
    """In place of a pose search."""
    search_round: int = 0
    """0 for the usual poses; later rounds try the others."""

    def pins(self) -> Array:
        return (
            np.full_like(self.anatomy.mean_shape_mm, np.nan)
            if self.pins_lps_mm is None
            else self.pins_lps_mm
        )

    def pinned(self, candidate: Candidate) -> Candidate:
        """With the pins in place of their points."""
        return replace(candidate, points_lps_mm=or_else(self.pins(), candidate.points_lps_mm))

    def first_candidate(self) -> Candidate:
        """The start, or else the mean shape at the scan's centre."""
        anatomy = self.anatomy
        return self.start or Candidate.at(anatomy.pose_model.scan_pose(self.scan), anatomy)

    def features(self, region: Region, feature_grid: FeatureGrid) -> FeatureVolume:
        return FeatureVolume(self.scan, region, feature_grid, self.anatomy, self.threads)

    def whole_scan(self, size: float = 1.0) -> Region:
        scales = affine(np.diag(self.anatomy.scales(size)))
        pose = self.anatomy.pose_model.scan_pose(self.scan) @ scales
        return replace(Region.around(pose, self.scan.grid.corners_lps_mm), is_whole_scan=True)


@stored("beam")
@dataclass(frozen=True)
class Beam:
    """Which candidates go on after a stage."""

    most: int
    score_gap: float
    """Candidates this far behind the best are dropped."""
    support_weight: float
    tie_gap: float
    """A candidate less than this far behind the best nearly ties with it."""

    def __post_init__(self) -> None:
        require(self.most >= 1 and self.score_gap >= 0, "a beam keeps no candidate")

    def narrow(self, candidates: list[Candidate]) -> list[Candidate]:
        scores = {own: own.log_odds + self.support_weight * own.log_support() for own in candidates}
        best, *others = sorted(candidates, key=lambda candidate: -scores[candidate])
        gaps = {own: scores[best] - scores[own] for own in others}
        kept = [own for own in others[: self.most - 1] if gaps[own] <= self.score_gap]
        for tied in (own for own in others if gaps[own] < self.tie_gap):
            apart_mm = np.linalg.norm(tied.points_lps_mm - best.points_lps_mm, axis=1)
            best = replace(best, tie_mm=np.maximum(best.tie_mm, apart_mm))
        return [best, *kept]


def or_else(points: Array, fallback: Array) -> Array:
    """Fill in the points for which nothing voted."""
    return np.where(np.isnan(points), fallback, points)
