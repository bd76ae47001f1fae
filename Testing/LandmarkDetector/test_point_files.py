import json

import numpy as np
import pytest

from landmark_detector import Landmark, LandmarkError, read_pins
from landmark_detector.files.export import export_points
from landmark_detector.files.markups import read_markups, write_markups
from landmark_detector.labels import known_labels, pair_labels
from phantoms import write_points

POINTS = {"apex": (1.5, -20.25, 3), "base, left": (-4, 5, 1006.5)}
HEAD = "# Markups fiducial file version = 5.6\n# CoordinateSystem = "
ROWS = '1,1.5,-20.25,3,0,0,0,1,1,1,0,apex,,{0}\n2,-4,5,1006.5,0,0,0,1,1,1,0,"base, left",,{0}\n'
RAS_ROWS = ROWS.replace("1.5,-20.25", "-1.5,20.25").replace("-4,5", "4,-5")
SAME_POINTS = {
    "lps.fcsv": f"{HEAD}LPS\n{ROWS.format(',2,0')}",
    "ras.fcsv": f"{HEAD}RAS\n{RAS_ROWS.format('')}",
    "numbered.fcsv": f"{HEAD}0\n{RAS_ROWS.format('vtkMRMLScalarVolumeNode1')}",
    "windows.fcsv": f"\ufeff{HEAD}1\n{ROWS.format('')}\n".replace("\n", "\r\n"),
    "stray.fcsv": f"{HEAD}LPS\n" + ROWS.format("\r,2,0"),
    "unplaced.fcsv": f"{HEAD}LPS\n{ROWS.format(',2,0')}3,0,0,0,0,0,0,1,1,1,0,x,,,0,0\n",
    "slicer3.fcsv": '# name = L\napex,-1.5,20.25,3,1,1\n"base, left",4,-5,1006.5,1,1\n',
    "slicer.csv": 'label,l,p,s,defined\napex,1.5,-20.25,3,1\n"base, left",-4,5,1006.5,1\n'
    "x,0,0,0,0\n",
    "german.csv": "Punkte\n\nName;R;A;S;\napex;-1,5;20,25;3;\n;;;;\nbase, left;4;-5;1.006,5;\n"
    "x;;;;\nTotal;1;2;3",
    "units.tsv": "S (cm)\tL [um]\tp_mm\tLandmark\n0.3\t1.5E3\t\u221220.25\t apex\n"
    "100.65\t-4000\t5\tbase, left",
    "cases.csv": "case,label,l_mm,p_mm,s_mm\r\na,apex,1.5,-20.25,3\r\n"
    'a,"base, left",-4,5,1006.5\r\n',
}


@pytest.mark.parametrize("name", SAME_POINTS)
def test_files_as_people_save_them_give_the_same_points(name, tmp_path):
    (tmp_path / name).write_bytes(SAME_POINTS[name].encode())
    points = read_markups(tmp_path / name)
    assert list(points) == list(POINTS)
    np.testing.assert_allclose(list(points.values()), list(POINTS.values()))


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.csv", "label,x,y,z\na,1,2,3", "could be LPS or RAS"),
        ("a.csv", "label,l,p,s\na,1,5,2,5,3,5", "row 2 has more fields"),
        ("a.csv", "label;l;p;s\na;1,5;2;3\nb;1.234;2;3", "row 3: the numbers mix"),
        ("a.csv", "label,l,p,s\na,1,,3", "row 2: .* not three numbers"),
        ("a.csv", "a,1,2,3", "no header row"),
        ("a.csv", "label,l,p,s\na,1,2,3\na,1,2,4", "two points have the label 'a'"),
        ("a.csv", "label,l,p,s\nsp\xe4t,1,2,3", "not UTF-8"),
        ("a.fcsv", f"{HEAD}2\n", "must be LPS or RAS"),
        ("a.fcsv", f"{HEAD}LPS\n1,1,5,2,5,3,5,0,0,0,1,1,1,0,a,,,2,0", "line 3"),
        ("a.fcsv", f"{HEAD}LPS\n1,1,2,3", "line 3 has too few"),
        ("a.json", '{"markups": 7}', "not a Slicer markups file"),
        ("a.json", '{"markups": [{"controlPoints": [{"position": [0, 0, 0]}]}]}', "no label"),
        ("a.json", '{"markups": [{"controlPoints": [{"label": "a", "position": [0]}]}]}', "finite"),
    ],
)
def test_what_is_ambiguous_or_broken_names_its_cause(name, text, complaint, tmp_path):
    (tmp_path / name).write_bytes(text.encode("latin-1"))
    with pytest.raises(LandmarkError, match=complaint):
        read_markups(tmp_path / name)


@pytest.mark.parametrize("name", [*SAME_POINTS, "a.mrk.json"])
def test_mutated_files_give_points_or_a_message(name, tmp_path):
    path, rng, refusals = tmp_path / name, np.random.default_rng(0), 0
    write_points(path, POINTS)
    whole = SAME_POINTS.get(name, path.read_text()).encode()
    for _ in range(150):
        start = rng.integers(len(whole))
        junk = bytes(rng.choice(list(b'\0\n\r",;#-.e9[]{}:\xff'), rng.integers(3)).tolist())
        path.write_bytes(whole[:start] + junk + whole[start + rng.integers(4) :])
        try:
            assert np.isfinite(list(read_markups(path).values())).all()
        except LandmarkError:
            refusals += 1
    assert 0 < refusals < 150


def test_ras_and_micrometres_become_lps_millimetres(tmp_path):
    path = tmp_path / "a.mrk.json"
    write_points(path, {"a": (1000, 2000, 3000)}, coordinateSystem="RAS", coordinateUnits="um")
    np.testing.assert_allclose(read_markups(path)["a"], (-1, -2, 3))


@pytest.mark.parametrize("seed", range(5))
def test_markups_keep_positions_and_tell_a_persons_points_from_ours(seed, tmp_path):
    path = tmp_path / "a.mrk.json"
    a, b, c, d = map(tuple, np.random.default_rng(seed).normal(0, 200, (4, 3)).tolist())
    pins = [
        Landmark('Spitze "ä", 心', "corrected", c, pinned=True),
        Landmark("=1+1", "accepted", d, pinned=True),
        Landmark("gone", "absent", pinned=True),
    ]
    ours = [
        Landmark("a", "found", a, 3.0),
        Landmark("b", "doubtful", b, 9.0),
        Landmark("c", "absent"),
    ]
    write_markups(path, ours + pins)
    np.testing.assert_array_equal(list(read_markups(path).values()), [a, b, c, d])
    assert read_pins(path) == pins

    document = json.loads(path.read_text(encoding="utf-8"))
    document["markups"][0]["controlPoints"][1]["position"][2] += 0.01
    path.write_text(json.dumps(document))
    assert [(pin.label, pin.status) for pin in read_pins(path)][:2] == [
        ("b", "corrected"),
        (pins[0].label, "corrected"),
    ]


def test_only_a_persons_rows_of_our_table_are_pins(tmp_path):
    points = [
        Landmark("a", "found", (1, 2, 3), 4.0),
        Landmark("b", "corrected", (4, 5, 6), pinned=True),
    ]
    export_points(tmp_path / "a.csv", "case", [points])
    assert read_pins(tmp_path / "a.csv") == points[1:]


def test_default_labels_numbers_and_letter_case_pair_up():
    lists = {
        "a": ["F-1", "F-2", "Apex"],
        "b": ["skull12-2", "skull12-1", "apex "],
        "c": ["01", "F_1-2", "Apex"],
    }
    assert pair_labels(lists) == {
        "a": ["1", "2", "Apex"],
        "b": ["2", "1", "Apex"],
        "c": ["1", "2", "Apex"],
    }
    assert known_labels(["LM1", "2"], {"a": ["lm01", "F-2", "x"]}) == {"a": ["LM1", "2", "x"]}


def test_prefixes_that_tell_points_apart_are_kept():
    lists = {"a": ["L-1", "T-1"], "b": ["T-1", "T-2"], "c": ["l-1"]}
    assert pair_labels(lists) == {"a": ["L-1", "T-1"], "b": ["T-1", "T-2"], "c": ["L-1"]}


@pytest.mark.parametrize("labels", [["1", "01"], ["a", "A"], ["F-1", "1"]])
def test_labels_that_collide_are_named(labels):
    with pytest.raises(LandmarkError, match=f"case x: the labels '{labels[0]}' and '{labels[1]}'"):
        pair_labels({"case x": labels})


@pytest.mark.real_scans
def test_published_markups(real_data):
    folder = real_data / "as_published" / "markups"
    points = {path.name: read_markups(path) for path in sorted(folder.iterdir())}
    assert [len(placed) for placed in points.values()] == [55, 32, 41, 41, 32]
    np.testing.assert_allclose(points["4074_S_lm1.fcsv"]["1"], (-10.2321648, -3.71826, 6.6954888))
    old, new = (points[f"Gorilla_template_LM1.{suffix}"] for suffix in ("fcsv", "json"))
    assert list(old) == list(new)
    np.testing.assert_allclose(list(old.values()), list(new.values()), atol=1e-3)
