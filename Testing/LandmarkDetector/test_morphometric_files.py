"""The point files of morphometric programs, and exporting cohorts to them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from landmark_detector import (
    Landmark,
    LandmarkError,
    export_cohort,
    load_dataset,
    read_landmarks,
    read_pins,
)
from landmark_detector.cli import main
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.records import ModelIdentity, Record
from landmark_detector.core.curves import Curve
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.markups import read_point_list, read_point_lists, write_markups

AMIRA = (
    "# Avizo 3D ASCII 2.0\n\ndefine Markers 3\n\nParameters {\n NumSets 1,\n"
    ' ContentType "LandmarkSet"\n}\n\nMarkers { float[3] Coordinates } @1\n\n'
    "# Data section follows\n@1\n1.5e+000 2 3 \n9999 9999 9999\n4 5 6\n"
)
ALIKE = {
    "a.tps": "LM3=3\n1.5 2 3\nNA NA NA\n4 5 6\nID=0\n",
    "b.TPS": "lm=3\r\n3,0 4 6\r\n-1 -1 -1\r\n8\t10\t12\r\n\r\nSCALE=0,5\r\n",
    "a.pts": "Version 1.0\n3\nS000 1.5 2 3\nS001 9999 9999 9999\nS002  4e0 5 6 \n",
    "a.pp": '<!DOCTYPE PickedPoints><PickedPoints><point name="0" z="3" y="2" x="1.5"/>'
    '<point name="1" active="0" x="0" y="0" z="0"/><point name="2" x="4" y="5" z="6"/>'
    "</PickedPoints>",
    "a.landmarkAscii": AMIRA,
}
CORNERS = np.array([[1.5, 2, 3], [4, 5, 6], [9, 0, 1], [0, 8, 0]])


def saved(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return folder / name


def positions(landmarks):
    return {point.label: point.position_lps_mm for point in landmarks}


def mesh(corners, **fields):
    return SurfaceScan(Surface(corners, np.array([[0, 1, 2], [0, 1, 3]]), **fields))


def with_scans(folder, *cases):
    (folder / "images").mkdir(parents=True)
    for case in cases:
        sitk.WriteImage(sitk.Image(12, 12, 12, sitk.sitkUInt8), folder / "images" / f"{case}.nrrd")
    return folder


@pytest.mark.parametrize("name", ALIKE)
def test_each_format_gives_points_numbered_from_one_in_the_frame_of_the_mesh(name, tmp_path):
    path = saved(tmp_path, name, ALIKE[name])
    assert positions(read_landmarks(path)) == {"1": (1.5, 2, 3), "2": None, "3": (4, 5, 6)}
    turned = read_pins(path, "any", mesh(CORNERS * (-1, -1, 1)))
    assert positions(turned) == {"1": (-1.5, -2, 3), "3": (-4, -5, 6)}
    with pytest.raises(LandmarkError, match="off the surface"):
        read_landmarks(path, "any", mesh(CORNERS * 10))


@pytest.mark.parametrize("is_ras", [False, True])
def test_where_both_frames_fit_the_mesh_files_own_counts_but_a_table_must_say(is_ras, tmp_path):
    square = mesh(
        np.array([[5.0, 5, 0], [-5, -5, 0], [5, -5, 0], [-5, 5, 0]]), is_stored_in_ras=is_ras
    )
    [point] = read_landmarks(saved(tmp_path, "a.tps", "LM3=1\n1 2 0"), "", square)
    assert point.position_lps_mm == ((-1, -2, 0) if is_ras else (1, 2, 0))
    with pytest.raises(LandmarkError, match="could be LPS or RAS"):
        read_landmarks(saved(tmp_path, "a.csv", "label,x,y,z\na,1,2,0"), "", square)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.tps", "LM3=2\n1 2\n3 4", "line 2: the point has 2 coordinates"),
        ("a.tps", "LM=2\n1 2\n3 4", "2 coordinates that may be pixels"),
        ("a.tps", "LM3=2\n1 2 3\nID=a", "line 1 announces 2 points, but 1 follow"),
        ("a.tps", "LM3=1\n1 NA 3", "not three numbers"),
        ("a.tps", "LM3=1\n1 2 3\nSCALE=0", "no size"),
        ("a.tps", "LM3=1\n1 2 3\nID=a\n" * 2, "no ID or IMAGE of its own"),
        ("a.tps", "1 2 3", "not a TPS file"),
        ("a.pts", "Version 1.0\n2\nS000 1 2 3", "announces 2 points"),
        ("a.pts", "1\n1.5 2.5 3.5 0 255 255 255", "more than a name and three numbers"),
        ("a.pts", "Version 1.0", "lacks the count"),
        ("a.pp", "<PickedPoints><point", "not valid XML"),
        ("a.pp", '<PickedPoints><point name="a"/></PickedPoints>', "point 1: .* not three"),
        ("a.landmarkAscii", AMIRA[:-6], "announces 3 points, but 2"),
        ("a.landmarkAscii", AMIRA + "Markers { float[3] Coordinates2 } @2", "2 sets"),
        ("a.txt", "ID\tx1\ty1\tz1\na\t1\t2", "row 2: it has 3 fields"),
    ],
)
def test_a_damaged_file_gets_one_line(name, text, complaint, tmp_path):
    with pytest.raises(LandmarkError, match=complaint):
        read_landmarks(saved(tmp_path, name, text))


def test_curves_and_patches_are_semilandmarks(tmp_path):
    rows = "".join(f"{n} 1 2 3\n" for n in ("S000", "C000-000", "C000-001", "P000-000"))
    pts = read_point_list(saved(tmp_path, "a.pts", f"Version 1.0\n4\n{rows}"))
    tps = read_point_list(saved(tmp_path, "a.tps", "LM3=0\nCURVES=1\nPOINTS=2\n1 2 3\n4 5 6"))
    assert pts.curves == tps.curves == (Curve("C1", ("C1-1", "C1-2")),)
    assert pts.semilandmarks == {"C1-1", "C1-2", "P1-1"}


def test_a_data_set_pairs_specimens_by_image_or_id_and_passes_over_notes(tmp_path):
    with_scans(tmp_path, "0", "1", "c", "d")
    specimens = ("IMAGE=C:\\x\\1.jpg\nID=0", "IMAGE=0.jpg\nID=1", "IMAGE=photo.tif\nID=c")
    text = "".join(f"LM3=1\n{n} 5 5\n{names}\n" for n, names in enumerate(specimens, 3))
    saved(tmp_path, "all.tps", text)
    saved(tmp_path, "landmarks/one.tps", "LM3=1\n-6 -5 5\nID=d")
    saved(tmp_path, "landmarks/d.txt", "The jaw is chipped.")
    dataset = load_dataset(tmp_path)
    found = {case.name: case.points_lps_mm["1"][0] for case in dataset.cases}
    assert (found, dataset.unpaired) == ({"1": 3, "0": 4, "c": 5, "d": 6}, ())


POINTS = (
    Landmark("tip, left", "found", (1.0, -2.0, 3.0), 0.5),
    Landmark("=b", "doubtful", (4.0, 5.0, 6.0), 2.0),
    Landmark("c", "absent"),
)


def results(folder, **frame_counts):
    model = ModelIdentity("model", "", tuple(point.label for point in POINTS), ())
    for case, count in frame_counts.items():
        record = Record(case, "", [], 0, None, model, "", False, False, count, {}, {}, [], 0, [])
        OutputFolder(folder).save_records([record])
        OutputFolder(folder).save_review(record, [POINTS] * count)
    return folder


@pytest.mark.parametrize(
    ("suffix", "missing"),
    [(".tps", "NA NA NA"), (".txt", "9999\t9999\t9999"), (".csv", "NA,NA,NA")],
)
def test_an_export_has_the_corrections_in_one_order_and_is_read_back(suffix, missing, tmp_path):
    folder = results(tmp_path / "results", **{"=a b": 1, "cine": 2})
    moved = replace(POINTS[1], status="corrected", position_lps_mm=(7.0, 8.0, 9.0))
    write_markups(folder / "=a b.mrk.json", [moved, POINTS[0], replace(moved, label="extra")])
    summary = export_cohort(folder, output := tmp_path / f"all{suffix}")
    assert (summary.missing, summary.doubtful, summary.unreviewed) == (3, 2, 7)
    assert "extra in =a b" in summary.messages[0]
    assert output.read_text().count(missing) == 3
    assert "\n=" not in output.read_text()
    assert list(read_point_lists(output)) == ["=a b", "cine_frame_000", "cine_frame_001"]
    tip = "tip_ left" if suffix == ".txt" else "tip, left"
    read = positions(read_landmarks(output, "=a b"))
    assert list(read.items()) == [(tip, (1, -2, 3)), ("=b", (7, 8, 9)), ("c", None)]


def test_names_that_a_format_cannot_hold_are_changed_but_never_joined(tmp_path):
    folder = results(tmp_path / "results", **{"a,1": 1, "LM=2": 1})
    assert export_cohort(folder, tmp_path / "all.txt").specimens == ("a_1", "LM=2")
    assert export_cohort(folder, tmp_path / "all.tps").specimens == ("a,1", "LM_2")
    with pytest.raises(LandmarkError, match="would both be a_1"):
        export_cohort(results(folder, a_1=1), tmp_path / "all.txt")


def test_export_replaces_only_its_own_file(tmp_path, capsys):
    folder = with_scans(tmp_path / "set", "a", "b")
    saved(folder, "landmarks/a.tps", "LM3=3\n1 2 3\nNA NA NA\n4 5 6")
    saved(folder, "landmarks/b.tps", "LM3=3\nNA NA NA\n1 2 3\n4 5 6")
    output = tmp_path / "all.csv"
    for _ in range(2):
        with pytest.raises(SystemExit, match="0"):
            main(["export", str(folder), "--output", str(output)])
    assert "2 missing, 0 doubtful, 0 unreviewed" in capsys.readouterr().out
    assert output.read_text().startswith("case,1_l,1_p,1_s,2_l,")
    output.write_text("my notes")
    for name, complaint in (("all.csv", "has been edited"), ("all.xlsx", "must end in")):
        with pytest.raises(LandmarkError, match=complaint):
            export_cohort(folder, tmp_path / name)
    assert output.read_text() == "my notes"


def test_markups_have_the_fields_that_slicermorphs_gpa_reads_even_with_all_points_absent(tmp_path):
    write_markups(path := tmp_path / "a.mrk.json", POINTS[2:])
    [point] = json.loads(path.read_text())["markups"][0]["controlPoints"]
    assert point.keys() >= {"description", "position", "positionStatus"}
    assert read_landmarks(path) == POINTS[2:]
