"""Files of points made at random are read as Slicer's own readers read them, or refused."""

import json

import numpy as np
import pytest

from landmark_detector import Landmark, LandmarkError, read_landmarks
from landmark_detector.core.curves import Curve
from landmark_detector.io.markups import write_markups

SCHEMA = "https://example.org/markups-schema-v1.0.3.json#"
COUNTS = {"Fiducial": 4, "Curve": 4, "ClosedCurve": 3, "Line": 2, "Angle": 3}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_points(rng, count=4):
    labels = [pick(rng, "", f"F-{n}", f"tip {n}", f"Zoë_{n}") for n in range(1, count + 1)]
    return list(zip(labels, rng.normal(0, 100, (count, 3)).round(4).tolist(), strict=True))


def fcsv(rng, path):
    version = pick(rng, None, None, "4.4", "4.11", "5.6")
    system = pick(rng, None, None, "RAS", "LPS", "0", "1")
    lines = [f"# Markups fiducial file version = {version}"] * bool(version)
    lines += [f"# CoordinateSystem = {system}"] * bool(system)
    flags = pick(rng, "0,0,0,1,1,1,0", "0.0,0.0,0.0,1.0,1.0,1.0,0.0")
    is_slicer_3 = not version and pick(rng, True, False)
    for n, (label, (x, y, z)) in enumerate(random_points(rng)):
        status = pick(rng, "", ",2,0", ",2.0,0.0", ",0,0", ",3,0") if version else ""
        row = f"{n},{x},{y},{z},{flags},{label},,{status}"
        lines.append(f"{label},{x},{y},{z},1,1" if is_slicer_3 else row)
    path.write_bytes(pick(rng, "\n", "\r\n").join([*lines, ""]).encode())


def markups(rng, path):
    made = []
    for kind in ["Fiducial"] * pick(rng, 0, 1) + [pick(rng, *COUNTS), pick(rng, *COUNTS)]:
        points = [
            {"label": label, "position": at, "positionStatus": pick(rng, "defined", "missing")}
            for label, at in random_points(rng, COUNTS[kind])
        ]
        system = pick(rng, {}, {"coordinateSystem": "LPS"}, {"coordinateSystem": "RAS"})
        made.append({"type": kind, **system, "controlPoints": points})
    path.write_text(json.dumps({"@schema": SCHEMA, "markups": made}))


def table(rng, path):
    # The label is not first, since Slicer shifts the fields of a row that starts with a tab.
    rows = [[*pick(rng, "lps", "ras"), "label", "defined"]]
    rows += [[*at, label, pick(rng, 1, 1, 0)] for label, at in random_points(rng)]
    delimiter = "\t" if path.suffix == ".tsv" else ","
    path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows), "utf-8")


def ours(rng, path):
    points = [Landmark(f"p{n}", "found", tuple(p[1]), 2) for n, p in enumerate(random_points(rng))]
    write_markups(path, [*points, Landmark("gone", "absent")])


def test_slicer_opens_curves_as_curves_and_saves_the_statuses_of_their_points(app, tmp_path):
    points = (
        *(Landmark(f"{n}", "found", (n, n * n, 0), 2) for n in (1, 2, 3)),
        Landmark("4", "absent"),
    )
    write_markups(path := tmp_path / "a.mrk.json", points, [Curve("rim", ("2", "3", "4"))])
    assert app.logics["Markups"].LoadMarkups(str(path))
    listed, rim = app.scene.GetNodesByClass("vtkMRMLMarkupsNode")
    assert (rim.GetMarkupType(), rim.GetLocked()) == ("Curve", True)
    assert rim.GetCurveLengthWorld() == pytest.approx(np.hypot(1, 5))
    listed.GetStorageNode().SetFileName(str(saved := tmp_path / "saved.mrk.json"))
    assert listed.GetStorageNode().WriteData(listed)
    assert read_landmarks(saved) == points


def placed_in_slicer(app, path):
    logic = app.logics["Markups"]
    if path.suffix in (".csv", ".tsv"):
        node = app.scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
        assert logic.ImportControlPointsFromCSV(node, str(path))
    else:
        assert logic.LoadMarkups(str(path))
    positions = []
    for node in list(app.scene.GetNodesByClass("vtkMRMLMarkupsNode")):
        positions += [
            tuple(np.multiply(node.GetNthControlPointPosition(n), (-1, -1, 1)))
            for n in range(node.GetNumberOfControlPoints())
            if node.GetNthControlPointPositionStatus(n) == node.PositionDefined
        ]
        app.scene.RemoveNode(node)
    return positions


@pytest.mark.parametrize(
    ("write", "suffix", "count"),
    [
        pytest.param(fcsv, ".fcsv", 60, marks=pytest.mark.slicer_complains),  # of old versions
        (markups, ".mrk.json", 20),
        (table, ".csv", 10),
        (table, ".tsv", 10),
        (ours, ".mrk.json", 3),
    ],
)
def test_points_lie_where_slicer_puts_them(write, suffix, count, app, tmp_path):
    for seed in range(count):
        path = tmp_path / f"{seed}{suffix}"
        write(np.random.default_rng(seed), path)
        try:
            landmarks = read_landmarks(path)
        except LandmarkError as error:
            refusal = str(error)
        else:
            refusal = ""
            placed = sorted(point.position_lps_mm for point in landmarks if point.position_lps_mm)
            theirs = sorted(placed_in_slicer(app, path))
            np.testing.assert_allclose(placed, theirs, atol=1e-4, err_msg=path.name)
        # The only files to refuse are those that say LPS and that Slicer takes for RAS.
        is_ambiguous = path.read_bytes().startswith(
            (b"# CoordinateSystem = LPS", b"# CoordinateSystem = 1")
        )
        assert ("Slicer reads it as RAS" in refusal) if is_ambiguous else not refusal
