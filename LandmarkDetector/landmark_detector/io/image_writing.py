"""Writing images."""

from pathlib import Path

import SimpleITK as sitk

from landmark_detector.core.errors import LandmarkError
from landmark_detector.io.atomic import staged_files
from landmark_detector.io.scans import itk_path

WRITTEN_SUFFIXES = (".nrrd", ".nii.gz", ".nii", ".mha")


def write_image(image: sitk.Image, path: Path) -> None:
    """In the format that the name asks for, lightly compressed."""
    try:
        sitk.WriteImage(image, itk_path(path), True, 1)
    except RuntimeError as error:
        raise OSError(0, f"{path.name} could not be written") from error


def save_image(image: sitk.Image, path: Path) -> None:
    """As `write_image`, but whole or not at all."""
    check_image_name(path)
    with staged_files(path.parent) as stage:
        write_image(image, stage / path.name)


def check_image_name(path: Path) -> None:
    if not path.name.endswith(WRITTEN_SUFFIXES):
        raise LandmarkError(f"{path.name}: the name must end in {', '.join(WRITTEN_SUFFIXES)}")
