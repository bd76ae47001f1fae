"""Every voxel lies where Slicer's own reader puts it, or else a note says how far off."""

import re

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from pydicom import uid
from scipy.spatial.transform import Rotation

from dicom_files import geometry, save, write_series
from landmark_detector import read_scan
from landmark_detector.core.geometry import Grid, affine, transform
from landmark_detector.core.scan import to_image
from LandmarkDetectorLib.scan_nodes import scan_of
from scan_files import analyze, nifti, nrrd_in

pytestmark = pytest.mark.slicer_complains
# Each voxel is known by its value, in whatever order a reader stores it.
VALUES = np.arange(120, dtype=np.int16).reshape(4, 5, 6)


def places_of(scan):
    indices = np.unravel_index(np.argsort(scan.voxels, axis=None), scan.voxels.shape)
    return transform(scan.grid.index_to_lps, np.column_stack(indices[::-1]))


def assert_as_in_slicer_or_told(app, path, *others):
    """The files of a series come in their order, as Slicer's DICOM module hands them over."""
    scan, names = read_scan(path.parent if others else path), vtk.vtkStringArray()
    for file in (path, *others) if others else ():
        names.InsertNextValue(str(file))
    said = " ".join(scan.notes)
    volume = app.logics["Volumes"].AddArchetypeVolume(str(path), "scan", 0, names)
    if volume is None:
        assert scan.is_placed_apart
        assert "Slicer cannot open" in said
        return
    in_slicer = scan_of(volume)
    slicer.mrmlScene.RemoveNode(volume)
    np.testing.assert_array_equal(*(np.sort(own.voxels, axis=None) for own in (scan, in_slicer)))
    distance_mm = np.linalg.norm(places_of(scan) - places_of(in_slicer), axis=1).max()
    assert scan.is_placed_apart == (distance_mm > 0.1 * scan.grid.spacing_mm.min())
    assert ("Slicer" in said) == scan.is_placed_apart
    if scan.is_placed_apart:
        [told] = re.findall(r"Slicer places this file up to (\S+) mm", said)
        assert float(told.replace(",", "")) == pytest.approx(distance_mm, rel=0.06)


def random_place(rng):
    axes = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.4, 5, 3)
    return affine(axes * rng.choice([-1, 1], 3), rng.normal(0, 80, 3))


def random_image(rng):
    return to_image(VALUES, Grid(VALUES.shape[::-1], random_place(rng)))


def test_any_nifti_header(app, tmp_path):
    for seed in range(120):
        rng = np.random.default_rng(seed)
        sform = random_place(rng)[:3]
        sizes = np.linalg.norm(sform[:, :3], axis=0) * rng.choice(
            [1, -1, 0, 2], 3, p=[0.8, 0.1, 0.05, 0.05]
        )
        sform[:, 2] += rng.choice([0, 0, 0, 1e-6, 2e-3, 0.4]) * sform[:, 1]
        qform = (*Rotation.random(random_state=rng).as_quat(True)[:3], *rng.normal(0, 80, 3))
        pixdim, codes = (rng.choice([-1, 1]), *sizes), rng.integers(3, size=2)
        path = nifti(tmp_path / f"{seed}.nii", VALUES, pixdim, codes, qform, sform, rng.integers(4))
        assert_as_in_slicer_or_told(app, path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr", ".img"])
def test_what_itk_writes(suffix, app, tmp_path):
    rng = np.random.default_rng(0)
    for name in "abcd":
        sitk.WriteImage(random_image(rng), path := tmp_path / f"{name}{suffix}")
        assert_as_in_slicer_or_told(app, path)
        assert not read_scan(path).notes


def test_analyze(app, tmp_path):
    image = random_image(np.random.default_rng(0))
    assert_as_in_slicer_or_told(app, analyze(tmp_path / "a.hdr", image))


@pytest.mark.parametrize("unit", ["mm", "um", "cm", "m", "pixel"])
def test_nrrd_units(unit, app, tmp_path):
    image = random_image(np.random.default_rng(0))
    assert_as_in_slicer_or_told(app, nrrd_in(tmp_path / "a.nrrd", image, [unit] * 3))


@pytest.mark.parametrize("kind", ["MONOCHROME2", "MONOCHROME1"])
@pytest.mark.parametrize("seed", range(3))
def test_a_dicom_series(seed, kind, app, tmp_path):
    place = random_place(np.random.default_rng(seed))
    paths = write_series(tmp_path, [VALUES], place, PhotometricInterpretation=kind)
    assert_as_in_slicer_or_told(app, *paths[0][:: int(np.sign(np.linalg.det(place)))])


@pytest.mark.parametrize(
    "kind",
    [
        uid.CTImageStorage,
        uid.EnhancedCTImageStorage,
        uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    ],
)
@pytest.mark.parametrize(
    "step", [{"SpacingBetweenSlices": 2}, {"SpacingBetweenSlices": -2}, {"SliceThickness": 2}]
)
def test_a_cone_beam_file(step, kind, app, tmp_path):
    fields = geometry(random_place(np.random.default_rng(0)), 0) | step
    path = save(
        tmp_path / "a.dcm", VALUES, Modality="CT", SOPClassUID=kind, NumberOfFrames=4, **fields
    )
    assert_as_in_slicer_or_told(app, path)
