"""One case's work, from its path to the bytes of its files. It may run on another machine."""

import io
import tempfile
from collections import Counter
from collections.abc import Iterator, Sized
from dataclasses import dataclass, field, replace
from itertools import product
from os import PathLike
from pathlib import Path
from urllib.parse import quote

import numpy as np

from landmark_detector.core.errors import LandmarkError, some_of
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.scan import Frames
from landmark_detector.detection.corrections import read_pins
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import Result
from landmark_detector.heart.beat import CineResult, detect_cine
from landmark_detector.io.folders import listing
from landmark_detector.io.markups import markups_text
from landmark_detector.io.scans import read_frames, suffix_among, write_image
from landmark_detector.io.tables import table_text


@dataclass(frozen=True)
class Order:
    case: str
    source: str
    stamp: list[int]
    series: str | None = None
    pins: str | None = None
    maps: bool = False
    picture: bool = True


@dataclass(frozen=True)
class Record:
    """What is kept of a finished case."""

    case: str
    source: str
    stamp: list[int]
    digest: int
    series: str | None
    has_maps: bool
    has_picture: bool
    frame_count: int
    phases: dict[str, int]
    statuses: dict[str, int]
    messages: list[str]
    doubt: float
    """Orders the cases, the highest first."""
    files: list[str]

    @property
    def markups(self) -> list[str]:
        return markups_names(self.case, self.frame_count)

    def summary(self) -> str:
        tally = ", ".join(f"{count} {status}" for status, count in self.statuses.items())
        if self.frame_count > 1:
            tally += f" in {self.frame_count} frames"
        phases = "".join(f"; {phase} is frame {n}" for phase, n in self.phases.items())
        return f"{tally}{phases}."


@dataclass(frozen=True)
class Outcome:
    order: Order
    record: Record | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    frames: list[tuple[Landmark, ...]] = field(default_factory=list)
    error: str = ""


def markups_names(case: str, frame_count: int) -> list[str]:
    """Within the output folder."""
    if frame_count == 1:
        return [f"{case}.mrk.json"]
    return [f"{case}/{_frame_file(number)}" for number in range(frame_count)]


def _frame_file(number: int) -> str:
    return f"frame_{number:03}.mrk.json"


def process(model: Model, order: Order, threads: int) -> Outcome:
    try:
        cine = detect_in_file(model, order.source, order.case, order.series, order.pins, threads)
        files = dict(_files(order, cine))
    except LandmarkError as error:
        return Outcome(order, error=str(error))
    except (MemoryError, OSError) as error:
        return Outcome(order, error=f"{order.source}: {str(error) or 'out of memory'}")
    record = Record(
        order.case,
        order.source,
        order.stamp,
        Frames(tuple(frame.scan for frame in cine.frames)).digest,
        order.series,
        has_maps=order.maps,
        has_picture=order.picture,
        frame_count=len(cine.frames),
        phases=cine.phases,
        statuses=dict(Counter(p.status for frame in cine.frames for p in frame.landmarks)),
        messages=list(cine.messages),
        doubt=round(float(np.mean([_doubt(frame, model) for frame in cine.frames])), 5),
        files=sorted(files),
    )
    return Outcome(order, record, files, [frame.landmarks for frame in cine.frames])


def require_one_scan_for(pins: str | PathLike[str] | None, cases: Sized) -> None:
    if pins and len(cases) > 1:
        raise LandmarkError("--pins holds one scan's points, so give one scan")


def detect_in_file(
    model: Model,
    source: str | Path,
    case: str,
    series: str | None,
    pins: str | Path | None,
    threads: int | None,
) -> CineResult:
    frames = read_frames(source, series=series)
    pinned = _pins(Path(pins), case, frames) if pins else {}
    cine = detect_cine(model, frames, pins=pinned, threads=threads)
    if not pins or any(pinned.values()):
        return cine
    unused = f"{pins} has no point that a person placed or moved."
    told = (replace(frame, messages=(*frame.messages, unused)) for frame in cine.frames)
    return replace(cine, frames=tuple(told))


def _pins(path: Path, case: str, frames: Frames) -> dict[int, list[Landmark]]:
    if len(frames.scans) == 1:
        return {0: read_pins(path, case, frames.scans[0].grid)}
    if not path.is_dir():
        raise LandmarkError(f"{path}: a cine's pins are a folder of files such as {_frame_file(0)}")
    files = {number: path / _frame_file(number) for number in range(len(frames.scans))}
    markups = [file for file in listing(path)[0] if suffix_among(file, (".json", ".fcsv"))]
    if strays := [file.name for file in markups if file not in files.values()]:
        raise LandmarkError(
            f"{path}: this cine's pins are named {_frame_file(0)} to "
            f"{_frame_file(len(files) - 1)}; rename or remove {some_of(strays)}"
        )
    return {number: read_pins(file) for number, file in files.items() if file.exists()}


def _doubt(result: Result, model: Model) -> float:
    statuses, verdict = [point.status for point in result.landmarks], result.unpinned.verdict
    unsure = (statuses.count("doubtful") + statuses.count("absent") / 4) / len(statuses)
    widening = np.mean(verdict.radii_mm / model.uncertainty.radii_mm)
    return float((not verdict.recognised) + unsure + widening / 100)


def _files(order: Order, cine: CineResult) -> Iterator[tuple[str, bytes]]:
    case, count = order.case, len(cine.frames)
    for name, frame in zip(markups_names(case, count), cine.frames, strict=True):
        yield name, markups_text(frame.landmarks).encode()
    if count > 1:
        phase_of = {number: phase for phase, number in cine.phases.items()}
        rows = (
            (str(n), f"{cine.times_ms[n]:g}" if cine.times_ms else "", phase_of.get(n, ""))
            for n in range(count)
        )
        yield f"{case}/frames.csv", table_text(("frame", "time_ms", "phase"), rows).encode()
    if order.picture:
        # Slicer, which needs no pictures, is not sure to have Pillow.
        from landmark_detector.report.picture import draw_cine

        stream = io.BytesIO()
        draw_cine(case, cine).save(stream, "PNG", compress_level=1)
        yield f"{case}.png", stream.getvalue()
    for number, frame in enumerate(cine.frames if order.maps else ()):
        prefix = f"{case}_maps/" + f"frame_{number:03}_" * (count > 1)
        yield from ((prefix + name, data) for name, data in _maps(frame))


def _maps(result: Result) -> Iterator[tuple[str, bytes]]:
    if result.evidence is None:
        return
    maps: list[tuple[str, str | None]] = [(kind, None) for kind in result.evidence.shared_kinds]
    maps += product(result.evidence.landmark_kinds, (point.label for point in result.landmarks))
    with tempfile.TemporaryDirectory() as folder:
        for kind, label in maps:
            write_image(result.map(kind, label), Path(folder, "map.nrrd"))
            name = kind if label is None else f"{kind}_{quote(label, safe=' ')}"
            yield f"{name}.nrrd", Path(folder, "map.nrrd").read_bytes()
