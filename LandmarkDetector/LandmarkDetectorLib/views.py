"""Steering the views. It goes through the scene, so it also works where there are none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk

from landmark_detector.core.geometry import affine, nearest_rotation, transform
from landmark_detector.heart.planes import Heart
from LandmarkDetectorLib import markups, volumes

_FIELD_OVER_SPAN = 2.4
_HEART_VIEWS = {"Red": "short_axis", "Yellow": "two_chamber", "Green": "four_chamber"}


def _slices() -> list[Any]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceNode"))


def layers() -> list[Any]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))


def put_in_background(volume: Any) -> None:
    for layer in layers():
        layer.SetBackgroundVolumeID(volume.GetID())
    markups.show_only_lists_of(volume)


def show_volume(volume: Any, around: Sequence[Sequence[float]] = ()) -> None:
    """Show a volume in its own planes, framing these world points if there are any."""
    for view in _slices():
        # Planes of the patient would cut an oblique stack of thick slices into stripes.
        view.RotateToVolumePlane(volume)
    _frame(volume, around)


def show_upright(volume: Any, around: Sequence[Sequence[float]]) -> None:
    """As `show_volume`, in the world's planes."""
    for view in _slices():
        view.SetOrientationToDefault()
    _frame(volume, around)


def show_heart(volume: Any, heart: Heart) -> None:
    planes = heart.planes()
    for view in _slices():
        if (name := _HEART_VIEWS.get(view.GetLayoutName())) is None:
            continue
        ends = transform(planes[name], np.array([(0, 0, 0), (1, 0, 0), (0, -1, 0)]))
        centre, right, up = np.array([volumes.to_world_ras(volume, end) for end in ends])
        axes = np.column_stack([right - centre, up - centre, np.cross(right - centre, up - centre)])
        view.GetSliceToRAS().DeepCopy(affine(nearest_rotation(axes), centre).ravel())
        view.UpdateMatrices()
    _frame(volume, [volumes.to_world_ras(volume, end) for end in (heart.apex, heart.base)])


def _frame(volume: Any, around: Sequence[Sequence[float]]) -> None:
    put_in_background(volume)
    bounds = [0.0] * 6
    volume.GetRASBounds(bounds)
    corners = np.reshape(bounds, (3, 2)).T
    span = float(np.ptp(corners, axis=0).max())
    if len(around):
        corners = np.array(around)
        span = max(_FIELD_OVER_SPAN * float(np.ptp(corners, axis=0).max()), span / 4)
    for view in _slices():
        width, height, _ = view.GetDimensions()
        per_pixel = span / max(min(width, height), 1)
        view.SetFieldOfView(width * per_pixel, height * per_pixel, view.GetFieldOfView()[2])
    jump_to(corners.mean(axis=0))


def jump_to(world_ras: Any) -> None:
    """Put every view's plane exactly through the point; on the nearest slice it could be hidden."""
    for view in _slices():
        view.JumpSliceByCentering(*world_ras)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        shift = np.subtract(world_ras, camera.GetFocalPoint())
        camera.SetPosition(*(camera.GetPosition() + shift))
        camera.SetFocalPoint(*world_ras)
        camera.ResetClippingRange()


def line_set(ends: Sequence[tuple[Any, Any]]) -> Any:
    points, lines, data = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    for pair in ends:
        lines.InsertNextCell(2, [points.InsertNextPoint(end) for end in pair])
    data.SetPoints(points)
    data.SetLines(lines)
    return data
