import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from scipy.spatial.transform import Rotation

from dicom_files import (
    LONG_AXIS,
    PATIENT,
    SHORT_AXIS,
    SPACING,
    assert_holds,
    geometry,
    save,
    voxels,
    write_enhanced,
    write_series,
)
from landmark_detector import LandmarkError, read_frames, read_scan
from landmark_detector.core.geometry import affine
from landmark_detector.core.scan import Scan


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless]
)
@pytest.mark.parametrize("seed", range(6))
def test_any_oblique_tilted_series_reads_back(seed, syntax, tmp_path):
    rng = np.random.default_rng(seed)
    tilted = np.diag(rng.uniform(0.5, 5, 3) * (1, 1, rng.choice([-1, 1])))
    tilted[1, 2] = seed % 2 * 0.4 * tilted[2, 2]
    to_lps = affine(Rotation.random(random_state=rng).as_matrix() @ tilted, rng.normal(0, 90, 3))
    write_series(
        tmp_path / "nested", voxels(), to_lps, syntax=syntax, RescaleSlope=2, RescaleIntercept=-24
    )
    (tmp_path / "notes.txt").write_text("stray")
    save(tmp_path / "screenshot", voxels()[0, 0], SeriesNumber=99)
    frames = read_frames(tmp_path)
    assert_holds(frames, 2 * voxels() - 24, to_lps)
    assert not frames.scans[0].notes


@pytest.mark.parametrize("codec", ["JPEG2000", "JPEG"])
def test_pixels_that_gdcm_compressed_are_decoded(codec, tmp_path):
    values = np.random.default_rng(0).integers(0, 4000, (1, 4, 64, 64))
    for k, pixels in enumerate(values[0]):
        writer = sitk.ImageFileWriter()
        writer.SetCompressor(codec)
        writer.SetImageIO("GDCMImageIO")
        writer.Execute(
            sitk.GetImageFromArray(pixels.astype("u2")), str(tmp_path / str(k)), True, -1
        )
        dataset = pydicom.dcmread(tmp_path / str(k))
        assert dataset.file_meta.TransferSyntaxUID.is_compressed
        for name, value in (geometry(SHORT_AXIS, k) | {"StudyInstanceUID": "2.25.7"}).items():
            setattr(dataset, name, value)
        dataset.save_as(tmp_path / str(k))
    assert_holds(read_frames(tmp_path), values, SHORT_AXIS)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
@pytest.mark.parametrize("count", [1, 5])
def test_an_enhanced_file_reads_alone_or_by_its_folder(count, syntax, tmp_path):
    path = write_enhanced(tmp_path / "IM1", voxels(count), SHORT_AXIS, syntax=syntax)
    assert_holds(read_frames(path), voxels(count), SHORT_AXIS)
    assert_holds(read_frames(tmp_path), voxels(count), SHORT_AXIS)


@pytest.mark.parametrize("per_slice", [False, True])
def test_the_short_axis_cine_is_found_among_other_series(per_slice, tmp_path):
    write_series(tmp_path, voxels(5), SHORT_AXIS, 20, per_slice)
    write_series(tmp_path, voxels(1, 9, 1), SHORT_AXIS, 1)
    write_series(
        tmp_path,
        voxels(1, 5, 2),
        affine(np.eye(3)),
        2,
        ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"],
    )
    write_series(tmp_path, voxels(5, 6, 3), LONG_AXIS, 3)
    write_series(tmp_path, voxels(5, 1, 4), affine(np.diag(SPACING)), 4)
    write_series(tmp_path, voxels(5, 7, 5), SHORT_AXIS, 5, ImageType=["ORIGINAL", "PRIMARY", "P"])
    frames = read_frames(tmp_path)
    assert_holds(frames, voxels(5), SHORT_AXIS)
    assert frames.times_ms == (0, 40, 80, 120, 160)
    assert frames.scans[0].notes[0].startswith("Series 20 was chosen")


@pytest.mark.parametrize("per_slice", [False, True])
def test_several_that_fit_are_listed_and_can_be_chosen(per_slice, tmp_path):
    write_series(tmp_path, voxels(4), SHORT_AXIS, 10, per_slice)
    write_series(tmp_path, voxels(4, seed=1), SHORT_AXIS, 30, per_slice)
    with pytest.raises(
        LandmarkError, match=r"--series among 10 \(MR, 7 .*4 frames.*; 30 \("
    ) as raised:
        read_frames(tmp_path)
    assert PATIENT.split("^")[0] not in str(raised.value)
    assert_holds(read_frames(tmp_path, series="30"), voxels(4, seed=1), SHORT_AXIS)
    with pytest.raises(
        LandmarkError, match="11 is only a part of" if per_slice else "no series 11"
    ):
        read_frames(tmp_path, series="11")


def test_two_patients_are_never_chosen_between_silently(tmp_path):
    write_series(tmp_path / "a", voxels(4), SHORT_AXIS)
    write_series(tmp_path / "b", voxels(), LONG_AXIS, PatientID="other")
    with pytest.raises(LandmarkError, match=r"several series fit.*1\.1.*1\.2"):
        read_frames(tmp_path)


@pytest.mark.parametrize("fault", ["deleted", "damaged"])
@pytest.mark.parametrize("lost", [1, 3, 5])
def test_a_missing_slice_moves_no_other_and_is_reported(lost, fault, tmp_path):
    values = voxels().astype(float)
    path = write_series(tmp_path, values, SHORT_AXIS)[0][lost]
    path.unlink() if fault == "deleted" else path.write_bytes(path.read_bytes()[:420])
    values[0, lost] = (values[0, lost - 1] + values[0, lost + 1]) / 2
    frames = read_frames(tmp_path)
    assert_holds(frames, values, SHORT_AXIS)
    assert "1 slice(s) are missing" in frames.scans[0].notes[0]
    assert ("damaged" in frames.scans[0].notes[-1]) == (fault == "damaged")


def test_a_stack_with_a_wide_hole_is_refused(tmp_path):
    for path in write_series(tmp_path, voxels(1, 12), SHORT_AXIS)[0][3:9]:
        path.unlink()
    with pytest.raises(LandmarkError, match="6 of the 12 slices are missing"):
        read_scan(tmp_path)


def test_uneven_slices_are_resampled_from_their_true_places(tmp_path):
    for number, height in enumerate([0, 2, 4, 6, 9, 12, 13.2, 16]):
        save(tmp_path / str(number), np.full((6, 6), 10 * height), **geometry(np.eye(4), height))
    scan = read_scan(tmp_path)
    heights = scan.grid.index_to_lps[2] @ [(0, 0, k, 1) for k in range(len(scan.voxels))][-1]
    np.testing.assert_allclose(
        scan.voxels[:, 0, 0], np.linspace(0, 10 * heights, len(scan.voxels)), atol=0.01
    )
    assert heights == pytest.approx(16)
    assert "unevenly" in scan.notes[-1]


@pytest.mark.parametrize("count", [1, 5])
def test_a_copied_file_changes_nothing_but_the_notes(count, tmp_path):
    shutil.copy(write_series(tmp_path, voxels(count), SHORT_AXIS)[0][2], tmp_path / "again")
    frames = read_frames(tmp_path)
    assert_holds(frames, voxels(count), SHORT_AXIS)
    assert "repeated" in frames.scans[0].notes[0]


def test_a_slice_that_was_taken_again_replaces_the_first(tmp_path):
    values, again = voxels(5), voxels(5, 1, 1)
    write_series(tmp_path, values, SHORT_AXIS, per_slice=True)
    write_series(tmp_path, again, SHORT_AXIS @ affine(np.eye(3), (0, 0, 3)), 50)
    values[:, 3:4] = again
    assert_holds(read_frames(tmp_path), values, SHORT_AXIS)


def test_a_missing_frame_shifts_no_other(tmp_path):
    values = voxels(6)
    write_series(tmp_path, values, SHORT_AXIS)[0][4].unlink()
    values[0, 4] = values[1, 4]
    frames = read_frames(tmp_path)
    assert_holds(frames, values, SHORT_AXIS)
    assert "nearest in time" in frames.scans[0].notes[0]


def test_a_cine_without_trigger_times_follows_the_instance_numbers(tmp_path):
    write_series(tmp_path, voxels(5), SHORT_AXIS, TriggerTime=None)
    assert_holds(read_frames(tmp_path), voxels(5), SHORT_AXIS)


def test_a_huge_series_is_refused_from_its_headers(tmp_path):
    write_series(tmp_path, voxels(), SHORT_AXIS, Rows=60_000, Columns=60_000)
    with pytest.raises(LandmarkError, match="more than"):
        read_scan(tmp_path)


def test_mutated_files_give_a_scan_or_a_message_without_the_patient(tmp_path, recwarn):
    path, rng = write_series(tmp_path, voxels(1, 5), SHORT_AXIS)[0][2], np.random.default_rng(0)
    whole, refusals = path.read_bytes(), 0
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(132, len(whole) - 240, 2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes()[: len(whole) - 100 * (rng.random() < 0.1)])
        try:
            said = " ".join(read_scan(tmp_path).notes)
        except LandmarkError as error:
            said, refusals = str(error), refusals + 1
        assert "dentifiable" not in said
    assert refusals > 10
    assert not recwarn.list


@pytest.mark.real_scans
def test_the_published_torso_ct_equals_simpleitks_reading(real_data):
    folder = real_data / "as_published" / "torso_ct" / "dicom_jpeg2000"
    expected = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    expected = Scan.from_image(expected)
    assert_holds(read_frames(folder), [expected.voxels], expected.grid.index_to_lps)


def flat_cine(frames, slices, value, first_mm=0.0, pixel_mm=1.0):
    to_lps = np.diag([pixel_mm, pixel_mm, 8, 1.0])
    to_lps[2, 3] = first_mm
    return np.full((frames, slices, 6, 6), value), to_lps


def test_a_retake_with_other_times_replaces_the_whole_slice(tmp_path):
    write_series(tmp_path, *flat_cine(10, 6, 1))
    for frame in range(10):
        fields = geometry(flat_cine(1, 1, 0)[1], 4) | {"TriggerTime": 42 * frame}
        save(tmp_path / f"again{frame}", np.full((6, 6), 2), InstanceNumber=200 + frame, **fields)
    assert [scan.voxels[:, 0, 0].tolist() for scan in read_frames(tmp_path).scans] == [
        [1, 1, 1, 1, 2, 1]
    ] * 10


def test_other_sequences_are_not_mixed_in_and_what_is_left_out_is_told(tmp_path):
    paths = write_series(tmp_path, *flat_cine(4, 6, 1), 1, SequenceName="tfi2d1_12")
    write_series(tmp_path, *flat_cine(4, 1, 1, 48), 2, SequenceName="tfi2d1_14")
    write_series(tmp_path, *flat_cine(4, 3, 7, 8), 3, SequenceName="tag")
    write_series(tmp_path, *flat_cine(4, 1, 1, 56, 1.05), 4, SequenceName="tfi2d1_14")
    paths[0][0].with_name("empty").touch()
    scan = read_frames(tmp_path).scans[0]
    assert scan.voxels[:, 0, 0].tolist() == [1] * 7
    assert "another size" in scan.notes[1]
    assert "damaged" in scan.notes[2]


@pytest.mark.parametrize(
    "fields",
    [
        lambda n: {"Modality": "CT", "AcquisitionNumber": n},
        lambda n: {"ImageType": ["ORIGINAL", "PRIMARY", "WF"[n]]},
    ],
)
def test_two_passes_in_one_series_are_offered_apart(fields, tmp_path):
    for n in (0, 1):
        write_series(tmp_path / str(n), *flat_cine(1, 6, n + 1, 4 * n), **fields(n))
    with pytest.raises(LandmarkError, match="several series fit"):
        read_frames(tmp_path)
    assert set(read_frames(tmp_path, series="1.2").only().voxels.ravel()) == {2}
