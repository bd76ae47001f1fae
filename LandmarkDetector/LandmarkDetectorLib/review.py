"""Stepping through a cohort's results. Every change goes to the case's own files at once."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from landmark_detector import LandmarkError
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.records import ModelIdentity, Record
from landmark_detector.cohort.review import frames_of
from landmark_detector.core.version import VERSION
from landmark_detector.detection.model_file import read_model_file
from landmark_detector.io.markups import read_point_list
from LandmarkDetectorLib import cine_correction, curves, scan_nodes, sequences
from LandmarkDetectorLib.correction import Correction, Landmarks


class Review:
    _latest: ClassVar["Review | None"] = None

    def __init__(self, results: Path) -> None:
        self.folder = OutputFolder(results)
        self.records = self.folder.worst_first()
        self.reviewed = [self.folder.is_reviewed(record) for record in self.records]
        self.number = -1
        self.correction: Correction | None = None
        self._saved: list[Landmarks] = []
        self._as_opened: Record | None = None

    def next_unreviewed(self) -> int | None:
        """After the open case, and then from the start."""
        count = len(self.records)
        order = ((self.number + step) % count for step in range(1, count + 1))
        return next((number for number in order if not self.reviewed[number]), None)

    def open(self, number: int) -> Correction:
        """In place of the case before, so that the scene does not grow."""
        # Also another panel's, which could be this case, and would save over its corrections.
        if Review._latest:
            Review._latest.close()
        Review._latest = self
        self.number, record, model = number, self.records[number], str(self.folder.model_name)
        frames, landmarks = frames_of(record), self.folder.landmarks(record)
        if len(frames.scans) != len(landmarks):
            raise LandmarkError(f"{record.source} has changed; detect again")
        volume = scan_nodes.add_frames(frames, record.case)
        node = cine_correction.node_with(volume, model, landmarks, record.phases)
        listed = read_point_list(self.folder.folder / record.markups[0])
        curves.set_semilandmarks(node, listed.curves, listed.semilandmarks)
        self.correction = cine_correction.correction_of(node)
        self._saved, self._as_opened = self.correction.frames, record
        return self.correction

    def save(self) -> None:
        correction = self.correction
        if correction and correction.is_in_scene and (frames := correction.frames) != self._saved:
            self.folder.save_review(self.records[self.number], frames)
            self._saved = frames
            self._save_provenance(correction)
            self.reviewed[self.number] = all(
                p.is_decided for landmarks in frames for p in landmarks
            )

    def _save_provenance(self, correction: Correction) -> None:
        """Detecting again makes the case the present model's, and undoing that takes it back."""
        record, name = self._as_opened, correction.model_name
        assert record is not None
        if correction.is_detected_again:
            model = ModelIdentity.of(name, read_model_file(name), correction.model)
            # The file keeps the order of its points, by which a later renaming is noticed.
            model = replace(model, labels=record.model.labels)
            record = replace(record, model=model, program_version=VERSION, detected_lps_mm=[])
        if record != self.records[self.number]:
            self.folder.save_records([record])
            self.records[self.number] = record

    def close(self) -> None:
        if (correction := self.correction) and correction.is_in_scene:
            correction.take_edits()
            self.save()
            correction.close()
            curves.remove(correction.node)
            sequences.remove_with_frames(correction.node, correction.volume)
        self.correction = None
