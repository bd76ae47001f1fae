"""A scan's frames on their way to a worker, and their segmentations on the way back.

The host waits while they are written and read, so they are plain arrays, and not compressed.
"""

import json
import pickle
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from landmark_detector.core.geometry import Grid
from landmark_detector.core.landmark import Landmark
from landmark_detector.core.progress import thread_count
from landmark_detector.core.scan import Frames, Scan
from landmark_detector.detection.candidate import Context
from landmark_detector.detection.model import Model
from landmark_detector.detection.result import Result
from landmark_detector.segmentation.label_maps import Segmentation

_INDEX, _SOLUTIONS = "frames.json", "solutions.pickle"


def hand_over(
    folder: Path,
    scans: Iterable[Scan],
    times_ms: Sequence[float] | None,
    pins: Sequence[Sequence[Landmark]],
) -> None:
    """`pins` are by frame, if there are any."""
    frames = []
    for number, scan in enumerate(scans):
        np.save(folder / f"{number}.npy", scan.voxels)
        stored = [list(map(int, scan.stored_grid.size)), scan.stored_grid.index_to_lps.tolist()]
        frames.append([scan.grid.index_to_lps.tolist(), *stored, scan.notes])
    index = {"frames": frames, "times_ms": times_ms, "pins": list(map(_as_json, pins))}
    (folder / _INDEX).write_text(json.dumps(index), "utf-8")


def take_over(folder: Path) -> tuple[Frames, dict[int, tuple[Landmark, ...]]]:
    index, scans = json.loads((folder / _INDEX).read_bytes()), []
    for number, (to_lps, size, stored_to_lps, notes) in enumerate(index["frames"]):
        stored = Grid(tuple(size), np.array(stored_to_lps))
        scans.append(Scan(np.load(folder / f"{number}.npy"), np.array(to_lps), stored))
        scans[-1].notes = tuple(notes)
    times_ms = tuple(index["times_ms"]) if index["times_ms"] else None
    return Frames(tuple(scans), times_ms), dict(enumerate(map(_from_json, index["pins"])))


def hand_back(path: Path, found: Segmentation, landmarks: Iterable[Landmark]) -> dict[str, Any]:
    """What `take_back` needs."""
    np.save(path, found.labels)
    return {
        "file": str(path),
        "index_to_lps": found.grid.index_to_lps.tolist(),
        "segments": [(value, name, found.tags(value)) for value, name in found.names.items()],
        "landmarks": _as_json(landmarks),
    }


def take_back(answer: dict[str, Any]) -> tuple[Segmentation, tuple[Landmark, ...]]:
    labels = np.load(answer["file"])
    grid = Grid(labels.shape[::-1], np.array(answer["index_to_lps"]))
    names = {value: name for value, name, _ in answer["segments"]}
    tags = {value: text for value, _, text in answer["segments"]}
    return Segmentation.from_tags(labels, grid, names, tags), _from_json(answer["landmarks"])


def hand_back_results(folder: Path, results: Iterable[Result]) -> None:
    """Without them, the first correction would stall the host while it detects all frames again.

    The folder is the host's own, and private, so a pickle is safe.
    """
    with suppress(TypeError):  # A pictorial structure's evidence holds native objects.
        (folder / _SOLUTIONS).write_bytes(pickle.dumps([own.unpinned for own in results]))


def take_back_results(folder: Path, model: Model) -> list[Result]:
    """By frame; empty if they could not be handed back."""
    if not (folder / _SOLUTIONS).exists():
        return []
    (frames, pins), solutions = take_over(folder), pickle.loads((folder / _SOLUTIONS).read_bytes())
    return [
        model.result_of(own, Context(scan, model.anatomy, thread_count(None)), pins.get(n, ()))
        for n, (own, scan) in enumerate(zip(solutions, frames.scans, strict=True))
    ]


def _as_json(landmarks: Iterable[Landmark]) -> list[dict[str, Any]]:
    """With all their digits, which a markups file would not keep."""
    return [asdict(point) for point in landmarks]


def _from_json(points: Iterable[dict[str, Any]]) -> tuple[Landmark, ...]:
    listed = (Landmark(**own) for own in points)
    return tuple(
        replace(own, position_lps_mm=(at[0], at[1], at[2])) if (at := own.position_lps_mm) else own
        for own in listed
    )
