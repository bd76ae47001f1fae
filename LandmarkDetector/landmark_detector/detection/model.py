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
from landmark_detector.detection.candidate import Context
from landmark_detector.detection.corrections import follow_pins, number_pins
from landmark_detector.detection.result import Result, Solution
from landmark_detector.detection.stage import Stage, run_stages
from landmark_detector.detection.uncertainty import Uncertainty, measure_cues
from landmark_detector.io.records import stored
from landmark_detector.io.scans import read_scan
from landmark_detector.io.templates import Segment
from pictorial_structures.graph import spanning_tree
from stratified_forest.arrays import require

ScanSource: TypeAlias = str | PathLike[str] | sitk.Image | Scan

_MIRRORED = (
    "The anatomy appears mirrored, as when a header has the slices in reverse order. "
    "The points follow the image."
)
# Candidates this far apart, in the anatomy's scale, are distinct answers of the pose search.
_RESCUE_SCALES = 0.6
_RESCUE_TOLERANCE = 1.0  # of the score, which varies this much between right answers


@stored("model")
@dataclass(frozen=True, eq=False)
class Model:
    """Holds no case names and no subject's scan, so it can be passed on."""

    labels: tuple[str, ...]
    definitions: tuple[str, ...]
    description: str
    anatomy: Anatomy
    stages: tuple[Stage, ...]
    uncertainty: Uncertainty
    measurements: tuple[Measurement, ...]
    segments: tuple[Segment, ...]
    training: dict[str, Any]
    """A record of the settings, the amount of data and the validation figures."""

    def __post_init__(self) -> None:
        counts = {len(self.labels), len(set(self.labels)), len(self.definitions)}
        counts |= {len(self.anatomy.mean_shape_mm), len(self.uncertainty.radii_mm)}
        require(len(counts) == 1, "landmark counts differ")
        require(
            all(own.labels <= set(self.labels) for own in self.measurements),
            "a measurement names no landmark",
        )
        require(self.map_kinds, "no stage gives evidence")
        for stage in self.stages:
            stage.check(self.anatomy)

    @property
    def map_kinds(self) -> tuple[str, ...]:
        return next((stage.map_kinds for stage in self.stages[::-1] if stage.map_kinds), ())

    @property
    def segment_names(self) -> dict[int, str]:
        return {segment.value: segment.name for segment in self.segments}

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The landmark graph. A forest has none, so it gets the shortest tree of its mean shape."""
        shape = self.anatomy.mean_shape_mm
        squared_lengths = np.sum((shape[:, None] - shape) ** 2, axis=2)
        own = [pair for stage in self.stages for pair in stage.edges]
        return [(self.labels[a], self.labels[b]) for a, b in own or spanning_tree(squared_lengths)]

    def detect(self, scan: ScanSource, *, pins: Points = (), threads: int | None = None) -> Result:
        """Find the landmarks in a file or a SimpleITK image. Threads do not change the answer."""
        if isinstance(scan, sitk.Image):
            scan = Scan.from_image(scan)
        elif not isinstance(scan, Scan):
            scan = read_scan(scan)
        context = Context(scan, self.anatomy, thread_count(threads))
        return self.result_of(self.solve(context), context, pins)

    def correct(self, result: Result, pins: Points, *, threads: int | None = None) -> Result:
        """Solve again with these pins, which replace any that `result` had.

        The answer depends only on the scan and the pins, not on the order in which they came.
        """
        return self.result_of(
            result.unpinned, Context(result.scan, self.anatomy, thread_count(threads)), pins
        )

    def result_of(self, unpinned: Solution, context: Context, pins: Points = ()) -> Result:
        numbered = number_pins(pins, self.labels)
        places = np.full((len(self.labels), 3), np.nan)
        for number, pin in numbered.items():
            places[number] = pin.position_lps_mm or np.nan
        solution = self._rescued(unpinned, replace(context, pins_lps_mm=places))
        best, verdict = solution.candidate, solution.verdict
        points = follow_pins(
            best.points_lps_mm, places, verdict.radii_mm, best.pose, self.uncertainty.correlation
        )
        shown = ~verdict.absent & context.scan.grid.holds(points)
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
            context.scan.notes + self._messages(solution, context.scan),
            context.scan,
            best.evidence,
            unpinned,
            is_foreign=verdict.is_foreign and not fixes_pose(places),
        )

    def solve(self, context: Context) -> Solution:
        obstacle = "the scan is blank" if context.scan.is_blank else ""
        try:
            best = run_stages(() if obstacle else self.stages, context)
        except TooLargeError as error:
            best, obstacle = run_stages((), context), str(error)
        cues = measure_cues(best, context.scan, self.uncertainty.step_mm)
        refused = self.anatomy.intensity.refuses(context.scan)
        return Solution(best, self.uncertainty.assess(best, cues, wrong_modality=refused), obstacle)

    def _rescued(self, unpinned: Solution, context: Context) -> Solution:
        """Search again from the pins, if they or the evidence say that the anatomy was missed."""
        gaps = np.linalg.norm(context.pins() - unpinned.candidate.points_lps_mm, axis=1)
        if unpinned.obstacle or np.isnan(gaps).all():
            return unpinned
        if unpinned.verdict.recognised and np.nanmax(gaps) < _RESCUE_SCALES * self.anatomy.scale_mm:
            return unpinned
        again = self.solve(context)
        new_gaps = np.linalg.norm(context.pins() - again.candidate.points_lps_mm, axis=1)
        is_nearer = np.nanmean(new_gaps) < np.nanmean(gaps)
        is_as_likely = again.verdict.score > unpinned.verdict.score - _RESCUE_TOLERANCE
        return (
            again if is_nearer and (is_as_likely or not unpinned.verdict.recognised) else unpinned
        )

    def _messages(self, solution: Solution, scan: Scan) -> tuple[str, ...]:
        if solution.verdict.recognised:
            return (_MIRRORED,) if np.linalg.det(solution.candidate.pose) < 0 else ()
        cause = (
            solution.obstacle
            or self.anatomy.intensity.other_modality(scan)
            or "the scan looks unlike those it learnt from, in anatomy, contrast or field of view"
        )
        return (f"The model did not recognise its anatomy: {cause}.",)
