"""The 2D images in DICOM files, from their headers."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from landmark_detector.core.errors import LandmarkError
from landmark_detector.io.folders import is_dicom
from stratified_forest.arrays import Array

_TIMES = (
    "NominalCardiacTriggerDelayTime",
    "TriggerTime",
    "NominalPercentageOfCardiacPhase",
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
)
_TIMES_IN_MS = _TIMES[:2]
_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY", "VELOCITY", "PHASE MAP"}
_DIXON = {"W", "F", "IP", "OP", "WATER", "FAT", "IN_PHASE", "OUT_PHASE", "OPP_PHASE"}
_GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "CardiacSynchronizationSequence",
    "FrameContentSequence",
    "MRImageFrameTypeSequence",
    "CTImageFrameTypeSequence",
    "MREchoSequence",
)
_LARGE_VALUE_BYTES = 4096


@dataclass(frozen=True, eq=False)
class Plane:
    """One 2D image: a file, or a frame of an enhanced one."""

    path: Path
    frame: int
    study: tuple[str, str]
    series: str
    series_number: int
    acquisition: str
    instance_number: int
    modality: str
    image_type: frozenset[str]
    contrast: tuple[object, ...]
    """What tells apart the images that one series has of the same place and time."""
    size: tuple[int, int]
    steps_mm: Array
    """(2, 3) In LPS, to the next column and to the next row."""
    origin_lps_mm: Array
    time: float | None
    time_is_in_ms: bool
    rescale: tuple[float, float]

    @property
    def normal(self) -> Array:
        normal = np.cross(*self.steps_mm)
        return normal / np.linalg.norm(normal)

    @property
    def is_magnitude(self) -> bool:
        return not self.image_type & _NOT_MAGNITUDE


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom's warnings quote the values of a header, which may name the patient."""
    with warnings.catch_warnings(action="ignore"):
        yield


def read_planes(path: Path) -> list[Plane] | None:
    """Empty for a file that holds no image with a place in space; None for damaged DICOM."""
    if not is_dicom(path):
        return []
    try:
        header = pydicom.dcmread(path, _LARGE_VALUE_BYTES, stop_before_pixels=True, force=True)
        if "Rows" not in header:
            kind = header.file_meta.get("MediaStorageSOPClassUID")
            return None if kind and "Image Storage" in kind.name else []
        if header.get("SamplesPerPixel", 1) != 1 or header.get("Modality") in ("SEG", "RTDOSE"):
            return []
        shared = _items(header.get("SharedFunctionalGroupsSequence"))
        frames = header.get("PerFrameFunctionalGroupsSequence") or [None]
        if len(frames) != int(header.get("NumberOfFrames") or 1):
            return []
        planes = (
            _plane(path, number, [*_items([frame]), *shared, header])
            for number, frame in enumerate(frames)
        )
        return [plane for plane in planes if plane]
    except (PermissionError, LandmarkError, MemoryError):
        raise
    except Exception:  # A damaged header can make pydicom raise nearly anything.
        return None


def _items(groups: Any) -> list[Any]:
    """The data sets in an item of functional groups that say something of use."""
    item = groups[0] if groups else None
    return [item[name].value[0] for name in _GROUPS if item is not None and item.get(name)]


def _plane(path: Path, frame: int, sources: list[Any]) -> Plane | None:
    """`sources` run from the most particular to the whole file."""

    def value(name: str, default: Any = None) -> Any:
        values = (source[name].value for source in sources if name in source)
        return next((found for found in values if found is not None and found != ""), default)

    place = [value(n) for n in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")]
    if any(part is None for part in place):
        return None
    origin, axes, spacing = (np.array(part, float) for part in place)
    # The spacing of the rows comes first, but the direction along a row does.
    steps = axes.reshape(2, 3) * spacing[::-1].reshape(2, 1)
    if not (np.abs([origin, *steps]).max() < 1e9 and np.cross(*steps).any()):
        raise ValueError("the image has no valid place")
    clock = next((name for name in _TIMES if value(name) is not None), None)
    image_type = value("FrameType") or value("ImageType", ())
    words = [image_type] if isinstance(image_type, str) else image_type
    kinds = frozenset(map(str, [*words, value("ComplexImageComponent", "")]))
    # Its numbers change with the heart rate.
    sequence = re.sub(r"\d", "", str(value("SequenceName", "")))
    return Plane(
        path=path,
        frame=frame,
        study=(str(value("PatientID", "")), str(value("StudyInstanceUID", ""))),
        series=str(value("SeriesInstanceUID", "")),
        series_number=int(value("SeriesNumber", 0)),
        acquisition=str(value("AcquisitionNumber", "")),
        instance_number=int(value("InstanceNumber", 0)),
        modality=next((m for m in ("CT", "MR") if m == value("Modality")), "other"),
        image_type=kinds,
        contrast=(kinds & (_NOT_MAGNITUDE | _DIXON), str(value("EchoNumbers", "")), sequence),
        size=(int(value("Columns")), int(value("Rows"))),
        steps_mm=steps,
        origin_lps_mm=origin,
        time=float(value(clock)) if clock else None,
        time_is_in_ms=clock in _TIMES_IN_MS,
        rescale=(float(value("RescaleSlope", 1)) or 1.0, float(value("RescaleIntercept", 0))),
    )
