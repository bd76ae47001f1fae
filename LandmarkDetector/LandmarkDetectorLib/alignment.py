"""A moving scan held on a fixed one by their points.

The fit is between the volumes' own frames, as Slicer's registration modules expect. Its transform
lies under the fixed volume's, and takes the place of the moving volume's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import slicer
import vtk

from landmark_detector import Landmark, LandmarkError, Registration, register_points
from landmark_detector.geometry import unit_axes
from landmark_detector.registration.points import Kind
from LandmarkDetectorLib import markups, views, volumes
from LandmarkDetectorLib.correction import point_lists_of
from LandmarkDetectorLib.following import Follower

_OURS = "LandmarkDetector.Registration"


@dataclass(frozen=True)
class Marked:
    """A volume and a list of points in it."""

    volume: Any
    points: Any

    @property
    def landmarks(self) -> tuple[Landmark, ...]:
        return markups.read_landmarks(self.points, self.volume)


class Alignment:
    """The scene changes only if the first fit succeeds."""

    def __init__(self, fixed: Marked, moving: Marked, kind: Kind) -> None:
        if fixed.volume is moving.volume or fixed.points is moving.points:
            raise LandmarkError("Choose two different scans, each with its own points.")
        self.fixed, self.moving, self.kind = fixed, moving, kind
        self.on_change: Callable[[], None] = lambda: None
        self.problem = ""
        self._fitted_to = fixed.landmarks, moving.landmarks
        self.registration = self._fit()
        self.node = self._transform_node()
        # A detected list follows its volume by itself.
        if moving.points not in point_lists_of(moving.volume).values():
            markups.put_under(moving.points, moving.volume, self.node)
        moving.volume.SetAndObserveTransformNodeID(self.node.GetID())
        moving.points.SetAndObserveTransformNodeID(self.node.GetID())
        self._apply()
        self._follower = Follower([fixed.points, moving.points], self.update)

    def close(self) -> None:
        self._follower.close()

    @property
    def is_in_scene(self) -> bool:
        nodes = (self.node, *vars(self.fixed).values(), *vars(self.moving).values())
        return all(node.GetScene() for node in nodes)

    def overlay(self) -> None:
        used = self.registration.knots[0]
        views.show_volume(
            self.fixed.volume, [volumes.to_world_ras(self.fixed.volume, p) for p in used]
        )
        for layer in views.layers():
            layer.SetForegroundVolumeID(self.moving.volume.GetID())
        for side in (self.fixed, self.moving):
            side.points.SetDisplayVisibility(True)

    def update(self) -> None:
        """If the points no longer allow a fit, the last transform stays."""
        now = self.fixed.landmarks, self.moving.landmarks
        # Hardening the transform ends the alignment.
        if now == self._fitted_to or self.moving.volume.GetParentTransformNode() is not self.node:
            return
        self._fitted_to = now
        try:
            self.registration, self.problem = self._fit(), ""
            self._apply()
        except LandmarkError as error:
            self.problem = str(error)
        self.on_change()

    def take_refined(self, path: Path) -> None:
        """Until the next correction."""
        reader = slicer.vtkMRMLTransformStorageNode()
        reader.SetFileName(str(path))
        if not reader.ReadData(self.node):
            raise LandmarkError("The refined transform could not be read.")

    def _fit(self) -> Registration:
        axes = unit_axes(volumes.index_to_lps(self.fixed.volume))
        return register_points(*self._fitted_to, self.kind, axes=axes)

    def _transform_node(self) -> Any:
        node, above = (
            self.moving.volume.GetParentTransformNode(),
            self.fixed.volume.GetParentTransformNode(),
        )
        if node is None or node.GetAttribute(_OURS) != self.fixed.volume.GetID() or node is above:
            name = f"{self.moving.volume.GetName()} to {self.fixed.volume.GetName()}"
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", name)
            node.SetAttribute(_OURS, self.fixed.volume.GetID())
        node.SetAndObserveTransformNodeID(self.fixed.volume.GetTransformNodeID())
        return node

    def _apply(self) -> None:
        if self.kind != "thin-plate":
            volumes.set_from_parent(self.node, self.registration.matrix)
            return
        source, target = vtk.vtkPoints(), vtk.vtkPoints()
        for points, positions in zip((source, target), self.registration.knots, strict=True):
            for position in positions:
                points.InsertNextPoint(volumes.other_frame(position))
        spline = vtk.vtkThinPlateSplineTransform()
        spline.SetBasisToR()
        spline.SetSourceLandmarks(source)
        spline.SetTargetLandmarks(target)
        self.node.SetAndObserveTransformFromParent(spline)
