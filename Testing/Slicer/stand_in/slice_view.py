"""Offscreen views, drawn and operated by Slicer's own displayable managers."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy


class _View:
    def __init__(self, logic, factory, managers, size):
        self._renderer, self._window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self._window.OffScreenRenderingOn()
        self._window.AddRenderer(self._renderer)
        self._window.SetSize(*size)
        self._interactor = vtk.vtkRenderWindowInteractor()
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self._interactor.SetRenderWindow(self._window)
        self._interactor.Initialize()
        factory.SetMRMLApplicationLogic(logic)
        for name in (
            f"vtkMRML{kind}DisplayableManager{'2D' * (kind == 'Segmentations')}"
            for kind in managers
        ):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self._renderer)

    def pixels(self):
        """[row from the top, column, RGB]"""
        self._window.Render()
        (width, height), values = self._window.GetSize(), vtk.vtkUnsignedCharArray()
        self._window.GetPixelData(0, 0, width - 1, height - 1, 0, values, 0)
        return vtk_to_numpy(values).reshape(height, width, 3)[::-1].copy()


class ThreeDView(_View):
    def __init__(self, logic, size):
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        super().__init__(logic, factory, ("Camera", "Model", "Markups"), size)
        self._renderer.SetBackground(0.25, 0.27, 0.38)
        self._logic = slicer.vtkMRMLViewLogic()
        self._logic.SetMRMLApplicationLogic(logic)
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._managers.SetMRMLDisplayableNode(self._logic.AddViewNode("1"))


class SliceView(_View):
    def __init__(self, logic, name, orientation, size):
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        super().__init__(
            logic, factory, ("Crosshair", "Markups", "ColorLegend", "Segmentations"), size
        )
        self._renderer.GetActiveCamera().ParallelProjectionOn()
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(logic)
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self._logic.AddSliceNode(name)
        self.node.SetOrientation(orientation)
        self.node.SetDefaultOrientation(orientation)
        self._logic.ResizeSliceNode(*size)
        logic.GetSliceLogics().AddItem(self._logic)
        self._managers.SetMRMLDisplayableNode(self.node)
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetDisplayableManagers(self._managers)
        self._style.SetSliceLogic(self._logic)
        self._style.SetInteractor(self._interactor)
        self._image = vtk.vtkActor2D()
        self._image.SetMapper(vtk.vtkImageMapper())
        self._image.GetMapper().SetColorLevel(255 / 2)
        self._image.GetMapper().SetColorWindow(255)
        self._image.GetProperty().SetDisplayLocationToBackground()
        self._renderer.AddViewProp(self._image)

    def pixels(self):
        source = self._logic.GetImageDataConnection()
        self._image.SetVisibility(source is not None)
        self._image.GetMapper().SetInputConnection(source)
        return super().pixels()

    def locate(self, world_ras):
        """Column, row from the bottom, and distance from the plane in slices."""
        return np.linalg.solve(
            slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*world_ras, 1]
        )[:3]

    def mouse(self, event, world_ras):
        self._interactor.SetEventInformation(
            *np.round(self.locate(world_ras)[:2]).astype(int).tolist()
        )
        self._interactor.InvokeEvent(f"{event}Event")

    def grab_and_move(self, start, end):
        self.pixels()
        # A press takes hold only of what the mouse has hovered over.
        for event, place in (("MouseMove", start), ("LeftButtonPress", start)):
            self.mouse(event, place)
        for place in np.linspace(start, end, 4)[1:]:
            self.mouse("MouseMove", place)

    def drag(self, start, end):
        self.grab_and_move(start, end)
        self.mouse("LeftButtonRelease", end)

    def click(self, place):
        for event in ("MouseMove", "LeftButtonPress", "LeftButtonRelease"):
            self.mouse(event, place)
