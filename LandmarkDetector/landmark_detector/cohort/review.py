"""What follows a person's review of a cohort."""

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from landmark_detector.cohort.adding import add_own_case
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.records import Record
from landmark_detector.cohort.rounds import History, ReviewError, checksum_of
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.progress import Progress
from landmark_detector.core.scan import Frames
from landmark_detector.heart.beat import key_frames
from landmark_detector.io.dataset import load_dataset
from landmark_detector.io.markups import read_point_list
from landmark_detector.io.scans import case_key, read_frames


def frames_of(record: Record) -> Frames:
    """The scan that the points were found in."""
    frames = read_frames(record.source, series=record.series, spacing_mm=record.spacing_mm)
    if frames.digest != record.digest:
        raise LandmarkError(
            f"{record.source} has changed since its points were found; detect again"
        )
    return frames


def add_reviewed(
    output: str | PathLike[str],
    dataset: str | PathLike[str],
    progress: Progress | None = None,
    *,
    corrected_too: bool = False,
    allow_doubtful: bool = False,
) -> int:
    """Copy the reviewed cases into a data set, and count those that were new or changed.

    A case is reviewed once a person has decided on every point; with `corrected_too`, once they
    have changed any. One that was added in this way follows its later corrections. A cine gives
    its named phases. Each model's error on these cases goes into the data set's rounds.
    """
    progress, folder, dataset = progress or Progress(), OutputFolder(Path(output)), Path(dataset)
    records, added = list(folder.records()), 0
    if not records:
        raise LandmarkError(f"{output}: the folder holds no results of detect")
    earlier, there = History.read(dataset).added, _checksums_in(dataset)
    progress.start("Adding cases", len(records))
    for record in records:
        try:
            may_be_partial = corrected_too or not earlier.keys().isdisjoint(_keys_of(record))
            if folder.is_reviewed(record) or (may_be_partial and folder.is_touched(record)):
                added += _add(folder, record, dataset, there, allow_doubtful=allow_doubtful)
        except LandmarkError as error:
            progress.warn(str(error))
        progress.advance()
    return added


def _keys_of(record: Record) -> list[str]:
    return [case_key(record.case + suffix) for suffix in key_frames(record.phases)]


def _add(
    folder: OutputFolder,
    record: Record,
    dataset: Path,
    there: dict[str, int],
    *,
    allow_doubtful: bool,
) -> bool:
    frames, has_changed = None, False
    for suffix, number in key_frames(record.phases).items():
        name, listed = record.case + suffix, read_point_list(folder.folder / record.markups[number])
        key, landmarks = case_key(name), folder.landmarks(record)[number]
        ours, last = [record.digest, checksum_of(landmarks)], History.read(dataset).added.get(key)
        # A case that was added as it is now, and is no longer there, has been taken out.
        if last == ours or there.get(key) == ours[1]:
            continue
        if key in there and last != [record.digest, there[key]]:
            raise LandmarkError(
                f"case {name}: the data set has other points for it, which did not come from this "
                "review; they stay as they are"
            )
        frames = frames or frames_of(record)
        with History.changing(dataset) as history:
            add_own_case(
                dataset,
                name,
                frames.scans[number],
                landmarks,
                curves=listed.curves,
                semilandmarks=listed.semilandmarks,
                overwrite=key in there,
                allow_doubtful=allow_doubtful,
            )
            history.added[key], has_changed = ours, True
            if record.detected_lps_mm:
                reviews = history.round_of(record.model).reviews
                # A case that is here already may have been among what this model learnt from.
                if name in reviews or not (last or key in there):
                    reviews[name] = _error(record, number, landmarks)
    return has_changed


def _error(record: Record, frame: int, landmarks: Sequence[Landmark]) -> ReviewError:
    """Over the points that a person did not leave in doubt."""
    left = {point.label: point.position_lps_mm for point in landmarks}
    unsure = {point.label for point in landmarks if point.status == "doubtful"}
    detected = zip(record.model.labels, record.detected_lps_mm[frame], strict=True)
    pairs = [(found, left.get(label)) for label, found in detected if label not in unsure]
    gaps = [math.dist(found, kept) for found, kept in pairs if found and kept]
    return ReviewError(sum(gaps), len(gaps), sum(bool(a) != bool(b) for a, b in pairs))


def _checksums_in(dataset: Path) -> dict[str, int]:
    """Of each case's points."""
    try:
        cases = load_dataset(dataset, allow_doubtful=True).cases
    except LandmarkError:
        return {}  # It is new, or at fault. Either way `add_case` will replace nothing.
    return {case_key(case.name): checksum_of(case.landmarks) for case in cases}
