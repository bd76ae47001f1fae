"""A trained model, and detection with it."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk

from landmark_detector.anatomy import Anatomy
from landmark_detector.confidence import Confidence
from landmark_detector.files.scans import read_scan
from landmark_detector.landmark import Landmark
from landmark_detector.progress import thread_count
from landmark_detector.result import Result
from landmark_detector.scan import Scan
from landmark_detector.stages.candidate import Candidate, Job
from landmark_detector.stages.pipeline import Stage, check_stages, run_stages
from stratified_forest.arrays import require

ScanSource: TypeAlias = str | PathLike[str] | sitk.Image | Scan

_NOT_RECOGNISED = "The model did not recognise its anatomy in this scan; trust none of the points."
_MIRRORED = (
    "The anatomy appears mirrored, as when a header has the slices in reverse order. "
    "The points follow the image."
)


@dataclass(frozen=True, eq=False)
class Model:
    """Holds no case names and no subject's scan, so it can be passed on."""

    labels: tuple[str, ...]
    definitions: tuple[str, ...]
    description: str
    anatomy: Anatomy
    stages: tuple[Stage, ...]
    confidence: Confidence
    training: dict[str, Any]
    """A record of the settings, the amount of data and the validation figures."""

    def __post_init__(self) -> None:
        counts = {len(self.labels), len(set(self.labels)), len(self.definitions)}
        counts |= {len(self.anatomy.mean_shape_mm), len(self.confidence.radii_mm)}
        require(len(counts) == 1, "landmark counts differ")
        check_stages(self.stages, self.anatomy)

    def detect(self, scan: ScanSource, *, threads: int | None = None) -> Result:
        """Find the landmarks in a file or a SimpleITK image. Threads do not change the answer."""
        if isinstance(scan, sitk.Image):
            scan = Scan.from_image(scan)
        elif not isinstance(scan, Scan):
            scan = read_scan(scan)
        job = Job(scan, self.anatomy, thread_count(threads))
        return self.result_of(run_stages(self.stages, job), scan)

    def result_of(self, best: Candidate, scan: Scan) -> Result:
        messages: tuple[str, ...] = ()
        if scan.is_blank or not self.confidence.recognises(best):
            messages = (_NOT_RECOGNISED,)
        elif np.linalg.det(best.pose) < 0:
            messages = (_MIRRORED,)
        return Result(
            self._landmarks(best, scan),
            best.pose,
            messages,
            scan,
            best.evidence,
        )

    def _landmarks(self, best: Candidate, scan: Scan) -> tuple[Landmark, ...]:
        radii, doubts = self.confidence.radii_of(best), self.confidence.doubts(best)
        inside = scan.grid.contains(
            best.points_lps_mm, slack_mm=float(scan.grid.spacing_mm.max()) / 2
        )
        shown = inside & (best.support > 0) & (not scan.is_blank)
        return tuple(
            Landmark(label, "doubtful" if doubts[n] else "found", (x, y, z), float(radii[n]))
            if shown[n]
            else Landmark(label, "absent")
            for n, (label, (x, y, z)) in enumerate(
                zip(self.labels, best.points_lps_mm.tolist(), strict=True)
            )
        )
