"""Slicer module: detect landmarks, see the maps behind them, correct and export."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from LandmarkDetectorLib import hosting, sample_data


class LandmarkDetector(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Landmark Detector")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.helpText = _(
            "Finds anatomical landmarks in a 3D scan. Choose a scan and a model, then click "
            "Detect. Check the doubtful points first. Drag a point to correct it, and the "
            "others follow."
        )
        hosting.describe_module(parent, "LandmarkDetector")

    def setup(self) -> None:
        # Not on startupCompleted, which has passed when a dropped folder is loaded.
        sample_data.register_sample_data()


def _logic_class() -> Any:
    from LandmarkDetectorLib.detector_logic import LandmarkDetectorLogic

    return LandmarkDetectorLogic


def __getattr__(name: str) -> Any:
    """The logic needs the library, which Slicer's start must neither wait for nor fail on."""
    if name != "LandmarkDetectorLogic":
        raise AttributeError(name)
    return _logic_class()


class LandmarkDetectorWidget(hosting.PanelHost, ScriptedLoadableModuleWidget):
    def make_panel(self) -> Any:
        from LandmarkDetectorLib.detector_panel import DetectorPanel

        self.logic = _logic_class()()
        return DetectorPanel(self.layout, self.logic)


class LandmarkDetectorTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_detect_correct_and_export(self) -> None:
        from LandmarkDetectorLib.scenarios import detect_correct_and_export

        for model in ("cardiac-sax", "neck-ct"):
            detect_correct_and_export(self, model)
