"""Where the views look. It goes through the scene, so it also works where there are none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from landmark_detector.core.geometry import affine, nearest_rotation, transform
from landmark_detector.heart.planes import Heart
from LandmarkDetectorLib import layers, meshes, scan_nodes
from LandmarkDetectorLib.patient import current
from LandmarkDetectorLib.spaces import PatientSpace
from stratified_forest.arrays import Array

_FIELD_OVER_SPAN = 2.4
_FIELD_OVER_MESH = 1.3
_FROM_FRONT_LEFT_ABOVE_RAS = np.array([-0.55, 0.65, 0.52])
_ALONG_SLICES = 1e-3  # as a share of the steps across them
_NEARLY_PARALLEL = 0.95
_HEART_VIEWS = {"Red": "short_axis", "Yellow": "two_chamber", "Green": "four_chamber"}


def _slices() -> list[Any]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceNode"))


def show_volume(volume: Any, around: Sequence[Any] = ()) -> None:
    """Show a volume in its own planes, framing these world points if there are any."""
    if meshes.is_mesh(volume):
        show_upright(volume, around)
        return
    # Planes of the patient would cut an oblique stack of thick slices into stripes. Slicer's
    # RotateToVolumePlane would do, were it not for warped volumes.
    steps = _steps_in_world(volume, np.divide(scan_nodes.grid_of(volume).size, 2))
    finest_first = steps[np.argsort(np.linalg.norm(steps, axis=1), kind="stable")]
    axes = slicer.util.vtkMatrixFromArray(affine(np.linalg.qr(finest_first.T)[0]))
    for view in _slices():
        view.RotateToAxes(axes)
    _frame(volume, around)


def show_upright(volume: Any, around: Sequence[Any]) -> None:
    """As `show_volume`, in the world's planes."""
    for view in _slices():
        view.SetOrientationToDefault()
    _frame(volume, around)


def show_heart(volume: Any, heart: Heart) -> None:
    """The heart is in patient space."""
    planes, to_world = heart.planes(), PatientSpace(volume).to_world_ras
    for view in _slices():
        if (name := _HEART_VIEWS.get(view.GetLayoutName())) is None:
            continue
        ends = transform(planes[name], np.array([(0, 0, 0), (1, 0, 0), (0, -1, 0)]))
        centre, right, up = np.array([to_world(end) for end in ends])
        axes = np.column_stack([right - centre, up - centre, np.cross(right - centre, up - centre)])
        view.GetSliceToRAS().DeepCopy(affine(nearest_rotation(axes), centre).ravel())
        view.UpdateMatrices()
    _frame(volume, [to_world(end) for end in (heart.apex, heart.base)])


def _frame(volume: Any, around: Sequence[Any]) -> None:
    current.choose(volume)
    layers.put_in_views(volume)
    is_mesh = meshes.is_mesh(volume)
    bounds = [0.0] * 6
    volume.GetRASBounds(bounds)
    corners = np.reshape(bounds, (3, 2)).T
    span = float(np.ptp(corners, axis=0).max())
    if is_mesh:
        span *= _FIELD_OVER_MESH
    elif len(around):
        corners = np.array(around)
        span = max(_FIELD_OVER_SPAN * float(np.ptp(corners, axis=0).max()), span / 4)
    for view in _slices():
        width, height, _ = view.GetDimensions()
        per_pixel = span / max(min(width, height), 1)
        view.SetFieldOfView(width * per_pixel, height * per_pixel, view.GetFieldOfView()[2])
        view.SetSliceVisible(not is_mesh)
        view.SetSliceEdgeVisibility3D(False)
    _aim_cameras(corners.mean(axis=0), span)
    _centre_slices(volume, corners.mean(axis=0))


def _aim_cameras(centre: Any, span_mm: float) -> None:
    """From aslant, so that the 3D view shows all three slices."""
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode"):
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        distance = span_mm / 2 / np.tan(np.radians(camera.GetViewAngle() / 2))
        camera.SetFocalPoint(*centre)
        camera.SetPosition(*(centre + distance * _FROM_FRONT_LEFT_ABOVE_RAS))
        camera.SetViewUp(0, 0, 1)
        camera.SetParallelScale(span_mm / 2)
        camera.ResetClippingRange()


def snap_to_slices(volume: Any) -> None:
    """Move each view that lies along the voxels onto the nearest slice, where clicks then land."""
    if meshes.is_mesh(volume):
        return
    grid = scan_nodes.grid_of(volume)
    for view in _slices():
        normal, centre = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 2:].T
        index = grid.to_index(np.array(scan_nodes.from_world_ras(volume, centre)))
        steps = np.abs(_steps_in_world(volume, index) @ normal)
        if np.sort(steps)[1] <= _ALONG_SLICES * steps.max():
            axis = steps.argmax()
            index[axis] = np.clip(index[axis].round(), 0, grid.size[axis] - 1)
            view.SetSliceOffset(normal @ _in_world(volume, index))


def _in_world(volume: Any, index: Array) -> Array:
    return np.array(
        scan_nodes.to_world_ras(volume, transform(scan_nodes.index_to_lps(volume), index))
    )


def _steps_in_world(volume: Any, index: Array) -> Array:
    """(3, 3) From this voxel to the next along each axis, as rows."""
    return np.array([_in_world(volume, index + a) - _in_world(volume, index) for a in np.eye(3)])


def jump_to(volume: Any, world_ras: Any) -> None:
    """Show the point in every slice view. The 3D view turns only where a mesh could hide it."""
    _centre_slices(volume, world_ras)
    if meshes.is_mesh(volume):
        _face(volume, np.array(world_ras))


def _face(mesh: Any, world_ras: Array) -> None:
    """From the point's open side, at the distance that the person has chosen."""
    own = np.array(scan_nodes.from_world_ras(mesh, world_ras))
    towards = np.array(scan_nodes.to_world_ras(mesh, own + meshes.open_side(mesh, own))) - world_ras
    towards /= np.linalg.norm(towards)
    for node in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera = node.GetCamera()
        distance, up = camera.GetDistance(), np.array(camera.GetViewUp())
        if abs(up @ towards) > _NEARLY_PARALLEL:
            up = np.array(camera.GetDirectionOfProjection()) * np.sign(up @ towards)
        with slicer.util.NodeModify(node):
            node.SetFocalPoint(*world_ras)
            node.SetPosition(*(world_ras + distance * towards))
            node.SetViewUp(*up)
            camera.OrthogonalizeViewUp()
        node.ResetClippingRange()


def _centre_slices(volume: Any, world_ras: Any) -> None:
    for view in _slices():
        view.JumpSliceByCentering(*world_ras)
    if meshes.is_mesh(volume):
        return
    layers.fit_thickness()
    # The last slice would not show a point that lies beyond it.
    grid = scan_nodes.grid_of(volume)
    index = grid.to_index(np.array(scan_nodes.from_world_ras(volume, world_ras)))
    if np.all((index > -0.5) & (index < np.subtract(grid.size, 0.5))):
        snap_to_slices(volume)
