import struct

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from landmark_detector import LandmarkError, read_scan
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan, index_to_lps_of, to_image

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"]


def random_image(seed, dtype=np.float32):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.5, 5, 3)
    voxels = rng.uniform(0, 120, (9, 20, 21)).astype(dtype)
    return to_image(voxels, Grid((21, 20, 9), affine(axes, rng.normal(0, 50, 3))))


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_the_image_that_was_written(suffix, dtype, tmp_path):
    image, path = random_image(SUFFIXES.index(suffix), dtype), tmp_path / f"scan 1.5T{suffix}"
    sitk.WriteImage(image, path)
    scan, expected = read_scan(path), Scan.from_image(image)
    np.testing.assert_array_equal(scan.voxels, expected.voxels)
    np.testing.assert_allclose(scan.grid.index_to_lps, expected.grid.index_to_lps, atol=1e-3)


@pytest.mark.parametrize("order", "<>")
def test_nifti_slope_and_byte_order(order, tmp_path):
    header = bytearray(352)
    struct.pack_into(f"{order}i", header, 0, 348)
    struct.pack_into(f"{order}8h", header, 40, 4, 4, 3, 2, 1, 1, 1, 1)
    struct.pack_into(f"{order}2h", header, 70, 4, 16)
    struct.pack_into(f"{order}11f", header, 76, 1, 1, 1, 1, 1, 1, 1, 1, 352, 2, -1024)
    header[344:348] = b"n+1\0"
    (tmp_path / "ct.nii").write_bytes(header + np.arange(24, dtype=f"{order}i2").tobytes())
    values = read_scan(tmp_path / "ct.nii").voxels
    np.testing.assert_array_equal(np.sort(values.ravel()), 2 * np.arange(24) - 1024)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_a_file_cut_anywhere_is_refused(suffix, compress, tmp_path):
    path = tmp_path / f"scan{suffix}"
    sitk.WriteImage(random_image(0), path, compress)
    whole = path.read_bytes()
    for length in [0, 1, 200, *np.random.default_rng(0).integers(len(whole) - 20, size=12)]:
        path.write_bytes(whole[:length])
        with pytest.raises(LandmarkError, match=r"empty|truncated"):
            read_scan(path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_damage_to_compressed_voxels_is_never_read_as_a_scan(suffix, tmp_path):
    path, rng = tmp_path / f"scan{suffix}", np.random.default_rng(0)
    sitk.WriteImage(sitk.Cast(random_image(0) > 90, sitk.sitkInt32), path, True)
    whole, voxels, refusals = path.read_bytes(), read_scan(path).voxels, 0
    for at in rng.integers(len(whole) - 500, len(whole) - 10, 60):
        damaged = bytearray(whole)
        damaged[at] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            np.testing.assert_array_equal(read_scan(path).voxels, voxels)
        except LandmarkError:
            refusals += 1
    assert refusals > 50


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_value_that_is_not_finite_is_refused(suffix, value, tmp_path):
    image = random_image(0)
    image[3, 4, 5] = value
    sitk.WriteImage(image, tmp_path / f"scan{suffix}")
    with pytest.raises(LandmarkError, match="not finite"):
        read_scan(tmp_path / f"scan{suffix}")


@pytest.mark.parametrize(
    ("image", "complaint"),
    [
        (sitk.Image([8, 8], sitk.sitkInt16), "2D"),
        (sitk.Image([8, 8, 1], sitk.sitkInt16), "2D"),
        (sitk.Image([8, 8, 8], sitk.sitkVectorUInt8, 3), "3 values per voxel"),
        (sitk.Image([8, 8, 8, 2], sitk.sitkInt16), "several frames"),
    ],
)
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_what_is_not_one_volume_is_refused(suffix, image, complaint, tmp_path):
    sitk.WriteImage(image, tmp_path / f"scan{suffix}")
    with pytest.raises(LandmarkError, match=complaint):
        read_scan(tmp_path / f"scan{suffix}")


def test_a_huge_scan_is_refused_from_its_header(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n"
    (tmp_path / "huge.nrrd").write_text(header)
    with pytest.raises(LandmarkError, match="more than"):
        read_scan(tmp_path / "huge.nrrd")


def nifti(path, voxels, pixdim, codes, qform=(0,) * 6, sform=(0,) * 12, units=2):
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 3, *voxels.shape[::-1], 1, 1, 1, 1)
    struct.pack_into("<2h", header, 70, 16, 32)
    struct.pack_into("<9f", header, 76, *pixdim, 1, 1, 1, 1, 352)
    struct.pack_into("<2h18f", header, 252, *codes, *qform, *np.ravel(sform))
    header[123], header[344:348] = units, b"n+1\0"
    path.write_bytes(header + voxels.astype("<f4").tobytes())
    return path


@pytest.mark.parametrize("seed", range(80))
def test_any_square_nifti_header_places_the_scan_as_itk_does(seed, tmp_path):
    rng = np.random.default_rng(seed)
    spacing, turn = rng.uniform(0.3, 9, 3), Rotation.random(random_state=rng)
    qform = (*Rotation.random(random_state=rng).as_quat(True)[:3], *rng.normal(0, 99, 3))
    lengths = spacing if seed % 3 else np.ones(3)
    sform = np.c_[turn.as_matrix() * lengths * rng.choice([-1, 1], 3), rng.normal(0, 99, 3)]
    pixdim, codes = (rng.choice([-1, 0, 1]), *spacing), rng.integers(3, size=2)
    path = nifti(
        tmp_path / "a.nii", rng.random((3, 4, 5)), pixdim, codes, qform, sform, rng.integers(4)
    )
    expected = index_to_lps_of(sitk.ReadImage(path))
    np.testing.assert_allclose(
        read_scan(path).stored_grid.index_to_lps,
        expected,
        1e-3,
        1e-4 * np.abs(expected[:3, :3]).max(),
    )


@pytest.mark.parametrize("codes", [(0, 2), (1, 1)])
@pytest.mark.parametrize("shear", [2e-4, 0.35])
def test_off_square_and_tilted_nifti_headers_keep_their_slant(shear, codes, tmp_path):
    sform = np.array([[0.5, 0, 0, 7], [0, 0.5, 3 * shear, 8], [0, 0, 3, 9]])
    path = nifti(tmp_path / "a.nii", np.zeros((3, 4, 5)), (1, 0.5, 0.5, 3), codes, sform=sform)
    np.testing.assert_allclose(
        read_scan(path).stored_grid.index_to_lps[:3], sform * [[-1], [-1], [1]], atol=1e-5
    )


def test_a_mutated_nifti_header_gives_a_scan_or_a_message(tmp_path):
    sitk.WriteImage(random_image(0), path := tmp_path / "a.nii")
    whole, rng, refusals = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(1500):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(352, size=6)] = rng.choice([0, 1, 127, 128, 255], 6)
        path.write_bytes(damaged)
        try:
            assert np.isfinite(read_scan(path).voxels).all()
        except LandmarkError:
            refusals += 1
    assert 100 < refusals < 1400
