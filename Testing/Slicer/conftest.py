import sys

import pytest

from stand_in.application import Application
from stand_in.slice_view import SliceView

application = Application()


@pytest.fixture(scope="session")
def views():
    names = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
    return [SliceView(application.logic, name, plane, (420, 420)) for name, plane in names.items()]


@pytest.fixture
def app(views, monkeypatch):
    """A cleared scene. Qt and VTK only print what a callback raises, so that is collected."""
    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _trace: raised.append(error))
    application.qt.QSettings().clear()
    yield application
    application.scene.Clear()
    if raised:
        raise raised[0]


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
