import sys

import pytest
import vtk

from stand_in.application import Application
from stand_in.slice_view import SliceView, ThreeDView

application = Application()


@pytest.fixture(scope="session")
def views():
    names = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
    return [SliceView(application.logic, name, plane, (420, 420)) for name, plane in names.items()]


@pytest.fixture(scope="session")
def view_3d():
    return ThreeDView(application.logic, (420, 420))


@pytest.fixture
def vtk_log():
    vtk.vtkOutputWindow.SetInstance(log := vtk.vtkStringOutputWindow())
    return log


@pytest.fixture
def app(views, view_3d, vtk_log, monkeypatch, request):
    """A cleared scene. Qt and VTK only print what goes wrong in them, so that is collected."""
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _trace: raised.append(error))
    application.qt.QSettings().clear()
    yield application
    application.scene.Clear()
    if raised:
        raise raised[0]
    if not request.node.get_closest_marker("slicer_complains"):
        assert not vtk_log.GetOutput()


@pytest.fixture
def detector(app):
    widget = app.open_module("LandmarkDetector")
    yield widget.panel
    widget.cleanup()


@pytest.fixture
def trainer(app):
    widget = app.open_module("LandmarkTrainer")
    yield widget.panel
    widget.cleanup()


@pytest.fixture
def atlas(app):
    widget = app.open_module("LandmarkAtlas")
    yield widget.panel
    widget.cleanup()
