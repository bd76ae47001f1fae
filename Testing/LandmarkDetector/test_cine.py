import csv

import numpy as np
import pytest
import SimpleITK as sitk

from dicom_files import PATIENT, write_series
from landmark_detector import LandmarkError, detect_cine
from landmark_detector.cohort.cases import detect_in_file
from landmark_detector.core.resources import resource
from landmark_detector.core.scan import Frames, Scan
from landmark_detector.detection.smoothing import smooth_in_time, turns_of
from landmark_detector.io.markups import read_markups
from phantoms import beating, errors_mm, write_cine, write_points


@pytest.fixture
def beat(demo_image):
    frames, points = beating(demo_image, read_markups(resource("Demo", "cardiac-sax.mrk.json")))
    return frames, points, Scan.from_image(demo_image).stored_grid


@pytest.mark.parametrize("seed", range(10))
def test_smoothing_keeps_the_beat_and_drops_jitter_and_a_stray_point(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(18, 35)
    turns = (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / count
    true = (6 * np.cos(2 * np.pi * turns) + 1.5 * np.sin(4 * np.pi * turns))[:, None, None] * (
        1,
        0,
        0,
    )
    radii = np.full((count, 1), 6.0)
    assert np.ptp(smooth_in_time(true, radii, turns)[..., 0]) > 0.97 * np.ptp(true[..., 0])
    noisy = true + rng.normal(0, 0.8, true.shape)
    jitter = np.linalg.norm(noisy - true, axis=2).mean()
    noisy[rng.integers(count)] += 25
    misses = np.linalg.norm(smooth_in_time(noisy, radii, turns) - true, axis=2)
    assert misses.mean() < 0.8 * jitter
    assert misses.max() < 2.5


def test_frames_that_do_not_return_are_not_joined_end_to_start(beat):
    scans = [Scan.from_array(frame, beat[2].index_to_lps) for frame in beat[0]]
    assert turns_of(Frames(tuple(scans)))[-1] == pytest.approx(11 / 12)
    assert turns_of(Frames(tuple(scans[:7])))[-1] < 0.5


def test_points_follow_the_beat_and_its_phases_are_named(beat, cardiac_model, tmp_path):
    frames, points, grid = beat
    path = write_cine(tmp_path / "cine.nii.gz", frames, grid)
    cine = detect_cine(cardiac_model, path, pins={3: {"apex": (1, 2, 3)}})
    assert cine.phases["end-diastole"] in (11, 0, 1)
    assert cine.phases["end-systole"] in (5, 6, 7)
    assert cine.frames[6].size / cine.frames[0].size == pytest.approx(0.82, abs=0.05)
    assert [bool(frame.pins) for frame in cine.frames] == [n == 3 for n in range(12)]
    for number in (0, 2, 6, 9):
        assert errors_mm(cine.frames[number], points[number]).mean() < 5
    with pytest.raises(LandmarkError, match="several frames"):
        cardiac_model.detect(path)


def test_a_blank_frame_is_not_given_its_neighbours_confidence(beat, cardiac_model, tmp_path):
    beat[0][4] = 0
    cine = detect_cine(cardiac_model, sitk.ReadImage(write_cine(tmp_path / "c.nrrd", *beat[::2])))
    assert ["found" in {p.status for p in f.landmarks} for f in cine.frames] == [
        n != 4 for n in range(12)
    ]
    assert cine.messages[0].startswith("In 1 of 12 frames")


def test_the_command_writes_a_file_for_each_frame_and_names_no_patient(beat, command, tmp_path):
    frames, points, grid = beat
    write_series(tmp_path / "Müller 1", frames, grid.index_to_lps, per_slice=True)
    outcome = command("detect", "Müller 1", "--model", "cardiac-sax", "--output", "out")
    assert outcome.returncode == 0, outcome.stderr
    assert "end-systole is frame" in outcome.stdout
    files = sorted((tmp_path / "out" / "Müller 1").glob("*.mrk.json"))
    assert len(files) == 12
    assert np.linalg.norm(read_markups(files[6])["LV_lateral"] - points[6]["LV_lateral"]) < 6
    with (tmp_path / "out" / "landmarks.csv").open(encoding="utf-8") as table:
        assert [row["frame"] for row in csv.DictReader(table)][::6] == list(map(str, range(12)))
    written = [p.read_bytes() for p in (tmp_path / "out").rglob("*") if p.is_file()]
    assert PATIENT[:8].encode() not in b"".join(
        [*written, (outcome.stdout + outcome.stderr).encode()]
    )


@pytest.mark.real_scans
def test_the_published_cine(cardiac_model, real_data):
    folder = real_data / "as_published" / "cine_dicom"
    cine = detect_cine(cardiac_model, folder / "SCD0000301")
    centres = np.loadtxt(
        folder / "SCD0000301_lv_centres.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3, 4)
    )
    assert len(cine.frames) == 20
    for time_ms in (286, 886):
        frame, own = (
            cine.frames[cine.times_ms.index(time_ms)],
            centres[centres[:, 0] == time_ms, 1:],
        )
        assert np.linalg.norm(frame["mitral_centre"].position_lps_mm - own[0]) < 15
        assert np.linalg.norm(frame["apex"].position_lps_mm - own[-1]) < 15
    assert 5 <= cine.phases["end-systole"] <= 8
    assert cine.phases["end-diastole"] in (17, 18, 19, 0)


def test_pins_that_name_no_frame_are_not_passed_over(beat, cardiac_model, tmp_path):
    path = write_cine(tmp_path / "cine.nii.gz", beat[0][:2], beat[2])
    write_points(tmp_path / "frame_001.mrk.json", {"apex": (1, 2, 3)})
    cine = detect_in_file(cardiac_model, path, "cine", None, tmp_path, 1)
    assert [bool(frame.pins) for frame in cine.frames] == [False, True]
    write_points(tmp_path / "frame_0.mrk.json", {"apex": (1, 2, 3)})
    with pytest.raises(LandmarkError, match=r"rename or remove frame_0\.mrk\.json"):
        detect_in_file(cardiac_model, path, "cine", None, tmp_path, 1)
