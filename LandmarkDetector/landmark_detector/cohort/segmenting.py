"""Segmenting many scans into a folder."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from pathlib import Path

from landmark_detector.cohort.cases import detect_in_file, require_one_scan_for
from landmark_detector.cohort.sources import find_sources, name_cases
from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.core.progress import Progress
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import Result
from landmark_detector.io.atomic import check_writable
from landmark_detector.io.dataset import load_dataset
from landmark_detector.io.tables import as_number, as_text, require_columns, save_table
from landmark_detector.segmentation.atlases import Atlases
from landmark_detector.segmentation.fusion import Fusion
from landmark_detector.segmentation.label_maps import (
    AHA_SUFFIX,
    SUFFIX,
    Segmentation,
    read_segmentation,
    require_replaceable,
)
from landmark_detector.segmentation.segment import ATLAS_COUNT, segment

TABLE = "volumes.csv"
_COLUMNS = ("case", "value", "segment", "volume_ml")


def segment_scans(
    model: Model,
    scans: Iterable[Path],
    atlases: str | PathLike[str],
    output: Path,
    *,
    count: int = ATLAS_COUNT,
    fusion: Fusion = "patch",
    series: str | None = None,
    pins: Path | None = None,
    threads: int | None = None,
    progress: Progress,
    on_case: Callable[[Path, Segmentation], None],
) -> int:
    """Counts the failures. They go to `progress.fail`, and stop nothing."""
    cases = name_cases(find_sources(scans, output))
    require_one_scan_for(pins, cases)
    require_columns(output / TABLE, _COLUMNS)
    check_writable(output)
    dataset = load_dataset(atlases, needs_points=False)
    library = Atlases(dataset, model, threads=threads, progress=progress)

    def segment_frame(result: Result, path: Path) -> None:
        require_replaceable(path, result.scan)
        found = segment(
            result, library, count=count, fusion=fusion, threads=threads, progress=progress
        )
        found.save(path, result.scan)
        on_case(path, found)

    failures = 0
    for case, source in cases.items():
        try:
            cine = detect_in_file(model, source, case, series, pins, threads)
            with naming(source):
                for suffix, result in cine.key_frames.items():
                    segment_frame(result, output / f"{case}{suffix}{SUFFIX}")
        except LandmarkError as error:
            failures += 1
            progress.fail(str(error))
    if failures < len(cases):
        save_table(output / TABLE, _COLUMNS, _rows(output, progress))
    return failures


def _rows(output: Path, progress: Progress) -> Iterator[tuple[str, ...]]:
    """From the files, which people may have corrected."""
    for path in sorted({*output.glob(f"*{SUFFIX}")} - {*output.glob(f"*{AHA_SUFFIX}")}):
        try:
            there, case = read_segmentation(path), as_text(path.name.removesuffix(SUFFIX))
        except LandmarkError as error:
            progress.warn(f"left out of {TABLE}: {error}")
            continue
        for value, volume_ml in there.volumes_ml.items():
            yield case, str(value), as_text(there.names[value]), as_number(volume_ml)
