"""Reading scans from NIfTI, NRRD and MetaImage files and from DICOM."""

import struct
import unicodedata
import zlib
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.core.scan import Frames, Scan, check_shape
from landmark_detector.io.checksums import check_metaimage, check_nrrd, read_header
from landmark_detector.io.folders import is_dicom
from landmark_detector.io.nifti import read_nifti

_NIFTI, _METAIMAGE = (".nii.gz", ".nii"), (".mha", ".mhd")
_NRRD = (".seg.nrrd", ".seq.nrrd", ".seq.nhdr", ".nrrd", ".nhdr")
SCAN_SUFFIXES = (*_NIFTI, *_NRRD, *_METAIMAGE)
MAX_LABEL = 65535


def suffix_among(path: Path, suffixes: tuple[str, ...]) -> str:
    """The first of `suffixes` that the name ends with, in any letter case, or ""."""
    return next((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), "")


def case_name(path: Path, suffixes: tuple[str, ...] = (*SCAN_SUFFIXES, ".dcm")) -> str:
    return path.name[: len(path.name) - len(suffix_among(path, suffixes))]


def case_key(name: str) -> str:
    """Equal for names of one case. macOS stores accents in another form than people type them."""
    return unicodedata.normalize("NFC", name).casefold()


def typed_case_key(text: str) -> str:
    """Of a case that someone names in a text file, maybe by its scan's file name or path."""
    return case_key(case_name(Path(text.strip().replace("\\", "/"))))


def read_scan(path: str | PathLike[str], *, series: str | None = None) -> Scan:
    """One 3D volume."""
    frames = read_frames(path, series=series)
    with naming(path):
        return frames.only()


def read_label_map(path: str | PathLike[str]) -> Scan:
    label_map = read_scan(path)
    values = label_map.voxels[label_map.voxels != 0]
    if np.any(values % 1) or np.any(values < 0) or np.any(values > MAX_LABEL):
        raise LandmarkError(f"{path}: a label map's values are whole numbers from 0 to {MAX_LABEL}")
    return label_map


def read_frames(path: str | PathLike[str], *, series: str | None = None) -> Frames:
    """A volume or a cine. `series` chooses in a DICOM folder where several fit."""
    with naming(path):
        try:
            return _read(Path(path), series)
        except PermissionError:
            raise LandmarkError("no permission to read the file") from None
        except (RuntimeError, EOFError, OSError, ValueError, OverflowError) as error:
            raise LandmarkError(_DAMAGED) from error
        except (zlib.error, struct.error) as error:
            raise LandmarkError(_DAMAGED) from error


_DAMAGED = "the file is truncated or damaged, or is not the image that its name says"


def _read(path: Path, series: str | None) -> Frames:
    if not path.exists():
        raise LandmarkError("no such file")
    suffix = suffix_among(path, SCAN_SUFFIXES)
    if path.is_dir() or (not suffix and is_dicom(path)):
        # pydicom takes longer to load than a detection takes to run.
        from landmark_detector.io.dicom.volumes import read_dicom

        return read_dicom(path, series)
    if not suffix or not path.is_file():
        raise LandmarkError("not a NIfTI, NRRD, MetaImage or DICOM file")
    with path.open("rb") as file:
        if not file.read(1):
            raise LandmarkError("the file is empty")
    return read_nifti(path) if suffix in _NIFTI else _read_with_itk(path, suffix)


def _read_with_itk(path: Path, suffix: str) -> Frames:
    if not path.name.endswith((suffix, suffix.upper())):
        raise LandmarkError(f"the suffix has mixed letter case; rename it to {suffix}")
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if suffix in _NRRD else "MetaImageIO")
    reader.SetFileName(itk_path(path))
    reader.ReadImageInformation()
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    # ITK takes the frames of a Slicer sequence for the components of a vector.
    is_sequence = suffix in _NRRD and "list" in read_header(path, ":")[0].get("kinds", "").split()
    check_shape(*(((*size, components), 1) if is_sequence else (size, components)))
    (check_nrrd if suffix in _NRRD else check_metaimage)(path)
    return Frames.from_image(reader.Execute(), components_are_frames=is_sequence)


def itk_path(path: Path) -> str:
    """SimpleITK aborts the process on a name that is not valid Unicode."""
    try:
        return str(path).encode().decode()
    except UnicodeError:
        raise LandmarkError("the path is not valid UTF-8; rename it") from None
