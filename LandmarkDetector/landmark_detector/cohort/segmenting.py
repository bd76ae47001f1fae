"""Segmenting many scans into a folder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from landmark_detector.cohort.cases import detect_in_file
from landmark_detector.cohort.orders import Order, Work
from landmark_detector.cohort.runner import CohortSummary, Command, run_cohort
from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.core.progress import Progress
from landmark_detector.core.scan import Frames, Scan
from landmark_detector.detection.model import Model
from landmark_detector.io.dataset import load_dataset
from landmark_detector.io.ownership import Outputs
from landmark_detector.io.spacing import GivenSpacing
from landmark_detector.io.tables import as_number, as_text, from_text, read_table, write_table
from landmark_detector.segmentation.atlases import Atlases
from landmark_detector.segmentation.fusion import Fusion
from landmark_detector.segmentation.label_maps import (
    AHA_SUFFIX,
    SUFFIX,
    Segmentation,
    is_unedited,
    read_segmentation,
)
from landmark_detector.segmentation.segment import ATLAS_COUNT, segment

TABLE = "volumes.csv"
_COLUMNS = ("case", "value", "segment", "volume_ml", "status")
_RELEASED_COLUMNS = _COLUMNS[:-1]
_Segmented: TypeAlias = dict[Path, tuple[Segmentation, Scan]]
"""One case's segmentations with their scans, by the file that each goes to."""


def segment_scans(
    model: Model,
    scans: Iterable[Path],
    atlases: str | PathLike[str],
    output: Path,
    *,
    count: int = ATLAS_COUNT,
    fusion: Fusion = "patch",
    allow_doubtful: bool = False,
    series: str | None = None,
    spacing_mm: GivenSpacing = None,
    pins: Path | None = None,
    threads: int | None = None,
    progress: Progress,
    on_case: Callable[[Path, Segmentation], None],
) -> CohortSummary:
    """What `segment` does. Failures go to `progress.fail` as they happen, and stop nothing."""
    command = _Segment(
        model,
        atlases,
        output,
        count,
        fusion,
        allow_doubtful,
        threads,
        progress,
        on_case,
        spacing_mm,
    )
    return run_cohort(
        command,
        scans,
        output,
        series=series,
        spacing_mm=spacing_mm,
        pins=pins,
        threads=threads,
        progress=progress,
    )


@dataclass
class _Segment(Command[_Segmented]):
    task = "Segmenting"
    # One case's atlases keep every core busy, and each process would need all of them in memory.
    uses_processes = False

    model: Model
    dataset: str | PathLike[str]
    output: Path
    count: int
    fusion: Fusion
    allow_doubtful: bool
    threads: int | None
    progress: Progress
    on_case: Callable[[Path, Segmentation], None]
    spacing_mm: GivenSpacing
    _has_stored: bool = False

    def prepare(self, orders: Sequence[Order]) -> Work[_Segmented]:
        _table_outputs(self.output).check(TABLE)
        dataset = load_dataset(
            self.dataset,
            needs_points=False,
            allow_doubtful=self.allow_doubtful,
            spacing_mm=self.spacing_mm,
        )
        atlases = Atlases(dataset, self.model, threads=self.threads, progress=self.progress)
        # Progress counts the cases, or the atlases of a lone case.
        within_case = self.progress if len(orders) == 1 else None
        inputs = [case.label_map_path for case in dataset.cases if case.label_map_path]
        return _CaseSegmenter(atlases, self.output, inputs, self.count, self.fusion, within_case)

    def store(self, order: Order, product: _Segmented) -> None:
        with naming(order.source), ExitStack() as stages:
            for path, (found, scan) in product.items():
                stage = stages.enter_context(_segmentation_outputs(self.output, scan).staged())
                found.write(stage / path.name, scan)
        self._has_stored = True
        for path, (found, _) in product.items():
            self.on_case(path, found)

    def finish(self, summary: CohortSummary) -> None:
        if self._has_stored:
            # The folder is read while no other run writes, so the last table has all runs' rows.
            with _table_outputs(self.output).staged() as stage:
                write_table(stage / TABLE, _COLUMNS, _rows(self.output, self.progress))


@dataclass(frozen=True)
class _CaseSegmenter:
    atlases: Atlases
    output: Path
    inputs: Sequence[Path]
    count: int
    fusion: Fusion
    progress: Progress | None

    def __call__(self, order: Order, threads: int) -> _Segmented:
        model, segmented = self.atlases.model, {}
        cine = detect_in_file(
            model, order.source, order.case, order.series, order.pins, threads, order.spacing_mm
        )
        with naming(order.source):
            for suffix, result in cine.key_frames.items():
                path = self.output / f"{order.case}{suffix}{SUFFIX}"
                _segmentation_outputs(self.output, result.scan, self.inputs).check(path.name)
                found = segment(
                    result,
                    self.atlases,
                    count=self.count,
                    fusion=self.fusion,
                    threads=threads,
                    progress=self.progress,
                )
                segmented[path] = (
                    replace(found, messages=(*cine.notes, *found.messages)),
                    result.scan,
                )
        return segmented


def _segmentation_outputs(folder: Path, scan: Scan, inputs: Sequence[Path] = ()) -> Outputs:
    about = ("segment", Frames((scan,)).digest)
    return Outputs(folder, about, inputs, lambda path: is_unedited(path, scan))


def _table_outputs(folder: Path) -> Outputs:
    return Outputs(folder, ("segment",), recognises=_agrees_with_segmentations)


def _agrees_with_segmentations(table: Path) -> bool:
    """Whether each row is what its file gives, or gave before someone corrected that file."""
    width = len(_RELEASED_COLUMNS)
    given = {row[:width] for row in _rows(table.parent, Progress())}
    for row in filter(None, read_table(table, _COLUMNS, _RELEASED_COLUMNS)):
        file = table.parent / f"{from_text(row[0])}{SUFFIX}"
        is_newer = file.exists() and file.stat().st_mtime > table.stat().st_mtime
        if len(row) > len(_COLUMNS) or not (tuple(row[:width]) in given or is_newer):
            return False
    return True


def _rows(output: Path, progress: Progress) -> Iterator[tuple[str, ...]]:
    """From the files, which people may have corrected."""
    for path in sorted({*output.glob(f"*{SUFFIX}")} - {*output.glob(f"*{AHA_SUFFIX}")}):
        try:
            there, case = read_segmentation(path), as_text(path.name.removesuffix(SUFFIX))
        except LandmarkError as error:
            progress.warn(f"left out of {TABLE}: {error}")
            continue
        for value, volume_ml in there.volumes_ml.items():
            yield (
                case,
                str(value),
                as_text(there.names[value]),
                as_number(volume_ml),
                there.status or "",
            )
