"""One case's detection, from its path to the bytes of its files. It may run on another machine."""

import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from os import PathLike
from pathlib import Path
from urllib.parse import quote

import numpy as np

from landmark_detector.cohort.left_out import series_of
from landmark_detector.cohort.orders import Order
from landmark_detector.cohort.packed_model import PackedModel
from landmark_detector.cohort.records import (
    MAPS,
    PLACED,
    Record,
    frame_file,
    markups_names,
)
from landmark_detector.core.errors import LandmarkError, some_of
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.scan import Frames
from landmark_detector.core.version import VERSION
from landmark_detector.detection.corrections import read_pins
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import Result
from landmark_detector.heart.beat import CineResult, detect_cine
from landmark_detector.io.folders import listing
from landmark_detector.io.image_writing import frames_as_nrrd, nrrd_bytes
from landmark_detector.io.markups import markups_text
from landmark_detector.io.ownership import is_same_file
from landmark_detector.io.scans import suffix_among
from landmark_detector.io.spacing import GivenSpacing
from landmark_detector.io.tables import table_text


@dataclass(frozen=True)
class DetectedCase:
    record: Record
    files: dict[str, bytes]
    frames: list[tuple[Landmark, ...]]


class CaseDetector:
    """The work of `detect`."""

    def __init__(
        self, model: str | PathLike[str], output: Path, *, maps: bool, picture: bool
    ) -> None:
        self.output, self.maps, self.picture = output.absolute(), maps, picture
        self._packed = PackedModel(model)
        self.identity, self.is_flat = self._packed.identity, self._packed.model.is_flat

    def __call__(self, order: Order, threads: int) -> DetectedCase:
        model = self._packed.model
        cine = detect_in_file(
            model, order.source, order.case, order.series, order.pins, threads, order.spacing_mm
        )
        picture = self._picture_name(order) if self.picture else None
        files = dict(_files(order.case, cine, maps=self.maps, picture=picture))
        frames, messages = Frames(tuple(frame.scan for frame in cine.frames)), list(cine.messages)
        if frames.scans[0].is_placed_apart:
            files[name := order.case + PLACED] = frames_as_nrrd(frames)
            messages.append(
                f"In Slicer, open the points with {name}, the scan as it was placed here."
            )
        record = Record(
            order.case,
            order.source,
            order.stamp,
            frames.digest,
            order.series,
            model=self.identity,
            program_version=VERSION,
            has_maps=self.maps,
            has_picture=self.picture,
            frame_count=len(cine.frames),
            phases=cine.phases,
            statuses=dict(Counter(p.status for frame in cine.frames for p in frame.landmarks)),
            messages=messages,
            doubt=round(float(np.mean([_doubt(frame, model) for frame in cine.frames])), 5),
            files=sorted(files),
            detected_lps_mm=[] if order.pins else [_places(frame) for frame in cine.frames],
            spacing_mm=order.spacing_mm,
        )
        return DetectedCase(record, files, [frame.landmarks for frame in cine.frames])

    def _picture_name(self, order: Order) -> str:
        """A film in the results folder may have the usual name itself."""
        usual = f"{order.case}.png"
        is_taken = is_same_file(self.output / usual, Path(order.source))
        return f"{order.case}_points.png" if is_taken else usual


def detect_in_file(
    model: Model,
    source: str | Path,
    case: str,
    series: str | None,
    pins: str | Path | None,
    threads: int | None,
    spacing_mm: GivenSpacing = None,
) -> CineResult:
    frames = model.read(source, series, spacing_mm)
    pinned = _pins(Path(pins), case, frames) if pins else {}
    cine = detect_cine(model, frames, pins=pinned, threads=threads)
    # A reader that chose among series has said so.
    if frames.scans[0].notes and not series and not model.is_flat:
        cine = replace(cine, notes=(*cine.notes, *series_of(Path(source))))
    if not pins or any(pinned.values()):
        return cine
    unused = f"{pins} has no point that a person placed or moved."
    told = (replace(frame, messages=(*frame.messages, unused)) for frame in cine.frames)
    return replace(cine, frames=tuple(told))


def _pins(path: Path, case: str, frames: Frames) -> dict[int, list[Landmark]]:
    if len(frames.scans) == 1:
        return {0: read_pins(path, case, frames.scans[0])}
    if not path.is_dir():
        raise LandmarkError(f"{path}: a cine's pins are a folder of files such as {frame_file(0)}")
    files = {number: path / frame_file(number) for number in range(len(frames.scans))}
    markups = [file for file in listing(path)[0] if suffix_among(file, (".json", ".fcsv"))]
    if strays := [file.name for file in markups if file not in files.values()]:
        raise LandmarkError(
            f"{path}: this cine's pins are named {frame_file(0)} to "
            f"{frame_file(len(files) - 1)}; rename or remove {some_of(strays)}"
        )
    return {number: read_pins(file) for number, file in files.items() if file.exists()}


def _places(result: Result) -> list[list[float] | None]:
    return [list(p.position_lps_mm) if p.position_lps_mm else None for p in result.landmarks]


def _doubt(result: Result, model: Model) -> float:
    statuses, verdict = [point.status for point in result.landmarks], result.unpinned.verdict
    unsure = (statuses.count("doubtful") + statuses.count("absent") / 4) / len(statuses)
    widening = np.mean(verdict.radii_mm / model.uncertainty.radii_mm)
    return float((not verdict.recognised) + unsure + widening / 100)


def _files(
    case: str, cine: CineResult, *, maps: bool, picture: str | None
) -> Iterator[tuple[str, bytes]]:
    count = len(cine.frames)
    for name, frame in zip(markups_names(case, count), cine.frames, strict=True):
        yield name, markups_text(frame.landmarks, frame.curves, frame.semilandmarks).encode()
    if count > 1:
        phase_of = {number: phase for phase, number in cine.phases.items()}
        rows = (
            (str(n), f"{cine.times_ms[n]:g}" if cine.times_ms else "", phase_of.get(n, ""))
            for n in range(count)
        )
        yield f"{case}/frames.csv", table_text(("frame", "time_ms", "phase"), rows).encode()
    if picture:
        # Slicer, which needs no pictures, is not sure to have Pillow.
        from landmark_detector.report.picture import draw_cine

        stream = io.BytesIO()
        draw_cine(case, cine).save(stream, "PNG", compress_level=1)
        yield picture, stream.getvalue()
    for number, frame in enumerate(cine.frames if maps else ()):
        prefix = f"{case}{MAPS}/" + f"frame_{number:03}_" * (count > 1)
        yield from ((prefix + name, data) for name, data in _maps(frame))


def _maps(result: Result) -> Iterator[tuple[str, bytes]]:
    if result.evidence is None:
        return
    maps: list[tuple[str, str | None]] = [(kind, None) for kind in result.evidence.shared_kinds]
    maps += product(result.evidence.landmark_kinds, (point.label for point in result.landmarks))
    for kind, label in maps:
        name = kind if label is None else f"{kind}_{quote(label, safe=' ')}"
        yield f"{name}.nrrd", nrrd_bytes(result.map(kind, label))
