import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import landmark_detector as ld
from films import write_picture
from landmark_detector.core.geometry import affine, transform, turn_about_z, turn_by
from landmark_detector.core.landmark import as_landmarks
from landmark_detector.core.measurements import parse_measurements
from landmark_detector.registration.points import KINDS

CEPHALOGRAM = ld.load_description("cephalogram")


def towards(start, degrees, mm):
    """Measured from forwards; positive degrees point down, as rows do."""
    return np.add(start, mm * turn_about_z(np.radians(degrees))[:, 0])


def profile(sna=82, snb=80, overjet=3):
    """A face that looks to the right, with a level Frankfort plane."""
    points = {"nasion": np.array([150.0, 100, 0]), "porion": np.array([60.0, 120, 0])}
    points["sella"] = towards(points["nasion"], 173, 70)
    points["orbitale"] = towards(points["porion"], 0, 75)
    points["A_point"] = towards(points["nasion"], 173 - sna, 60)
    points["B_point"] = towards(points["nasion"], 173 - snb, 100)
    points["menton"] = towards(points["nasion"], 97, 120)
    points["gonion"] = towards(points["menton"], 205, 72)
    points["gnathion"] = towards(points["gonion"], 23, 76)
    points["posterior_nasal_spine"] = np.array([100.0, 150, 0])
    points["anterior_nasal_spine"] = towards(points["posterior_nasal_spine"], -4, 50)
    points["lower_incisor"] = np.array([150.0, 180, 0])
    points["upper_incisor"] = towards(points["lower_incisor"], 30, overjet)
    return points


def values_of(points):
    return {
        own.name: own.value for own in ld.measure(CEPHALOGRAM.measurements, as_landmarks(points))
    }


@pytest.mark.parametrize(("sna", "snb", "overjet"), [(82, 80, 3), (79, 84, -2), (80, 80, 0)])
@pytest.mark.parametrize("seed", range(4))
def test_the_challenges_measures_do_not_depend_on_how_the_film_lies(sna, snb, overjet, seed):
    points, rng = profile(sna, snb, overjet), np.random.default_rng(seed)
    forwards, down, _ = points["B_point"] - points["A_point"]
    ab = np.degrees(np.arctan2(down, forwards))
    heights = [
        np.linalg.norm(points[a] - points[b])
        for a, b in [("sella", "gonion"), ("nasion", "menton")]
    ]
    # The mandibular plane falls by 25 degrees, and the palatal plane rises by 4.
    expected = {"SNA": sna, "SNB": snb, "ANB": sna - snb, "ODI": ab - 25 - 4, "APDI": 180 - ab - 4}
    expected |= {"FHI": heights[0] / heights[1], "FHA": 30, "MW": overjet}
    lie = affine(turn_about_z(rng.uniform(0, 7)) * (-1 if seed % 2 else 1, 1, 1))
    moved = {label: transform(lie, at) for label, at in points.items()}
    assert values_of(moved) == pytest.approx(expected, abs=1e-6)


def test_margins_in_the_plane_cover_nine_errors_in_ten():
    rng, points = np.random.default_rng(0), profile(overjet=6)
    truth, radii, covered = values_of(points), rng.uniform(0.5, 1.5, len(points)), []
    for _ in range(1000):
        noise = rng.normal(size=(len(points), 3)) * (1, 1, 0) / np.sqrt(-2 * np.log(0.1))
        noisy = [
            ld.Landmark(label, "found", tuple(at + radius * own), radius)
            for (label, at), radius, own in zip(points.items(), radii, noise, strict=True)
        ]
        readings = ld.measure(CEPHALOGRAM.measurements, noisy)
        covered.append([abs(own.value - truth[own.name]) < own.margin90 for own in readings])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.03)


def test_a_combination_is_absent_with_any_of_its_points():
    values = values_of(profile() | {"B_point": None})
    assert [name for name in values if values[name] is None] == ["SNB", "ANB", "ODI", "APDI"]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"sum": [{"distance": ["a", "b"]}, {"angle": ["a", "b", "c"]}]}, "in one unit"),
        ({"ratio": [{"distance": ["a", "b"]}]}, "two measurements"),
        ({"difference": ["own", "own"]}, "no measurement before it is called 'own'"),
        ({"signed distance": ["a", "b"]}, "A, B, C, D"),
    ],
)
def test_a_bad_combination_is_refused(fields, complaint):
    with pytest.raises(ld.LandmarkError, match=complaint):
        parse_measurements({"own": fields})


def labelled(points):
    return {f"p{n}": at for n, at in enumerate(points)}


def flat_points(rng, count=12):
    return rng.uniform(-50, 50, (count, 3)) * (1, 1, 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_each_kind_is_recovered_in_the_plane_and_drops_an_outlier(kind, seed):
    rng = np.random.default_rng(seed)
    points, scales = flat_points(rng), rng.uniform(0.8, 1.2, 2)
    scales = {"rigid": (1, 1), "similarity": scales[[0, 0]]}.get(kind, scales)
    linear = turn_about_z(rng.uniform(0, 7)) * (*scales, 1)
    linear[:2, :2] += rng.normal(0, 0.05, (2, 2)) * (kind in KINDS[3:])
    true = affine(linear, flat_points(rng, 1)[0])
    planes = [affine(turn_by(rng.normal(size=3)), rng.normal(0, 30, 3)) for _ in range(2)]
    ours, theirs = planes if seed % 2 else (np.eye(4), np.eye(4))
    moved = transform(true, points)
    moved[3, :2] += 30
    sides = labelled(transform(ours, points)), labelled(transform(theirs, moved))
    found = ld.register_points(*sides, kind, planes=(ours, theirs) if seed % 2 else None)
    assert found.outliers == ["p3"]
    probes = flat_points(rng) / 3
    probes, expected = transform(ours, probes), transform(theirs @ true, probes)
    np.testing.assert_allclose(found.map_points(probes), expected, atol=1e-4)
    np.testing.assert_allclose(found.map_back(expected), probes, atol=1e-4)
    mapping = ld.to_itk(found)
    np.testing.assert_allclose(list(map(mapping.TransformPoint, probes)), expected, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_flipped_film_is_not_turned_over_through_the_third_axis(kind):
    points = flat_points(np.random.default_rng(0))
    found = ld.register_points(labelled(points), labelled(points * (-1, 1, 1)), kind)
    assert np.linalg.det(found.matrix[:2, :2]) > 0
    assert found.matrix[2].tolist() == [0, 0, 1, 0]
    assert "flipped" in found.messages[0]
    undone = ld.register_points(labelled(points), labelled(points * (-1, 1, 1)), "affine")
    assert [own.status == "doubtful" for own in (found, undone)] == [True, False]


def test_two_points_fix_a_turn_in_the_plane_and_a_line_no_affine_map():
    line = np.outer(range(4), (10, 0, 0))
    found = ld.register_points(labelled(line[:2]), labelled(line[:2, [1, 0, 2]]))
    np.testing.assert_allclose(found.matrix[:3, :3], turn_about_z(np.pi / 2), atol=1e-9)
    with pytest.raises(ld.LandmarkError, match="one line"):
        ld.register_points(labelled(line), labelled(line), "affine")


def test_the_challenges_download_becomes_data_sets(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 30, (2, 19, 2))
    for name, part in (("001", "TrainingData"), ("151", "Test1Data")):
        film = np.eye(40, dtype=np.uint8)
        write_picture(tmp_path / f"in/RawImage/RawImage/{part}/{name}.bmp", film)
        for doctor, own in zip(("400_junior", "400_senior"), pixels, strict=True):
            (folder := tmp_path / "in/AnnotationsByMD" / doctor).mkdir(parents=True, exist_ok=True)
            lines = [*(f"{x},{y}" for x, y in own), *"12332112"]
            (folder / f"{name}.txt").write_text("\r\n".join(lines))

    def convert(output):
        script = Path(__file__).resolve().parents[2] / "tools/isbi_dataset.py"
        words = [sys.executable, script, tmp_path / "in", tmp_path / output]
        return subprocess.run(words, capture_output=True, text=True, check=False).stderr

    assert not convert("out")
    dataset = ld.load_dataset(tmp_path / "out/test1")
    [case], labels = dataset.cases, list(CEPHALOGRAM.definitions)
    indices = case.read_scan().grid.to_index(case.points_in_order(labels))
    np.testing.assert_allclose(indices[:, :2], pixels.mean(axis=0), atol=1e-9)
    assert (case.name, len(dataset.about.measurements)) == ("151", 8)
    assert case.read_scan().grid.spacing_mm[0] == 0.1
    assert "not empty" in convert("out")
    (folder / "151.txt").write_text("1,2\n3,4")
    assert "151.txt: it has 2 points" in convert("again")
    assert not list((tmp_path / "again").rglob("*.bmp"))
