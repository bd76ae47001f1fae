"""What follows a person's review of a cohort."""

from os import PathLike
from pathlib import Path

from landmark_detector.cohort.adding import add_own_case
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.records import Record
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.progress import Progress
from landmark_detector.core.scan import Frames
from landmark_detector.heart.beat import key_frames
from landmark_detector.io.markups import read_point_list
from landmark_detector.io.scans import read_frames


def frames_of(record: Record) -> Frames:
    """The scan that the points were found in."""
    frames = read_frames(record.source, series=record.series)
    if frames.digest != record.digest:
        raise LandmarkError(
            f"{record.source} has changed since its points were found; detect again"
        )
    return frames


def add_reviewed(
    output: str | PathLike[str], dataset: str | PathLike[str], progress: Progress | None = None
) -> int:
    """Copy the reviewed cases into a data set, and count them. A cine gives its named phases.

    A case that is there already stays as it is.
    """
    progress, folder, added = progress or Progress(), OutputFolder(Path(output)), 0
    reviewed = [record for record in folder.records() if folder.is_reviewed(record)]
    progress.start("Adding cases", len(reviewed))
    for record in reviewed:
        try:
            scans, landmarks = frames_of(record).scans, folder.landmarks(record)
            for suffix, number in key_frames(record.phases).items():
                listed = read_point_list(folder.folder / record.markups[number])
                add_own_case(
                    Path(dataset),
                    record.case + suffix,
                    scans[number],
                    landmarks[number],
                    curves=listed.curves,
                    semilandmarks=listed.semilandmarks,
                )
            added += 1
        except LandmarkError as error:
            progress.warn(str(error))
        progress.advance()
    return added
