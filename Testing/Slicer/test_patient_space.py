"""Scans that only a parent transform gives their true shape, as tilted CT is in Slicer."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from scipy.ndimage import map_coordinates
from vtk.util.numpy_support import numpy_to_vtk

from clicks import choose, click, rows
from demo_scans import DEMO, MOVE, PLACES, RAS, TRUTH, add_demo, points_of, put_under
from landmark_detector import load_dataset, read_scan
from landmark_detector.core.geometry import affine, transform, untransform
from LandmarkDetectorLib import markups, scan_nodes
from LandmarkDetectorLib.spaces import PatientSpace
from phantoms import write_heart_atlases

SHEAR = affine(np.array([[1.2, 0, 0.1], [0, 0.9, 0.45], [0, 0, 1.1]]), np.array([5.0, -8, 3]))
FLIP = affine(np.diag(RAS))


def add_distorted(kind):
    """The demo scan, stored out of shape, under the transform that mends it."""
    if kind == "linear":
        volume = add_demo(np.linalg.inv(SHEAR))
        put_under(volume, FLIP @ SHEAR @ FLIP)
        return volume
    volume = add_demo()
    voxels, true = slicer.util.arrayFromVolume(volume).copy(), scan_nodes.grid_of(volume)
    count = len(voxels)
    # Each slice has its own shift, in voxels: even for a tilt, and otherwise not.
    shifts = 3 * (np.arange(count) - count // 2)
    if kind == "uneven":
        shifts = np.abs(shifts) - 6
    if kind == "tilted":
        slant = affine(np.array([[1, 0, 0], [0, 1, -3], [0, 0, 1]]), np.array([0, -shifts[0], 0]))
        scan_nodes.fill_volume(volume, voxels, true.index_to_lps @ slant)
    else:
        rolled = [np.roll(plane, -shift, 0) for plane, shift in zip(voxels, shifts, strict=True)]
        scan_nodes.fill_volume(volume, np.array(rolled), true.index_to_lps)
    # A grid transform with a plane of displacements for each slice.
    field, heights = vtk.vtkImageData(), transform(true.index_to_lps, np.eye(3)[[2]] * [[0], [1]])
    field.SetDimensions(1, 1, count)
    field.SetOrigin(0, 0, heights[0, 2])
    field.SetSpacing(1, 1, heights[1, 2] - heights[0, 2])
    moves = shifts[:, None] * true.index_to_lps[:3, 1] * RAS
    field.GetPointData().SetScalars(numpy_to_vtk(moves, deep=True))
    warp = slicer.vtkOrientedGridTransform()
    warp.SetDisplacementGridData(field)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    node.SetAndObserveTransformToParent(warp)
    volume.SetAndObserveTransformNodeID(node.GetID())
    return volume


def in_world(node):
    return slicer.util.arrayFromMarkupsControlPoints(node, world=True) * RAS


def measured(atlas):
    click(atlas.ui.measureButton)
    return [float(row[1].split()[0]) for row in rows(atlas.ui.measurementTable)]


KINDS = pytest.mark.parametrize("kind", ["linear", "tilted", "uneven"])


@KINDS
def test_the_scan_is_the_true_one_wherever_it_is_placed(kind, app):
    volume, true = add_distorted(kind), read_scan(DEMO)
    put_under(volume.GetParentTransformNode(), MOVE)
    scan = PatientSpace(volume).scan()
    near = PLACES[:, None] + np.random.default_rng(0).normal(0, 5, (50, 3))
    ours, theirs = (
        map_coordinates(own.voxels, own.grid.to_index(near).T[::-1], order=1)
        for own in (scan, true)
    )
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > (0.97 if kind == "uneven" else 0.9999)


@KINDS
def test_points_and_measurements_are_those_of_the_true_scan(kind, atlas, detector):
    plain = add_demo()
    expected = measured(atlas)
    atlas.ui.scanSelector.setCurrentNode(volume := add_distorted(kind))
    values = measured(atlas)
    exactness = 3 if kind == "uneven" else 0.05
    np.testing.assert_allclose(
        in_world(points_of(volume)), in_world(points_of(plain)), atol=exactness
    )
    assert values == pytest.approx(expected, abs=exactness + 0.1)

    pin = (PLACES[0] + (4, 3, 0)) * RAS
    detector.logic.correct(points_of(volume), {next(iter(TRUTH)): pin})
    line, angle = (
        slicer.util.getNodesByClass(f"vtkMRMLMarkups{k}Node")[-1] for k in ("Line", "Angle")
    )
    drawn = [line.GetLineLengthWorld(), angle.GetAngleDegrees()]
    assert measured(atlas) == pytest.approx(drawn, abs=0.06)
    np.testing.assert_allclose(in_world(angle)[0], pin * RAS, atol=0.02)
    assert "not this model's" not in atlas.ui.messageLabel.text


@KINDS
@pytest.mark.parametrize("transform_name", ["Rigid", "Thin plate"])
def test_registering_keeps_what_gives_each_scan_its_shape(kind, transform_name, app, atlas):
    fixed, moving = add_distorted("linear"), add_distorted(kind)
    put_under(fixed.GetParentTransformNode(), MOVE)
    mending = moving.GetParentTransformNode()
    atlas.ui.movingSelector.setCurrentNode(moving)
    choose(atlas.ui.kindBox, transform_name)
    for _ in range(2):
        click(atlas.ui.registerButton)
    assert moving.GetParentTransformNode() is mending
    assert mending.GetParentTransformNode() is atlas.logic.alignment.node
    np.testing.assert_allclose(*(in_world(points_of(own)) for own in (fixed, moving)), atol=3)

    click(atlas.ui.generalButton)
    handed = scan_nodes.scan_of(app.handed.parameters["fixedVolume"])
    np.testing.assert_allclose(
        handed.grid.index_to_lps, read_scan(DEMO).grid.index_to_lps, atol=1e-3
    )


def test_a_registration_that_stretches_a_scan_does_not_change_its_measurements(atlas):
    fixed, moving = add_demo(affine(np.eye(3) * 1.2)), add_demo()
    before = atlas.logic.measure(moving, "cardiac-sax")
    atlas.logic.register(fixed, moving, "cardiac-sax", "similarity")
    assert atlas.logic.measure(moving, "cardiac-sax") == before


def test_a_transform_that_two_scans_share_moves_only_the_moving_one(atlas):
    fixed, moving = add_distorted("linear"), add_demo(np.linalg.inv(SHEAR) @ MOVE)
    moving.SetAndObserveTransformNodeID(fixed.GetTransformNodeID())
    atlas.logic.register(fixed, moving, "cardiac-sax")
    for scan in (fixed, moving):
        np.testing.assert_allclose(in_world(points_of(scan)), PLACES, atol=6)


@KINDS
def test_a_case_is_added_in_its_true_shape_under_a_name_that_files_can_have(
    kind, trainer, tmp_path
):
    volume = add_distorted(kind)
    volume.SetName("3: Neck CT")
    node = trainer.logic.list_from_template(volume, "cardiac-sax")
    for label, place in TRUTH.items():
        node.SetNthControlPointPositionWorld(markups.index_of(node, label), *place * RAS)
    trainer.logic.add_case(tmp_path, volume, node)
    [case] = load_dataset(tmp_path).cases
    assert case.name == "3 Neck CT"
    np.testing.assert_allclose(case.points_in_order(list(TRUTH)), PLACES, atol=0.05)
    grid = read_scan(tmp_path / "images" / "3 Neck CT.nrrd").grid
    np.testing.assert_allclose(grid.spacing_mm, read_scan(DEMO).grid.spacing_mm, rtol=0.03)


def test_segments_have_their_true_volumes_and_places(atlas, tmp_path):
    labels = write_heart_atlases(tmp_path, sitk.ReadImage(DEMO), TRUTH)
    volume, logic = add_distorted("linear"), atlas.logic
    put_under(volume.GetParentTransformNode(), MOVE)
    node = logic.segment(volume, "cardiac-sax", tmp_path)
    true_ml = np.sum(labels == 2) * read_scan(DEMO).grid.spacing_mm.prod() / 1000
    assert logic.volumes_ml(node)["Myocardium"] == pytest.approx(true_ml, rel=0.12)
    divided = logic.divide_myocardium(volume, "cardiac-sax", node, "Segment_2")
    centres = [
        untransform(MOVE, np.array(own.GetSegmentCenterRAS(key))) * RAS
        for own, key in ((node, "Segment_2"), (divided, "Segment_7"))
    ]
    assert np.linalg.norm(np.subtract(centres, PLACES.mean(axis=0)), axis=1).max() < 40
