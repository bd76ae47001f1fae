"""The space in which a scan is detected, measured, learnt from and registered.

A parent transform that is not rigid gives the anatomy its true shape; that is how Slicer's DICOM
module mends tilted or uneven slices. Such transforms belong to the scan. Rigid ones above them only
place it in the world, and so does a registration of ours, even one that stretches it onto another
patient. Patient space lies between the two kinds, so nothing that was found in it changes when
the scan is placed elsewhere.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from landmark_detector import Landmark
from landmark_detector.core.geometry import Grid, affine, transform
from landmark_detector.core.scan import Scan, check_shape
from landmark_detector.core.surface import SurfaceScan
from LandmarkDetectorLib import markups, meshes, scan_nodes
from stratified_forest.arrays import Array

_RIGID_TOLERANCE = 1e-4
_PROBES_PER_AXIS = 24
_AFFINE_WITHIN_VOXELS = 0.05
_WARP_STEPS = 64  # along the longest side; inverting a warp at every voxel would take minutes


class PatientSpace:
    """As the scene is now; make another after a change of transforms."""

    def __init__(self, volume: Any) -> None:
        self.volume = volume
        self.shaping = list(takewhile(lambda node: not _is_ours(node), parents_of(volume)))
        """The transforms from the volume's own frame to this space."""
        while self.shaping and _is_rigid(self.shaping[-1]):
            self.shaping.pop()
        self.placement = [volume, *self.shaping][-1].GetParentTransformNode()
        """The transform from this space towards the world, if any."""
        self._from_own = vtk.vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
            volume.GetParentTransformNode(), self.placement, self._from_own
        )

    @property
    def stamp(self) -> tuple[int, ...]:
        """Changes when the anatomy's shape does."""
        return tuple(node.GetTransformToParent().GetMTime() for node in self.shaping)

    def from_own(self, landmarks: Iterable[Landmark]) -> tuple[Landmark, ...]:
        """From the volume's own frame, in which point lists keep them."""
        return _mapped(landmarks, self._from_own)

    def to_own(self, landmarks: Iterable[Landmark]) -> tuple[Landmark, ...]:
        return _mapped(landmarks, self._from_own.GetInverse())

    def landmarks_in(self, node: Any) -> tuple[Landmark, ...]:
        return self.from_own(markups.read_landmarks(node, self.volume))

    def to_world_ras(self, position_lps_mm: Any) -> Array:
        position = scan_nodes.other_frame(position_lps_mm)
        for node in list(parents_of(self.volume))[len(self.shaping) :]:
            position = node.GetTransformToParent().TransformPoint(position)
        return np.array(position)

    def hold(self, node: Any) -> None:
        """Put a node whose coordinates are in this space where the scan is."""
        node.SetAndObserveTransformNodeID(self.placement.GetID() if self.placement else None)

    @property
    def grid(self) -> Grid:
        """The regular grid that lies nearest to the voxels, and holds them all."""
        if meshes.is_mesh(self.volume):
            return self.scan().grid
        return self._fitted(scan_nodes.grid_of(self.volume))[0]

    def scan(self, frame: Any = None) -> Scan:
        """The volume's voxels or those of a frame of its cine. Only a warp resamples them."""
        own = scan_nodes.scan_of(frame or self.volume)
        if not self.shaping:
            return own
        if isinstance(own, SurfaceScan):
            scan: Scan = SurfaceScan(meshes.mapped(own.surface, self._from_own))
        else:
            grid, is_exact = self._fitted(own.grid)
            voxels = own.voxels if is_exact else self._resampled(own, grid)
            scan = Scan.from_array(voxels, grid.index_to_lps)
        scan.notes = own.notes
        return scan

    def _fitted(self, own: Grid) -> tuple[Grid, bool]:
        if not self.shaping:
            return own, True
        # A 2D image's own points would leave the third axis open.
        axes = [np.linspace(0, max(n - 1, 1), np.clip(n, 2, _PROBES_PER_AXIS)) for n in own.size]
        indices = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        to_ras = scan_nodes.RAS_TO_LPS @ own.index_to_lps
        places = transform(
            scan_nodes.RAS_TO_LPS,
            np.array([self._from_own.TransformPoint(p) for p in transform(to_ras, indices)]),
        )
        fit = np.linalg.lstsq(np.column_stack([indices, np.ones(len(indices))]), places)[0].T
        grid = Grid(own.size, affine(fit[:, :3], fit[:, 3]))
        landed = grid.to_index(places)
        if np.abs(landed - indices).max() < _AFFINE_WITHIN_VOXELS:
            return grid, True
        low, high = landed.min(axis=0).round(), landed.max(axis=0).round()
        low, high = (end * (np.array(own.size) > 1) for end in (low, high))
        size = tuple((high - low + 1).astype(int).tolist())
        return Grid(size, grid.index_to_lps @ affine(np.eye(3), low)), False

    def _resampled(self, own: Scan, grid: Grid) -> Array:
        check_shape(grid.size)
        to_own = vtk.vtkGeneralTransform()
        to_own.PostMultiply()
        to_own.Concatenate((scan_nodes.RAS_TO_LPS @ grid.index_to_lps).ravel())
        to_own.Concatenate(self._from_own.GetInverse())
        to_own.Concatenate((own.grid.lps_to_index @ scan_nodes.RAS_TO_LPS).ravel())
        step_mm = (grid.spacing_mm * grid.size).max() / _WARP_STEPS
        steps = np.maximum(step_mm // grid.spacing_mm, 1)
        field = vtk.vtkTransformToGrid()
        field.SetInput(to_own)
        field.SetGridSpacing(*steps)
        field.SetGridExtent(*(end for n in np.ceil(grid.size / steps) for end in (0, int(n))))
        field.Update()
        warp, image, reslice = vtk.vtkGridTransform(), vtk.vtkImageData(), vtk.vtkImageReslice()
        warp.SetDisplacementGridData(field.GetOutput())
        image.SetDimensions(*own.grid.size)
        image.GetPointData().SetScalars(numpy_to_vtk(own.voxels.ravel()))
        reslice.SetInputData(image)
        reslice.SetResliceTransform(warp)
        reslice.SetOutputOrigin(0, 0, 0)
        reslice.SetOutputSpacing(1, 1, 1)
        reslice.SetOutputExtent(*(end for n in grid.size for end in (0, n - 1)))
        reslice.SetInterpolationModeToLinear()
        reslice.SetBackgroundLevel(float(own.voxels.min()))
        reslice.Update()
        values = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars())
        return values.reshape(grid.size[::-1])


def parents_of(node: Any) -> Iterator[Any]:
    while node := node.GetParentTransformNode():
        yield node


def place_under(volume: Any, placement: Any, *lists: Any) -> None:
    """Replace what places a scan. All that was made for it comes along, and any other lists."""
    for node in lists:
        markups.bring_alongside(node, volume)
    nodes = slicer.util.getNodesByClass("vtkMRMLTransformableNode")
    own = [volume, *(n for n in nodes if n.GetNodeReference(markups.VOLUME) is volume), *lists]
    _unshare_shaping(volume, own)
    space = PatientSpace(volume)
    for node in [
        n for n in (*own, *space.shaping) if n.GetParentTransformNode() is space.placement
    ]:
        # An earlier fit the other way round may be what the new placement lies under.
        if node not in (placement, *parents_of(placement)):
            node.SetAndObserveTransformNodeID(placement.GetID())


def _unshare_shaping(volume: Any, own: list[Any]) -> None:
    """Transforms that also hold another scan are copied, so that that one stays where it is."""
    space = PatientSpace(volume)
    scans = [*slicer.util.getNodesByClass("vtkMRMLVolumeNode"), *meshes.specimens()]
    others = (node for node in scans if node not in own and not node.GetHideFromEditors())
    if not space.shaping or not any(space.shaping[-1] in parents_of(node) for node in others):
        return
    above = space.placement
    for shared in reversed(space.shaping):
        copy = slicer.mrmlScene.AddNewNodeByClass(
            shared.GetClassName(), f"{shared.GetName()} of {volume.GetName()}"
        )
        copy.CopyContent(shared, True)
        copy.SetAndObserveTransformNodeID(above.GetID() if above else None)
        for node in [node for node in own if node.GetParentTransformNode() is shared]:
            node.SetAndObserveTransformNodeID(copy.GetID())
        above = copy


def _is_ours(node: Any) -> bool:
    return bool(node.GetAttribute(markups.STATUS) or node.GetNodeReferenceID(markups.VOLUME))


def _is_rigid(node: Any) -> bool:
    if not node.IsLinear():
        return False
    linear = slicer.util.arrayFromTransformMatrix(node)[:3, :3]
    is_orthonormal = np.abs(linear.T @ linear - np.eye(3)).max() < _RIGID_TOLERANCE
    return bool(is_orthonormal and np.linalg.det(linear) > 0)


def _mapped(landmarks: Iterable[Landmark], mapping_ras: Any) -> tuple[Landmark, ...]:
    flip = scan_nodes.other_frame
    return tuple(
        replace(point, position_lps_mm=flip(mapping_ras.TransformPoint(flip(at))))
        if (at := point.position_lps_mm)
        else point
        for point in landmarks
    )
