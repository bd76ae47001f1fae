import importlib
import unittest
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from stand_in.application import MODULES

NAMES = ["LandmarkAtlas", "LandmarkDetector", "LandmarkTrainer"]


@pytest.mark.parametrize("name", NAMES)
def test_self_tests_pass_as_slicers_runner_loads_them(name, app):
    outcome = unittest.TextTestRunner().run(unittest.TestLoader().loadTestsFromName(name))
    assert outcome.testsRun == 1
    assert outcome.wasSuccessful()


def test_modules_describe_themselves(app):
    assert sorted(path.stem for path in MODULES.glob("*.py")) == NAMES
    for name in NAMES:
        getattr(importlib.import_module(name), name)(module := SimpleNamespace())
        assert not module.icon.pixmap(16, 16).isNull()
        assert "not a medical device" in module.acknowledgementText


def test_the_adapter_refuses_what_pythonqt_does(app):
    button = app.qt.QPushButton("Detect")
    button.minimumWidth = np.int64(70)
    assert (button.text, button.minimumWidth) == ("Detect", 70)
    for mistake in (
        lambda: button.text(),
        lambda: button.connect("clickd()", print),
        lambda: setattr(button, "mine", 1),
        lambda: app.qt.QSizePolicy.Policy,
        lambda: setattr(button, "text", None),
        lambda: setattr(button, "minimumWidth", "3"),
        lambda: setattr(button, "minimumWidth", np.float32(3)),
    ):
        with pytest.raises((TypeError, AttributeError)):
            mistake()


def test_no_shortcut_is_one_of_slicers():
    keys = [*"OSWZYXCVHFQ0123456", "Left", "Right", "Shift+Left", "Shift+Right", "Shift+Down"]
    forms = Path(__file__).parents[2].glob("Resources/UI/*.ui")
    ours = [
        own.findtext("string")
        for path in forms
        for own in ElementTree.parse(path).iterfind(".//property[@name='shortcut']")
    ]
    assert ours
    assert not set(ours) & {f"Ctrl+{key}" for key in keys}
