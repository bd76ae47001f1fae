"""DICOM as less usual scanners and anonymisers write it."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from dicom_files import (
    LONG_AXIS,
    SHORT_AXIS,
    assert_holds,
    geometry,
    item,
    save,
    voxels,
    write_series,
)
from landmark_detector import LandmarkError, read_frames, read_scan
from landmark_detector.core.resources import resource


def said_of(frames):
    return " ".join(frames.scans[0].notes)


def rewrite(paths, fields):
    """`fields` gives the new values for a frame and a slice."""
    for frame, k in np.ndindex(np.shape(paths)):
        dataset = pydicom.dcmread(paths[frame][k])
        dataset.update(fields(frame, k))
        dataset.save_as(paths[frame][k])


def test_a_compressed_series_is_detected_as_its_volume_is(cardiac_model, tmp_path):
    scan = read_scan(resource("Demo", "cardiac-sax.nii.gz"))
    write_series(tmp_path, [scan.voxels], scan.grid.index_to_lps, syntax=uid.RLELossless)
    found, expected = (cardiac_model.detect(own).landmarks for own in (tmp_path, scan))
    assert {point.status for point in found} == {"found"}
    for point, other in zip(found, expected, strict=True):
        assert point.position_lps_mm == pytest.approx(other.position_lps_mm, abs=1)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
@pytest.mark.parametrize(("is_signed", "top"), [(0, 65535), (1, -1)])
def test_monochrome1_is_inverted_as_by_itk(is_signed, top, syntax, tmp_path):
    values = np.abs(voxels())
    fields = {"PhotometricInterpretation": "MONOCHROME1", "PixelRepresentation": is_signed}
    fields |= {"Modality": "CT", "SOPClassUID": uid.CTImageStorage}
    fields |= {"RescaleSlope": 2, "RescaleIntercept": -5}
    paths = write_series(tmp_path, values, SHORT_AXIS, syntax=syntax, **fields)
    frames, expected = read_frames(tmp_path), 2 * (top - values) - 5
    assert_holds(frames, expected, SHORT_AXIS)
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(sitk.ReadImage(paths[0][0])), expected[0, :1]
    )
    assert "inverted" in said_of(frames)


def cone_beam(path, **fields):
    fields = {"Modality": "CT", "NumberOfFrames": 7} | geometry(SHORT_AXIS, 0) | fields
    return save(path, voxels()[0], **fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"SpacingBetweenSlices": 8, "SliceThickness": 3},
        {"SpacingBetweenSlices": 8, "syntax": uid.RLELossless},
        {"SliceLocationVector": list(range(5, 61, 8))},
        {
            "SharedFunctionalGroupsSequence": [
                item(PixelMeasuresSequence=[item(SpacingBetweenSlices=8)])
            ]
        },
        {"SliceThickness": 8},
    ],
)
def test_a_cone_beam_file_is_stacked_from_its_first_slice(fields, tmp_path):
    frames = read_frames(cone_beam(tmp_path / "scan.img", **fields))
    assert_holds(frames, voxels(), SHORT_AXIS)
    assert ("thickness" in said_of(frames)) == (fields == {"SliceThickness": 8})


def test_a_cone_beam_file_without_a_place_is_axial_with_a_warning(tmp_path):
    unplaced = {"ImagePositionPatient": None, "ImageOrientationPatient": None}
    frames = read_frames(cone_beam(tmp_path / "a", SpacingBetweenSlices=8, **unplaced))
    assert_holds(frames, voxels(), np.diag([1.5, 1.25, 8, 1]))
    assert "check the sides" in said_of(frames)


def test_a_movie_of_one_plane_is_no_volume(tmp_path):
    with pytest.raises(LandmarkError, match="no 3D volume"):
        read_frames(cone_beam(tmp_path / "a", Modality="MR", FrameTime=40, SliceThickness=8))


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("also", [None, "SeriesInstanceUID", "PatientID", "FrameOfReferenceUID"])
def test_slices_that_each_got_a_study_are_joined(also, count, tmp_path):
    names = ["StudyInstanceUID", also or "StudyInstanceUID"]
    paths = write_series(tmp_path, voxels(count), SHORT_AXIS)
    rewrite(paths, lambda frame, k: dict.fromkeys(names, f"2.25.1{frame}{k}"))
    frames = read_frames(tmp_path)
    assert_holds(frames, voxels(count), SHORT_AXIS)
    [note] = frames.scans[0].notes
    assert "study of its own" in note


def test_single_slices_of_different_patients_are_not_joined(tmp_path):
    paths = write_series(tmp_path, voxels(), SHORT_AXIS, per_slice=True)
    rewrite(paths, lambda _, k: dict.fromkeys(["StudyInstanceUID", "PatientID"], f"2.25.{k}"))
    with pytest.raises(LandmarkError, match=r"no DICOM images here make"):
        read_frames(tmp_path)


def test_the_echoes_of_an_enhanced_file_are_offered_in_their_order(tmp_path):
    own = [
        item(
            PlanePositionSequence=[item(**geometry(SHORT_AXIS, k))],
            MREchoSequence=[item(EffectiveEchoTime=ms)],
        )
        for ms in (7.5, 2.5, 5)
        for k in range(7)
    ]
    values = voxels(3).reshape(21, 10, 12)
    path = save(tmp_path / "a", values, NumberOfFrames=21, PerFrameFunctionalGroupsSequence=own)
    with pytest.raises(LandmarkError, match=r"1\.1 \(.*2\.5 ms\); 1\.2 .*; 1\.3 \(.*7\.5 ms"):
        read_frames(path)
    assert_holds(read_frames(path, series="1.3"), voxels(3)[:1], SHORT_AXIS)
    with pytest.raises(LandmarkError, match="series 1 holds several stacks"):
        read_frames(path, series="1")


@pytest.mark.parametrize("per_slice", [False, True])
def test_echo_times_that_differ_between_slices_split_no_stack(per_slice, tmp_path):
    paths = write_series(tmp_path, voxels(4), SHORT_AXIS, per_slice=per_slice)
    rewrite(paths, lambda _, k: {"EchoTime": f"1.2{k}"})
    assert_holds(read_frames(tmp_path), voxels(4), SHORT_AXIS)


@pytest.mark.parametrize("trigger", [None, 0])
@pytest.mark.parametrize("clock", ["Content", "Acquisition"])
def test_a_cine_without_triggers_follows_the_clock_past_midnight(clock, trigger, tmp_path):
    times = ["235959.9", "235959.95", "000000", "000000.05"]
    paths = write_series(tmp_path, voxels(4), SHORT_AXIS, TriggerTime=trigger)
    rewrite(
        paths,
        lambda frame, _: {
            "InstanceNumber": 3 * frame % 4,
            f"{clock}Date": f"2001010{1 + frame // 2}",
            f"{clock}Time": times[frame],
        },
    )
    frames = read_frames(tmp_path)
    assert_holds(frames, voxels(4), SHORT_AXIS)
    assert "no trigger times" in said_of(frames)


def test_an_order_without_any_clock_is_called_a_guess(tmp_path):
    write_series(tmp_path, voxels(4), SHORT_AXIS, TriggerTime=None, ContentTime="120000")
    assert "guess" in said_of(read_frames(tmp_path))


@pytest.mark.parametrize("spaces", [1, 2])
def test_joining_across_frames_of_reference_is_told_of(spaces, tmp_path):
    paths = write_series(tmp_path, voxels(4), SHORT_AXIS, per_slice=True)
    rewrite(paths, lambda _, k: {"FrameOfReferenceUID": f"2.25.{k * spaces // 7}"})
    assert ("frames of reference" in said_of(read_frames(tmp_path))) == (spaces > 1)


@pytest.mark.parametrize("lost", [None, 3, 11])
@pytest.mark.parametrize(
    ("thick", "count", "is_stated"), [(7, 6, True), (12, 3, True), (8, 9, False)]
)
def test_thicker_slices_are_not_missing_but_missing_ones_are(
    thick, count, is_stated, lost, tmp_path
):
    thicknesses = [4] * 10 + [thick] * (count + 1)
    for k, height in enumerate(np.cumsum(thicknesses)):
        if k != lost:
            fields = {"SliceThickness": thicknesses[k] if is_stated else None}
            save(tmp_path / str(k), voxels()[0, 0], **geometry(np.eye(4), height), **fields)
    said = said_of(read_frames(tmp_path))
    assert "unevenly" in said
    assert "1 slice(s) are missing" in said if lost else "missing" not in said


@pytest.mark.parametrize("is_alone", [False, True])
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (lambda _: geometry(SHORT_AXIS, 0), "9 shows a single slice"),
        (lambda k: geometry([SHORT_AXIS, LONG_AXIS][k], k), "9 are not parallel"),
        (lambda k: geometry(SHORT_AXIS, k) | {"Rows": 5 + k}, "9 differ in size"),
        (lambda _: {}, "9 does not say where"),
        (lambda _: {"SamplesPerPixel": 3}, "9 holds colour"),
        (lambda _: {"Modality": "SEG"}, "9 is a segmentation"),
    ],
)
def test_a_series_that_cannot_serve_is_told_why(fields, reason, is_alone, tmp_path):
    if not is_alone:
        write_series(tmp_path, voxels(3), np.eye(4))
    for k in (0, 1):
        save(tmp_path / f"other{k}", voxels()[0, 0], SeriesNumber=9, **fields(k))
    with pytest.raises(LandmarkError, match=reason):
        read_frames(tmp_path, series="9")
