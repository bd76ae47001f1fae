"""The values of a DICOM image."""

import tempfile
from pathlib import Path

import pydicom
import SimpleITK as sitk
from pydicom.uid import ImplicitVRLittleEndian, MultiFrameGrayscaleWordSecondaryCaptureImageStorage

from landmark_detector.core.errors import LandmarkError
from stratified_forest.arrays import Array

_PIXEL_TAGS = (
    "SamplesPerPixel",
    "PhotometricInterpretation",
    "NumberOfFrames",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
    "PixelData",
    "FloatPixelData",
)


def stored_values(path: Path) -> Array:
    """[frame, row, column] Before any rescaling."""
    try:
        image = pydicom.dcmread(path, force=True, specific_tags=list(_PIXEL_TAGS))
        syntax = image.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
        values = _decompressed(image) if syntax.is_compressed else image.pixel_array
        return values.reshape(int(image.get("NumberOfFrames") or 1), image.Rows, image.Columns)
    except MemoryError:
        raise
    except Exception:  # Its message could quote the header.
        raise LandmarkError(f"the pixels of {path.name} are damaged or cannot be decoded") from None


def _decompressed(image: pydicom.FileDataset) -> Array:
    """SimpleITK has the decoders, but would give every frame the first one's rescaling.

    So it gets a copy with nothing but the pixels.
    """
    meta = pydicom.dataset.FileMetaDataset()
    meta.TransferSyntaxUID = image.file_meta.TransferSyntaxUID
    image.file_meta, image.PhotometricInterpretation = meta, "MONOCHROME2"
    image.SOPClassUID = MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    image.SOPInstanceUID = "2.25.1"
    with tempfile.TemporaryDirectory() as folder:
        image.save_as(Path(folder, "pixels.dcm"), enforce_file_format=True)
        decoded = sitk.ReadImage(Path(folder, "pixels.dcm"), imageIO="GDCMImageIO")
    return sitk.GetArrayFromImage(decoded)
