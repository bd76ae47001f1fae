"""DICOM images that are 2D by nature. Each file is a scan of its own, whatever its series."""

from pathlib import Path
from typing import Any

import numpy as np

from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.scan import Frames, Scan, check_shape
from landmark_detector.io.dicom.pixels import stored_values
from landmark_detector.io.dicom.planes import header_of, quietly, rescale_of
from landmark_detector.io.placement import compare_with_slicer, dicom_place_in_slicer
from landmark_detector.io.spacing import Spacing, pixels_to_lps

_PROJECTIONS = ("CR", "DX", "MG", "IO", "PX", "RG")
_SECTIONS = ("CT", "MR", "PT", "NM", "SEG", "RTDOSE")
_MAGNIFIED = "so lengths include the magnification"
# In the order of trust, each with where it holds.
_SPACING_TAGS = {
    "PixelSpacing": "which may or may not be corrected for magnification",
    "ImagerPixelSpacing": f"which holds at the detector, {_MAGNIFIED}",
    "NominalScannedPixelSpacing": f"which holds on the scanned film, {_MAGNIFIED}",
}
_INVERTED = "The image is stored with white as the least value, and was inverted."


def is_radiograph(path: Path) -> bool | None:
    """Of a DICOM file; None if its header is damaged."""
    try:
        with quietly():
            header = header_of(path)
            if "Rows" not in header:
                kind = header.file_meta.get("MediaStorageSOPClassUID")
                return None if kind and "Image Storage" in kind.name else False
            modality = header.get("Modality")
            is_placed = modality in _SECTIONS or bool(header.get("ImagePositionPatient"))
            is_still = int(header.get("NumberOfFrames") or 1) == 1
            return is_still and (modality in _PROJECTIONS or not is_placed)
    except MemoryError:
        raise
    except Exception:  # A damaged header can make pydicom raise nearly anything.
        return None


def read_radiograph(path: Path, spacing_mm: Spacing | None) -> Frames:
    """`spacing_mm` applies only if the file states none."""
    with quietly():
        try:
            header = header_of(path)
            size, shades = (int(header.Columns), int(header.Rows)), header.PhotometricInterpretation
            # A sound MONOCHROME1 image also has the shape INVERSE, and the two say the same.
            is_inverted = shades == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE"
            slope, intercept = map(np.float32, rescale_of([header], is_inverted=is_inverted))
        except Exception:  # Its message could quote the header.
            raise LandmarkError("the DICOM header is damaged") from None
        check_shape(size)
        if shades == "PALETTE COLOR":
            raise LandmarkError("DICOM with a palette of colours is not read; export it as grey")
        stated = {tag: own for tag in _SPACING_TAGS if (own := _pixel_size(header, tag))}
        to_lps = pixels_to_lps(next(iter(stated.values()), spacing_mm))
        frames = Frames((Scan.from_array(stored_values(path) * slope + intercept, to_lps),))
    if is_inverted:
        frames.add_note(_INVERTED)
    if stated:
        frames.add_note(_source_of_size(stated, is_overruling=spacing_mm is not None))
        if (in_slicer := dicom_place_in_slicer(path)) is not None:
            compare_with_slicer(frames, in_slicer, "it goes by other tags")
    return frames


def _pixel_size(header: Any, tag: str) -> Spacing | None:
    """Between columns and between rows; DICOM has them the other way round."""
    try:
        between_rows, between_columns = np.broadcast_to(np.array(header.get(tag), float), 2)
    except Exception:  # As above.
        return None
    size = float(between_columns), float(between_rows)
    return size if all(0 < mm < 1e3 for mm in size) else None


def _source_of_size(stated: dict[str, Spacing], *, is_overruling: bool) -> str:
    tag, size = next(iter(stated.items()))
    meaning = _SPACING_TAGS[tag]
    if at_detector := tag == "PixelSpacing" and stated.get("ImagerPixelSpacing"):
        meaning = (
            f"which equals ImagerPixelSpacing, {_MAGNIFIED}"
            if at_detector == size
            else f"which is corrected for magnification; ImagerPixelSpacing is {_mm(at_detector)}"
        )
    unused = " The spacing that was given does not apply." * is_overruling
    return f"The pixel size, {_mm(size)}, is the file's {tag}, {meaning}.{unused}"


def _mm(size: Spacing) -> str:
    return " x ".join(f"{mm:.4g}" for mm in dict.fromkeys(size)) + " mm"
