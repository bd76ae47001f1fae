"""A moving scan held on a fixed one by their points.

The fit is between their patient spaces. Its transform lies under what places the fixed scan, and
becomes what places the moving one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import slicer
import vtk

from landmark_detector import Landmark, LandmarkError, Registration, register_points
from landmark_detector.core.errors import naming
from landmark_detector.core.geometry import unit_axes
from landmark_detector.registration.points import Kind
from landmark_detector.registration.sides import planes_of, require_inside
from LandmarkDetectorLib import layers, markups, scan_nodes
from LandmarkDetectorLib.following import Follower
from LandmarkDetectorLib.spaces import PatientSpace, parents_of, place_under


@dataclass(frozen=True)
class Marked:
    """A volume and a list of points in it."""

    volume: Any
    points: Any

    @property
    def space(self) -> PatientSpace:
        return PatientSpace(self.volume)

    @property
    def landmarks(self) -> tuple[Landmark, ...]:
        return self.space.landmarks_in(self.points)


class Alignment:
    """The scene changes only if the first fit succeeds."""

    def __init__(self, fixed: Marked, moving: Marked, kind: Kind) -> None:
        if fixed.volume is moving.volume or fixed.points is moving.points:
            raise LandmarkError("Choose two different scans, each with its own points.")
        for side in (fixed, moving):
            scan_nodes.require_pixel_size(side.volume)
            with naming(side.points.GetName()):
                own = markups.read_landmarks(side.points, side.volume)
                require_inside(own, scan_nodes.grid_of(side.volume))
        self.fixed, self.moving, self.kind = fixed, moving, kind
        self.on_change: Callable[[], None] = lambda: None
        self.problem = ""
        self._fitted_to = fixed.landmarks, moving.landmarks
        self._axes = unit_axes(fixed.space.grid.index_to_lps)
        self._planes = planes_of(fixed.space.grid, moving.space.grid)
        self.registration = self._fit()
        self.node = self._transform_node()
        place_under(moving.volume, self.node, moving.points)
        for side in (fixed, moving):
            if not markups.has_had_owner(side.points):
                markups.set_owner(side.points, side.volume)
        self._apply()
        self._follower = Follower([fixed.points, moving.points], self.update)

    def close(self) -> None:
        self._follower.close()

    @property
    def is_live(self) -> bool:
        """Until something of it is deleted, or the moving scan is hardened or put elsewhere."""
        nodes = (self.node, *vars(self.fixed).values(), *vars(self.moving).values())
        return all(node.GetScene() for node in nodes) and self.moving.space.placement is self.node

    def overlay(self) -> None:
        layers.overlay(self.moving.volume, self.fixed.volume)
        for side in (self.fixed, self.moving):
            markups.colour(side.points, as_moving=side is self.moving)
            side.points.SetDisplayVisibility(True)

    def update(self) -> None:
        """If the points no longer allow a fit, the last transform stays."""
        if not self.is_live:
            return
        now = self.fixed.landmarks, self.moving.landmarks
        if now == self._fitted_to:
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
        return register_points(*self._fitted_to, self.kind, axes=self._axes, planes=self._planes)

    def _transform_node(self) -> Any:
        """That of an earlier fit of these scans, unless the fixed scan now lies under it."""
        fixed, node = self.fixed.volume, self.moving.space.placement
        is_earlier_fit = node and node.GetNodeReference(markups.VOLUME) is fixed
        if not is_earlier_fit or node in parents_of(fixed):
            name = f"{self.moving.volume.GetName()} to {fixed.GetName()}"
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", name)
            node.SetNodeReferenceID(markups.VOLUME, fixed.GetID())
        self.fixed.space.hold(node)
        return node

    def _apply(self) -> None:
        markups.set_status(self.node, self.registration.status)
        if self.kind != "thin-plate":
            scan_nodes.set_from_parent(self.node, self.registration.matrix)
            return
        source, target = vtk.vtkPoints(), vtk.vtkPoints()
        for points, positions in zip((source, target), self.registration.knots, strict=True):
            for position in positions:
                points.InsertNextPoint(scan_nodes.other_frame(position))
        spline = vtk.vtkThinPlateSplineTransform()
        spline.SetBasis(vtk.VTK_RBF_R2LOGR if self._planes else vtk.VTK_RBF_R)
        spline.SetSourceLandmarks(source)
        spline.SetTargetLandmarks(target)
        self.node.SetAndObserveTransformFromParent(spline)
