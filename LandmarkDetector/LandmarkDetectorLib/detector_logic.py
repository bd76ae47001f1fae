"""What Landmark Detector does, for its panel and for scripts. It needs no window."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from landmark_detector import Landmark
from landmark_detector.background import jobs
from landmark_detector.io.spacing import GivenSpacing
from LandmarkDetectorLib import markups, pixel_size, scan_nodes
from LandmarkDetectorLib.cine_correction import correction_of, detect_in
from LandmarkDetectorLib.correction import point_lists_of
from LandmarkDetectorLib.job import Job
from LandmarkDetectorLib.results_logic import PathName, ResultsLogic


class LandmarkDetectorLogic(ResultsLogic):
    """`points` is a markups node that `detect` gave. A model is a built-in name or a file."""

    def load(
        self, path: PathName, series: str | None = None, spacing_mm: GivenSpacing = None
    ) -> Any:
        """A volume node, or a model node for a mesh. Pictures and their stacks need a spacing."""
        return scan_nodes.load_volume(Path(path), series=series, spacing_mm=spacing_mm)

    def set_pixel_size(self, volume: Any, spacing_mm: GivenSpacing) -> None:
        """For a picture that Slicer itself has loaded, with a size that it made up."""
        pixel_size.set_pixel_size(volume, spacing_mm)

    def detect(self, volume: Any, model: PathName) -> Any:
        """The volume's points for this model. Detecting again keeps their corrections."""
        if points := point_lists_of(volume).get(str(model)):
            correction_of(points).detect_again()
            return points
        return detect_in(volume, str(model)).node

    def landmarks(self, points: Any) -> list[Landmark]:
        """With their statuses and radii, in LPS world coordinates."""
        correction = correction_of(points)
        correction.take_edits()
        return markups.in_world(correction.volume, correction.landmarks)

    def messages(self, points: Any) -> tuple[str, ...]:
        return correction_of(points).messages

    def correct(self, points: Any, places_world_ras: Mapping[str, Sequence[float]]) -> None:
        """Pin landmarks at these places, by label. The others follow."""
        correction_of(points).move(places_world_ras)

    def accept(self, points: Any, *labels: str) -> None:
        correction_of(points).accept(*labels)

    def mark_absent(self, points: Any, *labels: str) -> None:
        correction_of(points).mark_absent(*labels)

    def unpin(self, points: Any, *labels: str) -> None:
        correction_of(points).unpin(*labels)

    def place(self, points: Any, label: str) -> None:
        """The next click in a view puts this landmark there."""
        correction_of(points).place(label)

    def undo(self, points: Any) -> None:
        correction_of(points).undo()

    def redo(self, points: Any) -> None:
        correction_of(points).redo()

    def export(self, points: Any, path: PathName) -> None:
        """As .mrk.json, .fcsv or .csv, in LPS world coordinates."""
        correction_of(points).export(Path(path))

    def start_cohort(
        self, scans: PathName, model: PathName, output: PathName, spacing_mm: GivenSpacing = None
    ) -> Job:
        """Detect in a folder of scans, into a results folder."""
        return Job(jobs.detect_all, model=model, scans=scans, output=output, spacing_mm=spacing_mm)
