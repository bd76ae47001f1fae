"""Reading scans from NIfTI, NRRD and MetaImage files."""

import math
import zlib
from os import PathLike
from pathlib import Path

import SimpleITK as sitk

from landmark_detector.errors import LandmarkError
from landmark_detector.files.checksums import check_metaimage, check_nrrd
from landmark_detector.files.nifti import read_nifti_voxels
from landmark_detector.scan import Scan, check_shape, index_to_lps_of

_READERS = {
    ".nii.gz": "NiftiImageIO",
    ".nii": "NiftiImageIO",
    ".seg.nrrd": "NrrdImageIO",
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
SCAN_SUFFIXES = tuple(_READERS)
MAX_VOXELS = 2**30


def suffix_among(path: Path, suffixes: tuple[str, ...]) -> str:
    """The first of `suffixes` that the name ends with, in any letter case, or ""."""
    return next((suffix for suffix in suffixes if path.name.lower().endswith(suffix)), "")


def case_name(path: Path, suffixes: tuple[str, ...] = SCAN_SUFFIXES) -> str:
    return path.name[: len(path.name) - len(suffix_among(path, suffixes))]


def read_scan(path: str | PathLike[str]) -> Scan:
    path = Path(path)
    try:
        return _read(path)
    except LandmarkError as error:
        raise LandmarkError(f"{path}: {error}") from None
    except PermissionError:
        raise LandmarkError(f"{path}: no permission to read the file") from None
    except (RuntimeError, EOFError, OSError, zlib.error) as error:
        cause = "the file is truncated or damaged, or is not the image that its name says"
        if "orthonormal" in str(error):
            cause = "the axes in the scan's header are not at right angles"
        raise LandmarkError(f"{path}: {cause}") from error


def _read(path: Path) -> Scan:
    if not path.exists():
        raise LandmarkError("no such file")
    suffix = suffix_among(path, SCAN_SUFFIXES)
    if not suffix or not path.is_file():
        raise LandmarkError("not a NIfTI, NRRD or MetaImage file")
    with path.open("rb") as file:
        if not file.read(1):
            raise LandmarkError("the file is empty")
    if not path.name.endswith((suffix, suffix.upper())):
        raise LandmarkError(f"the suffix has mixed letter case; rename it to {suffix}")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(_READERS[suffix])
    reader.SetFileName(itk_path(path))
    reader.ReadImageInformation()
    check_shape(reader.GetSize(), reader.GetNumberOfComponents())
    if math.prod(reader.GetSize()) > MAX_VOXELS:
        raise LandmarkError(f"the scan has more than {MAX_VOXELS:,} voxels")
    if _READERS[suffix] == "NiftiImageIO":
        return Scan.from_array(read_nifti_voxels(path, reader), index_to_lps_of(reader))
    (check_nrrd if _READERS[suffix] == "NrrdImageIO" else check_metaimage)(path)
    return Scan.from_image(reader.Execute())


def itk_path(path: Path) -> str:
    """SimpleITK aborts the process on a name that is not valid Unicode."""
    try:
        return str(path).encode().decode()
    except UnicodeError:
        raise LandmarkError("the path is not valid UTF-8; rename it") from None
