import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import landmark_detector as ld
from landmark_detector.core.geometry import affine, transform
from landmark_detector.core.landmark import SIGMAS_PER_RADIUS, as_landmarks
from landmark_detector.core.resources import resource
from landmark_detector.core.scan import Scan
from phantoms import ring_heart, write_dataset

DEMO = resource("Demo", "cardiac-sax.nii.gz")
MEASUREMENTS = ld.load_description("cardiac-sax").measurements


def moved_heart(seed):
    """Every second one is mirrored."""
    rng, (labels, grid, points) = np.random.default_rng(seed), ring_heart()
    move = affine(
        Rotation.random(random_state=rng).as_matrix() * (-1) ** seed, rng.normal(0, 50, 3)
    )
    landmarks = as_landmarks({label: transform(move, np.array(at)) for label, at in points.items()})
    return Scan.from_array(labels, move @ grid.index_to_lps), landmarks


@pytest.mark.parametrize("seed", range(4))
def test_the_standard_planes_show_the_chambers_that_they_are_named_for(seed):
    scan, landmarks = moved_heart(seed)

    def pixels_of(value):
        views = ld.heart_views(Scan(scan.voxels == value, scan.grid.index_to_lps), landmarks)
        middles = {n: sitk.GetArrayFromImage(v)[v.GetDepth() // 2] for n, v in views.items()}
        return {name: np.argwhere(plane > 0.99) for name, plane in middles.items()}

    right, left = pixels_of(1), pixels_of(3)
    assert not len(right["two_chamber"])
    for name in ("short_axis", "four_chamber"):
        assert right[name].mean(axis=0)[1] < left[name].mean(axis=0)[1] - 15
    np.testing.assert_allclose(np.ptp(left["short_axis"], axis=0), 20, atol=2)
    np.testing.assert_allclose(np.ptp(left["two_chamber"], axis=0), (20, 35), atol=2)
    np.testing.assert_allclose(np.ptp(left["four_chamber"], axis=0), (35, 20), atol=2)


@pytest.mark.parametrize("seed", range(4))
def test_aha_segments_lie_where_the_standard_puts_them(seed):
    (labels, grid, _), found = ring_heart(), ld.aha_segments(*moved_heart(seed), myocardium=2)
    np.testing.assert_array_equal(found.labels > 0, labels == 2)
    # Degrees from the lateral wall towards the anterior one, and the height.
    expected = {n + 1: (90 + 60 * n, 70) for n in range(6)} | {
        n + 7: (90 + 60 * n, 45) for n in range(6)
    }
    expected |= {n + 13: (90 + 90 * n, 20) for n in range(4)}
    for value, (degrees, height) in expected.items():
        x, y, z = transform(grid.index_to_lps, np.argwhere(found.labels == value)[:, ::-1]).mean(0)
        assert abs((np.degrees(np.arctan2(-y, x)) - degrees + 180) % 360 - 180) < 3
        assert z == pytest.approx(height, abs=1)
    assert set(np.argwhere(found.labels == 17)[:, 0]) == {1, 2}
    assert found.names[9] == "9 mid inferoseptal"


@pytest.mark.parametrize("name", ["cardiac-sax", "neck-ct"])
def test_a_scan_in_the_mean_pose_has_its_points_at_the_mean_shape(name, command, tmp_path):
    scan, model = resource("Demo", f"{name}.nii.gz"), ld.load_model(name)
    assert command("views", scan, "--model", name, "--output", ".").returncode == 0
    again = model.detect(tmp_path / f"{name}_mean_pose.nrrd")
    expected = transform(affine(again.pose[:3, :3] @ again.rotation.T), model.anatomy.mean_shape_mm)
    assert np.linalg.norm(again.points_lps_mm - expected, axis=1).mean() < 5
    mapping = sitk.ReadTransform(tmp_path / f"{name}_mean_pose.tfm")
    back = [mapping.TransformPoint(point) for point in again.points_lps_mm.tolist()]
    assert np.linalg.norm(back - model.detect(scan).points_lps_mm, axis=1).mean() < 3
    assert (tmp_path / f"{name}_four_chamber.nrrd").exists() == (name == "cardiac-sax")


@pytest.mark.parametrize("name", ["detect", "views"])
def test_pins_that_nobody_moved_are_pointed_out(name, command):
    given = resource("Demo", "cardiac-sax.nii.gz"), "--model", "cardiac-sax", "--output"
    assert command("detect", *given, "first").returncode == 0
    run = command(name, *given, "again", "--pins", "first/cardiac-sax.mrk.json")
    assert run.returncode == 0
    assert "no point that a person placed or moved" in run.stdout + run.stderr


def test_values_statuses_and_absence():
    points = ring_heart()[2]
    length, angle = ld.measure(MEASUREMENTS, as_landmarks(points))
    assert (length.value, length.margin90, length.status) == (80, None, "corrected")
    assert angle.value == pytest.approx(120, abs=0.1)
    length, angle = ld.measure(MEASUREMENTS, as_landmarks(points | {"RV_insertion_inferior": None}))
    assert (length.value, angle.value, angle.status) == (80, None, "absent")


def test_margins_cover_nine_tenths_of_round_errors():
    rng, points = np.random.default_rng(0), ring_heart()[2]
    truth, radii = ld.measure(MEASUREMENTS, as_landmarks(points)), rng.uniform(1, 5, len(points))
    covered = []
    for _ in range(1000):
        noisy = [
            ld.Landmark(label, "found", tuple(rng.normal(at, radius / SIGMAS_PER_RADIUS)), radius)
            for (label, at), radius in zip(points.items(), radii, strict=True)
        ]
        pairs = zip(ld.measure(MEASUREMENTS, noisy), truth, strict=True)
        covered.append([abs(found.value - true.value) < found.margin90 for found, true in pairs])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.03)


def test_a_cohorts_table_takes_in_corrections(tmp_path):
    def length():
        ld.detect_cohort("cardiac-sax", [DEMO], tmp_path, pictures=False)
        return next(csv.DictReader((tmp_path / "measurements.csv").open()))

    before, path = length(), tmp_path / "cardiac-sax.mrk.json"
    document = json.loads(path.read_text())
    placed = {point["label"]: point for point in document["markups"][0]["controlPoints"]}
    placed["apex"]["position"] = np.add(placed["mitral_centre"]["position"], (0, 30, 40)).tolist()
    path.write_text(json.dumps(document))
    assert (before["measurement"], before["status"], before["unit"]) == ("LV length", "found", "mm")
    assert 0 < float(length()["margin90"]) < float(before["margin90"])
    assert float(length()["value"]) == pytest.approx(50)


def test_a_data_set_defines_its_own(command, tmp_path):
    folder = write_dataset(tmp_path / "balls", range(2))
    fields = {"=gap": {"distance": ["Top", "bottom"]}, "typo": {"distance": ["top", "botom"]}}
    (folder / "dataset.json").write_text(json.dumps({"measurements": fields}))
    assert "no landmark 'botom'" in command("measure", folder, "--output", "a.csv").stderr
    rows = list(csv.DictReader((tmp_path / "a.csv").open()))
    assert [row["measurement"] for row in rows] == ["'=gap"] * 2
    assert all(40 < float(row["value"]) < 60 for row in rows)


@pytest.mark.parametrize(
    "fields",
    [
        [],
        {"a": []},
        {"a": {"angle": ["x", "y"]}},
        {"a": {"distance": "xy"}},
        {"a": {"area": ["x", "y"]}},
        {"a": {"distance": [1, []]}},
    ],
)
def test_malformed_measurements_are_named(fields, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"measurements": fields}))
    with pytest.raises(ld.LandmarkError, match=r"a\.json: .*measurement"):
        ld.load_description(tmp_path / "a.json")
