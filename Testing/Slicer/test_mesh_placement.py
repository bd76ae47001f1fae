"""A mesh lies where Slicer's own reader puts it."""

import numpy as np
import pytest
import slicer

from landmark_detector import read_scan
from landmark_detector.io.meshes import WRITTEN_MESH_SUFFIXES, surface_of, write_mesh
from mesh_files import FORMS, corners_of, pebble, write_as

pytestmark = pytest.mark.slicer_complains


def assert_as_in_slicer(path):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode")
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelStorageNode")
    storage.SetFileName(str(path))
    assert storage.ReadData(node)
    in_slicer = surface_of(node.GetMesh(), is_ras=True)
    np.testing.assert_allclose(corners_of(read_scan(path).surface), corners_of(in_slicer), 1e-6)
    return node, storage


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("space", ["", "LPS", "RAS"])
def test_other_programs_files(app, form, space, tmp_path):
    assert_as_in_slicer(write_as(tmp_path / form, pebble().to_vtk(), space))


@pytest.mark.parametrize("suffix", WRITTEN_MESH_SUFFIXES)
def test_our_files_and_those_that_slicer_saves_in_ras(app, suffix, tmp_path):
    write_mesh(pebble(), path := tmp_path / f"a{suffix}")
    node, storage = assert_as_in_slicer(path)
    storage.SetCoordinateSystem(storage.CoordinateSystemRAS)
    assert storage.WriteData(node)
    np.testing.assert_allclose(corners_of(read_scan(path).surface), corners_of(pebble()), 1e-6)
