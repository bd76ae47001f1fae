import json

import numpy as np
import pytest

from landmark_detector import Landmark, LandmarkError, read_landmarks, read_pins
from landmark_detector.core.geometry import Grid
from landmark_detector.core.labels import known_labels, pair_labels
from landmark_detector.detection.corrections import pins_by_label
from landmark_detector.io.export import export_points
from landmark_detector.io.markups import read_markups, write_markups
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
    "bare.fcsv": RAS_ROWS.format(""),
    "titled.fcsv": f"Skull 12, left side\nid,x,y,z,ow,ox,oy,oz\n{RAS_ROWS.format('')}End,,,,,,,",
    "floats.fcsv": f"{HEAD}LPS\n" + ROWS.format(",2.0,0.0").replace("1,1,0", "1.0,TRUE,0.0e+00"),
    "joined.fcsv": f"{HEAD}LPS\n{ROWS.split()[0]}\n{HEAD}RAS\n{RAS_ROWS.splitlines()[1]}",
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


def saved(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "label,l,p,s,defined\na,1.5,-20,3,1.0\nb,0,0,0,0.0\nc,0,0,0,No"),
        ("a.csv", "label;l_um;p_um;s_um\na;1\xa0500;-20 000;3'000"),
        ("a.csv", "label,l\uff08µm\uff09,p (µm),s (µm)\na,1500,-20000,3000"),
        ("a.csv", "label,l,p,s,Unit\na,1500,-20000,3000,µm"),
        ("a.csv", "label;l;p;s\na;1,500;-20,000;3,000"),
        ("a.csv", "label,l,p,s\na,1.500,-20,3"),
        ("a.csv", "case,label,l,p,s\nx,a,1.5,-20,3\nTotal,4,1.5,-20,3\nMean:,,1,2,3\nA note"),
        ("a.csv", "case,label,l,p,s\naverage,a,1.5,-20,3"),
        ("a.fcsv", f'{HEAD}LPS\n1, 1.5, -20, 3, 0, 0, 0, 1, 1, 1, 0, "a", "b, c", , 2, 0'),
    ],
)
def test_numbers_flags_and_extra_rows_as_spreadsheets_leave_them(name, text, tmp_path):
    points = read_markups(saved(tmp_path, name, text))
    assert {label: at.tolist() for label, at in points.items()} == {"a": [1.5, -20, 3]}


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.tsv", "label\tl_um\tp_um\ts_um\na\t1,500\t-20,250\t300", "1,500 may mark decimals or"),
        ("a.csv", "label;l_um;p_um;s_um\na;1.500;-20.250;300", "1.500 may mark decimals or"),
        ("a.csv", 'label,l,p,s\na,12,40,"1,006"', "1,006 may mark decimals or"),
        ("a.csv", 'label,l,p,s,desc\na,1,2,3,"tip\nb,4,5,6,', "row 2 opens a quotation mark"),
        ("a.csv", "label,l,p,s,defined\na,0,0,0,FALSCH", "row 2: 'defined' must be 1 or 0"),
        ("a.csv", "label,l,p,s,unit\na,1,2,3,voxel", "row 2: the unit 'voxel'"),
        ("a.csv", "label,l_mm,p_mm,s_mm,unit\na,1,2,3,cm", "row 2: the unit 'cm'"),
        ("a.fcsv", "# CoordinateSystem = LPS\na,1,2,3", "Slicer reads it as RAS"),
        ("a.fcsv", "label,l,p,s\na,1,2,3", "Slicer reads it as RAS"),
        ("a.fcsv", "Only a title", "no line holds a point"),
        ("a.fcsv", "a 1 2 3\nb,1,2,3", "line 1 has too few"),
        ("a.fcsv", "a,1,2,3\nb,?,?,?", "line 2: .* not three numbers"),
        ("a.fcsv", "a,1,NA,3\nb,1,2,3", "line 1: .* not three numbers"),
        ("a.fcsv", f"{HEAD}LPS\n1,1,2,3,0,0,0,1,1,1,0,a,,,NA,NA", "not a position status"),
        ("a.csv", "case,label,l,p,s\nx,a,1,2,3\n,b,4,5,6", "row 3: the point has no case"),
        ("a.csv", "case,label,l,p,s\nx,a,1,2,3\ny,a,4,5,6", r"several cases \(x, y\)"),
        ("a.fcsv", "\r\n", "the file is empty"),
        ("a.fcsv", "a,1,5,2,25,3", "line 1 has its fields out of place"),
        ("a.fcsv", f"{HEAD}LPS\n1;1,5;2;3;0;0;0;1;1;1;0;a", "save it with commas"),
        ("a.xlsx", "PK", "save the points as"),
        ("a.json", '{"markups": [{"type": "Curve"}]}', "holds a 'Curve'"),
        ("a.json", '{"markups": [],}', r"line 1.* near .*\[\],}"),
        ("a.json", '{"markups": [{"controlPoints": [{"label": 0, "position": ["?"]}]}]}', "of '0'"),
    ],
)
def test_what_would_be_misread_or_lost_is_refused(name, text, complaint, tmp_path):
    with pytest.raises(LandmarkError, match=complaint):
        read_markups(saved(tmp_path, name, text))


def test_pins_come_from_all_spellings_of_their_case_and_status(tmp_path):
    text = (
        "case,label,status,l,p,s,description\n"
        "Zoë,a,Found,1,2,3\n"
        "zoë,b,corrected,1,2,3\n"
        "ZOË,c,Accepted,1,2,3\n"
        "Zoë,d,,1,2,3,found\xa0at LPS  1 2 3\n"
        "C:\\scans\\other.nii.gz,e,,1,2,3\n"
    )
    path = saved(tmp_path, "a.csv", text)
    pins = read_pins(path, "Zoe\u0308")
    assert [(pin.label, pin.status) for pin in pins] == [("b", "corrected"), ("c", "accepted")]
    assert [pin.label for pin in read_pins(path, "other")] == ["e"]
    with pytest.raises(LandmarkError, match="no points for third, only for Zoë"):
        read_pins(path, "third")


def test_x_y_z_outside_the_scan_are_not_taken_for_lps(tmp_path):
    path = saved(tmp_path, "a.csv", "label,x,y,z\na,1,2,30")
    with pytest.raises(LandmarkError, match="outside the scan either way"):
        read_pins(path, grid=Grid((4, 4, 4), np.eye(4)))


def test_pasted_labels_pair_with_typed_ones():
    known = ["1", "C1-tip", "Gerdy's tubercle", "1.5"]
    pasted = ["1.0", "C1\u2013tip\u200b", "Gerdy\u2019s\xa0tubercle", "1.50"]
    assert known_labels(known, {"a": pasted}) == {"a": [*known[:3], "1.50"]}


def fcsv_of(*rows):
    return f"{HEAD}LPS\n" + "".join(f"id,{at},0,0,0,1,1,1,0,{label},,\n" for label, at in rows)


def markup(kind, *labels):
    points = [{"label": label, "position": [n, 2, 3]} for n, label in enumerate(labels)]
    return {"type": kind, "controlPoints": points}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.fcsv", fcsv_of(("", "1,2,3"), ("", "NA,NA,NA"), ("", "4,5,6"))),
        ("a.fcsv", fcsv_of(("NA", "1,2,3"), ("NA", "nan,nan,nan"), ("NA", "4,5,6"))),
        ("a.fcsv", "Title,,,,,\n,-1,-2,3\n,NA,NA,NA\n,-4,-5,6"),
        ("a.csv", "label,l,p,s\n,-,-,-\nSkull\n,1,2,3\n,NA,NA,NA\n,4,5,6"),
        ("a.csv", "case,label,l,p,s\nx,,1,2,3\nx,,,,\nx,,4,5,6\nA note,,,,"),
        (
            "a.json",
            '{"markups": [{"controlPoints": [{"position": [1, 2, 3]}, '
            '{"position": ["NA", null, NaN]}, {"label": "", "position": [4, 5, 6]}]}]}',
        ),
    ],
)
def test_points_without_labels_are_numbered_with_the_missing_ones(name, text, tmp_path):
    points = read_landmarks(saved(tmp_path, name, text))
    assert [(point.label, point.position_lps_mm) for point in points] == [
        ("1", (1, 2, 3)),
        ("2", None),
        ("3", (4, 5, 6)),
    ]


@pytest.mark.parametrize(
    ("labels", "second"), [(("F-1", "", "F-3"), "2"), (("F-1", "", "F-4"), "unlabelled 2")]
)
def test_a_place_is_a_label_only_where_the_others_count_alike(labels, second, tmp_path):
    path = saved(tmp_path, "a.fcsv", fcsv_of(*((label, "1,2,3") for label in (*labels, "NA"))))
    assert list(read_markups(path)) == [labels[0], second, labels[2], "NA"]


def test_every_kind_of_markup_gives_its_points(tmp_path):
    markups = [
        markup("Curve", "c-1", "c-2"),
        markup("Fiducial", "a"),
        markup("Curve", "c-1", ""),
        markup("Angle", "A", "b"),
    ]
    path = saved(tmp_path, "a.json", json.dumps({"markups": markups}))
    labels = ["a", "c-1", "c-2", "Curve_2-1", "Curve_2-2", "Angle_1-1", "b"]
    assert list(read_markups(path)) == [pin.label for pin in read_pins(path)] == labels
    path = saved(tmp_path, "a.json", json.dumps({"markups": [markup("Line", "L-1", "L-2")]}))
    assert list(pins_by_label(read_pins(path), ["1", "2"])) == ["1", "2"]


def test_a_line_never_stands_in_for_numbered_points_that_a_list_lacks(tmp_path):
    markups = [markup("Fiducial", "F-3"), markup("Line", "L-1", "L-2")]
    pins = read_pins(saved(tmp_path, "a.json", json.dumps({"markups": markups})))
    with pytest.raises(LandmarkError, match="no landmark 'L 1'"):
        pins_by_label(pins, ["1", "2", "3"])


def test_a_line_saved_in_a_result_is_read_but_pins_nothing(tmp_path):
    path = tmp_path / "a.mrk.json"
    pin = Landmark("2", "corrected", (4, 5, 6), pinned=True)
    write_markups(path, [Landmark("1", "found", (1, 2, 3), 4.0), pin])
    markups = [*json.loads(path.read_text())["markups"], markup("Line", "L-1", "L-2")]
    path.write_text(json.dumps({"markups": markups}))
    labels = [point.label for point in read_landmarks(path)]
    assert labels == known_labels(["1", "2"], {"a": labels})["a"] == ["1", "2", "L-1", "L-2"]
    assert read_pins(path) == [pin]


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        ("ape_LM-1 semi-1", "pan_LM-1 semi-1", "1 semi-1"),
        ("semi-1 m01_fixed-1", "semi-1 m02_fixed-1", "semi-1 fixed-1"),
        ("m1_LM-1 m1_SL-1", "m2_LM-1 m2_SL-1", "1 SL-1"),
        ("LM-1 m1_semi-1", "LM-1 m2_semi-1", "LM-1 semi-1"),
        ("1 semi-1", "m2_LM-1 semi-1", "1 semi-1"),
        ("1 L-1", "F-1 L-1", "1 L-1"),
    ],
)
def test_a_specimens_name_does_not_count_beside_another_series(first, second, common):
    paired = pair_labels({"a": first.split(), "b": second.split()})
    assert paired == {"a": common.split(), "b": common.split()}
    assert known_labels(common.split(), {"b": second.split()}) == {"b": common.split()}


@pytest.mark.parametrize(
    "lists",
    [
        ["L-1 T-1", "L-1 C-1"],
        ["left_rib-1 T-1", "right_rib-1 T-1"],
        ["c1_body-1 c2_body-1", "c2_body-1 c3_body-1"],
        ["upper_arch-1 T-1", "upper_arch-1 T-1", "lower_arch-1 T-1", "lower_arch-1 T-1"],
        ["LM-1 semi-1 extra-3", "LM-1 LM-3 semi-1"],
        ["m1_LM-1 semi-1", "m1_LM-1 semi-1"],
    ],
)
def test_series_that_name_anatomy_stay_as_they_are(lists):
    named = {str(n): labels.split() for n, labels in enumerate(lists)}
    assert pair_labels(named) == named
