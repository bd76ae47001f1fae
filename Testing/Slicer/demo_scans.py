"""The cardiac demo scan in the scene, placed in several ways."""

import numpy as np
import slicer
from scipy.spatial.transform import Rotation

from landmark_detector.core.geometry import affine, transform
from landmark_detector.core.resources import resource
from landmark_detector.io.markups import read_markups
from LandmarkDetectorLib import scan_nodes
from LandmarkDetectorLib.correction import point_lists_of

DEMO = resource("Demo", "cardiac-sax.nii.gz")
TRUTH = read_markups(resource("Demo", "cardiac-sax.mrk.json"))
PLACES = np.array(list(TRUTH.values()))
MOVE = affine(Rotation.from_rotvec([0.3, -0.2, 0.9]).as_matrix(), np.array([40.0, -25.0, 60.0]))
RAS = np.array([-1, -1, 1])


def add_demo(move=None):
    volume = scan_nodes.load_volume(DEMO)
    if move is not None:
        voxels = slicer.util.arrayFromVolume(volume).copy()
        scan_nodes.fill_volume(volume, voxels, move @ scan_nodes.index_to_lps(volume))
    return volume


def points_of(volume):
    return point_lists_of(volume)["cardiac-sax"]


def gap_mm(fixed, moving):
    """How far apart the same places of both scans are shown."""
    shown = [
        [scan_nodes.to_world_ras(volume, place) for place in places]
        for volume, places in ((fixed, PLACES), (moving, transform(MOVE, PLACES)))
    ]
    return np.linalg.norm(np.subtract(*shown), axis=1).max()


def put_under(volume, matrix):
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(parent, matrix)
    volume.SetAndObserveTransformNodeID(parent.GetID())
    return parent


def own_list(labelled):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    for label, place in labelled:
        node.AddControlPoint(place * RAS, label)
    return node
