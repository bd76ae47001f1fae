import gzip
import re
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from landmark_detector import LandmarkError, read_frames, read_scan
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan, index_to_lps_of, to_image
from landmark_detector.io.scans import SCAN_SUFFIXES, case_name, read_label_map, suffix_among
from scan_files import analyze, layered_segmentation, mgh, nifti, nrrd_in

SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd", ".hdr", ".img", ".img.gz"]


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
def test_a_value_that_is_not_finite_is_blank_and_told_of(suffix, value, tmp_path):
    image = random_image(0) - 1000
    image[0, 0, 8] = -1024
    blanked = sitk.Image(image)
    image[3, 4, 5], blanked[3, 4, 5] = value, -1024
    sitk.WriteImage(image, tmp_path / f"scan{suffix}")
    for scan in (read_scan(tmp_path / f"scan{suffix}"), Scan.from_image(image)):
        np.testing.assert_array_equal(scan.voxels, Scan.from_image(blanked).voxels)
        assert len(scan.notes) == 1
        assert "blank" in scan.notes[0]


def test_blank_is_background_in_a_mask_and_the_callers_array_is_kept():
    mask = np.full((3, 4, 5), np.nan)
    mask[1, 2] = 1
    np.testing.assert_array_equal(Scan.from_array(mask, np.eye(4)).voxels, mask == 1)
    assert np.isnan(mask[0]).all()
    with pytest.raises(LandmarkError, match="not finite"):
        Scan.from_array(mask * np.nan, np.eye(4))


@pytest.mark.parametrize(
    ("image", "complaint"),
    [
        (sitk.Image([8, 1], sitk.sitkInt16), "a line"),
        (sitk.Image([1, 8, 1], sitk.sitkInt16), "a line"),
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


def test_a_pair_is_one_case_and_a_lost_half_is_named(tmp_path):
    sitk.WriteImage(random_image(0), tmp_path / "a.b.hdr")
    files = sorted(tmp_path.iterdir())
    assert [case_name(file) for file in files] == ["a.b", "a.b"]
    assert [file.name for file in files if suffix_among(file, SCAN_SUFFIXES)] == ["a.b.hdr"]
    for lost, kept in (files, files[::-1]):
        lost.rename(tmp_path / "aside")
        with pytest.raises(LandmarkError, match=f"{lost.name} is not beside"):
            read_scan(kept)
        (tmp_path / "aside").rename(lost)


def test_an_analyze_file_is_placed_as_by_itk_with_a_warning(tmp_path):
    path = analyze(tmp_path / "a.hdr", random_image(0))
    scan, expected = read_scan(path), Scan.from_image(sitk.ReadImage(path))
    np.testing.assert_array_equal(scan.voxels, expected.voxels)
    np.testing.assert_allclose(scan.grid.index_to_lps, expected.grid.index_to_lps, atol=1e-5)
    assert "no orientation" in scan.notes[0]


@pytest.mark.parametrize("suffix", [".mgz", ".mgh"])
def test_a_freesurfer_file_is_placed_by_its_centre(suffix, tmp_path):
    values, coronal = np.arange(96).reshape(2, 2, 4, 6), [(-1, 0, 0), (0, 0, -1), (0, 1, 0)]
    frames = read_frames(mgh(tmp_path / f"a{suffix}", values, (1, 2, 3), coronal, (10, 20, 30)))
    to_lps = np.array([[1, 0, 0, -13], [0, 0, -3, -17], [0, -2, 0, 34], [0, 0, 0, 1.0]])
    for scan, volume in zip(frames.scans, values, strict=True):
        np.testing.assert_array_equal(scan.stored_grid.index_to_lps, to_lps)
        np.testing.assert_array_equal(scan.voxels, Scan.from_array(volume, to_lps).voxels)


@pytest.mark.parametrize(("name", "advice"), [("a.mnc", "mnc2nii"), ("a.gipl", "save it as .nrrd")])
def test_other_formats_are_told_how_to_convert(name, advice, tmp_path):
    sitk.WriteImage(random_image(0), tmp_path / name)
    with pytest.raises(LandmarkError, match=advice):
        read_scan(tmp_path / name)


def test_a_wrong_gzip_suffix_is_named_as_the_cause(tmp_path):
    sitk.WriteImage(random_image(0), path := tmp_path / "a.nii")
    (tmp_path / "b.nii.gz").write_bytes(path.read_bytes())
    path.write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(LandmarkError, match=r"not compressed.*rename it to b\.nii$"):
        read_scan(tmp_path / "b.nii.gz")
    with pytest.raises(LandmarkError, match=r"is compressed.*rename it to a\.nii\.gz$"):
        read_scan(path)


@pytest.mark.parametrize(
    ("units", "scale", "said"),
    [
        (["mm"] * 3, [1] * 3, ""),
        (["\u00b5m", "microns", "um"], [1e-3] * 3, "Slicer places"),
        (["cm", "mm", "m"], [10, 1, 1000], "Slicer places"),
        (["pixel"] * 3, [1] * 3, "unknown"),
    ],
)
def test_nrrd_space_units_scale_the_origin_and_the_axes(units, scale, said, tmp_path):
    scan = read_scan(nrrd_in(tmp_path / "a.nrrd", random_image(0), units))
    expected = np.diag([*scale, 1]) @ index_to_lps_of(random_image(0))
    np.testing.assert_allclose(scan.stored_grid.index_to_lps, expected)
    assert [said in note for note in scan.notes] == [True] * bool(said)
    assert scan.is_placed_apart == ("Slicer" in said)


def test_a_nrrd_without_directions_has_units_for_its_spacings(tmp_path):
    header = (
        'NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nspacings: 9 9 18\nunits: "um" "um" '
    )
    (tmp_path / "a.nrrd").write_bytes(f'{header}"um"\nencoding: raw\n\n'.encode() + bytes(8))
    assert read_scan(tmp_path / "a.nrrd").grid.spacing_mm == pytest.approx([0.009, 0.009, 0.018])


@pytest.mark.parametrize(
    ("interval", "unit", "times_ms"),
    [
        (0.045, 8, (0, 45, 90)),
        (33.5, 16, (0, 33.5, 67)),
        (40_000, 24, (0, 40, 80)),
        (40, 0, None),
        (0, 8, None),
        (1, 8, None),
    ],
)
def test_a_nifti_cine_has_the_times_that_it_states(interval, unit, times_ms, tmp_path):
    pixdim = (1, 1, 1, 1, interval)
    path = nifti(tmp_path / "a.nii", np.zeros((3, 2, 4, 5)), pixdim, (1, 0), units=2 + unit)
    assert read_frames(path).times_ms == times_ms


SQUARE = np.eye(4)[:3]
SHEARED = np.array([[1, 0, 0, 0], [0, 1, 0.5, 0], [0, 0, 1, 0]])


@pytest.mark.parametrize(
    ("pixdim", "codes", "sform", "said", "is_apart"),
    [
        ((1, 1, 1, 1), (1, 1), SHEARED, "up to 20 mm .* sform is sheared", True),
        ((1, 1, 1, 1), (0, 1), SHEARED, "Slicer cannot open", True),
        ((1, -1, 1, 1), (1, 1), SQUARE, "up to 8 mm .* pixdim is negative", True),
        ((1, 1, 1, 1), (1, 1), SQUARE * (1, -1, 1, 1), "mirror .* 6 mm .* sform was used", False),
        ((-1, 1, 1, 1), (1, 2), SQUARE, "mirror .* 80 mm .* qform was used", False),
    ],
)
def test_a_contradictory_nifti_header_is_told_of(pixdim, codes, sform, said, is_apart, tmp_path):
    scan = read_scan(nifti(tmp_path / "a.nii", np.zeros((41, 4, 5)), pixdim, codes, sform=sform))
    [note] = scan.notes
    assert re.search(said, note)
    assert scan.is_placed_apart == is_apart


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nrrd"])
def test_a_segmentations_layers_are_merged_unless_they_clash(name, tmp_path):
    layers = np.zeros((2, 3, 4, 5))
    layers[0, 0], layers[1, 2] = 1, 2
    merged = read_label_map(layered_segmentation(tmp_path / name, layers))
    np.testing.assert_array_equal(merged.voxels, layers.sum(axis=0))
    with pytest.raises(LandmarkError, match="same label values"):
        read_label_map(layered_segmentation(tmp_path / name, layers > 0))
    layers[1, 0, 0, 0] = 2
    with pytest.raises(LandmarkError, match="has overlapping segments"):
        read_label_map(layered_segmentation(tmp_path / name, layers))
