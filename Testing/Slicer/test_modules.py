import importlib
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pybind11
import pytest

import landmark_detector
import LandmarkDetectorLib
from stand_in.application import MODULES

NAMES = ["LandmarkAtlas", "LandmarkDetector", "LandmarkTrainer"]
HERE = Path(__file__).parent


@pytest.mark.parametrize("name", NAMES)
def test_self_tests_pass_as_slicers_runner_loads_them(name, app):
    outcome = unittest.TextTestRunner().run(unittest.TestLoader().loadTestsFromName(name))
    assert outcome.testsRun == 1
    assert outcome.wasSuccessful()


def test_modules_describe_themselves_and_offer_the_demo_scans(app):
    assert sorted(path.stem for path in MODULES.glob("*.py")) == NAMES
    for name in NAMES:
        getattr(importlib.import_module(name), name)(module := SimpleNamespace())
        assert not module.icon.pixmap(16, 16).isNull()
        assert "not a medical device" in module.acknowledgementText
    [(signal, register)] = app.startup_slots
    register()
    assert (signal, len(app.samples)) == ("startupCompleted()", 2)
    for name, (load, thumbnail) in app.samples.items():
        assert load(None).GetName() == name
        assert thumbnail.is_file()


@pytest.mark.parametrize("fault", ["missing", "mismatched"])
def test_a_missing_or_mismatched_library_gets_advice(fault, app, monkeypatch):
    assert landmark_detector.__version__ == LandmarkDetectorLib.VERSION
    stand_in = None if fault == "missing" else SimpleNamespace(__version__="9.9")
    monkeypatch.setitem(sys.modules, "landmark_detector", stand_in)
    widget = app.open_module("LandmarkDetector")
    assert widget.panel is None
    assert re.search(
        r"needs landmark-detector \d.*(9\.9|loaded).*pip_install", widget.advice.plainText, re.S
    )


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


@pytest.mark.packaging
def test_the_built_extension_detects_from_its_installed_tree(tmp_path):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    }
    build, install = tmp_path / "build", tmp_path / "install"
    definitions = {
        "Slicer_DIR": HERE / "cmake_stand_in",
        "STAND_IN_PYTHON": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
        "CMAKE_BUILD_TYPE": "Release",
    }
    for arguments in (
        [
            "-G",
            "Ninja",
            "-S",
            HERE.parents[1],
            "-B",
            build,
            *(f"-D{k}={v}" for k, v in definitions.items()),
        ],
        ["--build", build],
        ["--install", build, "--prefix", install],
    ):
        subprocess.run(["cmake", *arguments], env=environment, check=True)
    assert [path.name for path in install.iterdir()] == ["lib"]
    assert (
        re.findall(
            r"py_(\w+)\W+ ", (build / "LandmarkDetector" / "CTestTestfile.cmake").read_text()
        )[::2]
        == NAMES
    )

    for tree in (build, install):
        modules = tree / "lib" / "Slicer-5.12" / "qt-scripted-modules"
        # Without `site`, the editable install's import hook is not there to help.
        path = [modules, HERE, *(place for place in sys.path if place.endswith("site-packages"))]
        environment |= {
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "LANDMARK_DETECTOR_MODULES": str(modules),
        }
        script = (
            "from stand_in.application import Application; app = Application()\n"
            "panel = app.open_module('LandmarkDetector').panel\n"
            "from LandmarkDetectorLib.hosting import load_demo; load_demo('cardiac-sax')\n"
            "panel.ui.detectButton.click(); print(panel.ui.messageLabel.text)\n"
            "import pictorial_structures._core as a, stratified_forest._core as b\n"
            "import landmark_detector as c\n"
            "print(a.__file__, b.__file__, c.__file__)"
        )
        output = subprocess.check_output(
            [sys.executable, "-S", "-c", script], env=environment, cwd=tmp_path, text=True
        )
        assert "6 found." in output
        assert output.count(str(modules)) == 3
