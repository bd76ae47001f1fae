"""A trained model, and detection with it."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.errors import TooLargeError
from landmark_detector.core.landmark import Landmark, Points
from landmark_detector.core.measurements import Measurement, measure
from landmark_detector.core.progress import thread_count
from landmark_detector.core.scan import Scan
from landmark_detector.detection.anatomy import Anatomy, fixes_pose
from landmark_detector.detection.candidate import Job
from landmark_detector.detection.corrections import follow_pins, number_pins
from landmark_detector.detection.evidence import HoughEvidence, PictorialEvidence
from landmark_detector.detection.result import Result, Solution
from landmark_detector.detection.stage import Stage, check_stages, run_stages
from landmark_detector.detection.stages.pictorial import PictorialStage
from landmark_detector.detection.uncertainty import Confidence, measure_clues
from landmark_detector.io.scans import read_scan
from landmark_detector.io.templates import Segment
from pictorial_structures import Structure
from pictorial_structures.graph import spanning_tree
from stratified_forest.arrays import require

ScanSource: TypeAlias = str | PathLike[str] | sitk.Image | Scan

_MIRRORED = (
    "The anatomy appears mirrored, as when a header has the slices in reverse order. "
    "The points follow the image."
)
# A pin this many radii of the anatomy from its point suggests that the whole answer was wrong.
_RESCUE_RADII = 0.6
_RESCUE_TOLERANCE = 1.0  # of merit
_OTHER_MODALITY = 10.0  # of merit: among enough tries, something in a CT looks like MR anatomy
_FOREIGN_MERIT = 3.0  # below the least that is recognised


@dataclass(frozen=True, eq=False)
class Model:
    """Holds no case names and no subject's scan, so it can be passed on."""

    labels: tuple[str, ...]
    definitions: tuple[str, ...]
    description: str
    anatomy: Anatomy
    stages: tuple[Stage, ...]
    confidence: Confidence
    measurements: tuple[Measurement, ...]
    segments: tuple[Segment, ...]
    training: dict[str, Any]
    """A record of the settings, the amount of data and the validation figures."""

    def __post_init__(self) -> None:
        counts = {len(self.labels), len(set(self.labels)), len(self.definitions)}
        counts |= {len(self.anatomy.mean_shape_mm), len(self.confidence.radii_mm)}
        require(len(counts) == 1, "landmark counts differ")
        require(
            all(own.labels <= set(self.labels) for own in self.measurements),
            "a measurement names no landmark",
        )
        check_stages(self.stages, self.anatomy)

    @property
    def map_kinds(self) -> tuple[str, ...]:
        evidence = PictorialEvidence if self._structure else HoughEvidence
        return evidence.landmark_kinds + evidence.shared_kinds

    @property
    def segment_names(self) -> dict[int, str]:
        return {segment.value: segment.name for segment in self.segments}

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The landmark graph. A forest has none, so it gets the shortest tree of its mean shape."""
        shape = self.anatomy.mean_shape_mm
        squared_lengths = np.sum((shape[:, None] - shape) ** 2, axis=2)
        pairs = (
            self._structure.graph.edges.tolist()
            if self._structure
            else spanning_tree(squared_lengths)
        )
        return [(self.labels[a], self.labels[b]) for a, b in pairs]

    @property
    def _structure(self) -> Structure | None:
        return next((s.structure for s in self.stages if isinstance(s, PictorialStage)), None)

    def detect(self, scan: ScanSource, *, pins: Points = (), threads: int | None = None) -> Result:
        """Find the landmarks in a file or a SimpleITK image. Threads do not change the answer."""
        if isinstance(scan, sitk.Image):
            scan = Scan.from_image(scan)
        elif not isinstance(scan, Scan):
            scan = read_scan(scan)
        job = Job(scan, self.anatomy, thread_count(threads))
        return self.result_of(self.solve(job), job, pins)

    def correct(self, result: Result, pins: Points, *, threads: int | None = None) -> Result:
        """Solve again with these pins, which replace any that `result` had.

        The answer depends only on the scan and the pins, not on the order in which they came.
        """
        return self.result_of(
            result.unpinned, Job(result.scan, self.anatomy, thread_count(threads)), pins
        )

    def result_of(self, unpinned: Solution, job: Job, pins: Points = ()) -> Result:
        numbered = number_pins(pins, self.labels)
        places = np.full((len(self.labels), 3), np.nan)
        for number, pin in numbered.items():
            places[number] = pin.position_lps_mm or np.nan
        solution = self._rescued(unpinned, replace(job, pins_lps_mm=places))
        best, verdict = solution.candidate, solution.verdict
        points = follow_pins(
            best.points_lps_mm, places, verdict.radii_mm, best.pose, self.confidence.correlation
        )
        shown = ~verdict.absent & job.scan.grid.holds(points)
        landmarks = []
        for n, (x, y, z) in enumerate(points.tolist()):
            free = Landmark(self.labels[n], "absent")
            if shown[n]:
                free = Landmark(
                    free.label,
                    "doubtful" if verdict.doubtful[n] else "found",
                    (x, y, z),
                    float(verdict.radii_mm[n]),
                )
            landmarks.append(numbered.get(n, free))
        return Result(
            tuple(landmarks),
            measure(self.measurements, landmarks),
            self.anatomy.fit_pose(points, best.pose) if numbered else best.pose,
            job.scan.notes + self._messages(solution, job.scan),
            job.scan,
            best.evidence,
            unpinned,
            is_foreign=verdict.merit < self.confidence.least_merit - _FOREIGN_MERIT
            and not fixes_pose(places),
        )

    def solve(self, job: Job) -> Solution:
        obstacle = "the scan is blank" if job.scan.is_blank else ""
        try:
            best = run_stages(() if obstacle else self.stages, job)
        except TooLargeError as error:
            best, obstacle = run_stages((), job), str(error)
        if self.anatomy.window is None and self.anatomy.frame_kind == "stack" and job.scan.is_ct:
            best = replace(best, score=best.score - _OTHER_MODALITY)
        clues = measure_clues(best, job.scan, self.confidence.step_mm)
        return Solution(best, self.confidence.judge(best, clues), obstacle)

    def _rescued(self, unpinned: Solution, job: Job) -> Solution:
        """Search again from the pins, if they or the evidence say that the anatomy was missed."""
        gaps = np.linalg.norm(job.pins() - unpinned.candidate.points_lps_mm, axis=1)
        if unpinned.obstacle or np.isnan(gaps).all():
            return unpinned
        if unpinned.verdict.recognised and np.nanmax(gaps) < _RESCUE_RADII * self.anatomy.radius_mm:
            return unpinned
        again = self.solve(job)
        new_gaps = np.linalg.norm(job.pins() - again.candidate.points_lps_mm, axis=1)
        is_nearer = np.nanmean(new_gaps) < np.nanmean(gaps)
        is_as_likely = again.verdict.merit > unpinned.verdict.merit - _RESCUE_TOLERANCE
        return (
            again if is_nearer and (is_as_likely or not unpinned.verdict.recognised) else unpinned
        )

    def _messages(self, solution: Solution, scan: Scan) -> tuple[str, ...]:
        if solution.verdict.recognised:
            return (_MIRRORED,) if np.linalg.det(solution.candidate.pose) < 0 else ()
        cause = "the scan looks unlike those it learnt from, in anatomy, contrast or field of view"
        if scan.is_ct != (self.anatomy.window is not None):
            cause = (
                "the scan is CT, but it did not learn from CT"
                if scan.is_ct
                else "it learnt from CT, but the scan has no Hounsfield values"
            )
        return (f"The model did not recognise its anatomy: {solution.obstacle or cause}.",)
