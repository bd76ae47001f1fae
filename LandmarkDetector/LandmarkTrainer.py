"""Slicer module: build a training set, train a model and see how good it is."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

from LandmarkDetectorLib import hosting


class LandmarkTrainer(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Landmark Trainer")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.helpText = _(
            "Trains a model on your own scans. Choose a folder for the data set, place the points "
            "in one specimen, add it and click Train. Then detect the rest, review and train "
            "again. Each model also appears in Landmark Detector."
        )
        hosting.describe_module(parent, "LandmarkTrainer")


def _logic_class() -> Any:
    from LandmarkDetectorLib.trainer_logic import LandmarkTrainerLogic

    return LandmarkTrainerLogic


def __getattr__(name: str) -> Any:
    """The logic needs the library, which Slicer's start must neither wait for nor fail on."""
    if name != "LandmarkTrainerLogic":
        raise AttributeError(name)
    return _logic_class()


class LandmarkTrainerWidget(hosting.PanelHost, ScriptedLoadableModuleWidget):
    def make_panel(self) -> Any:
        from LandmarkDetectorLib.trainer_panel import TrainerPanel

        self.logic = _logic_class()()
        return TrainerPanel(self.layout, self.logic)


class LandmarkTrainerTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_add_cases_train_detect_correct_and_export(self) -> None:
        from LandmarkDetectorLib.scenarios import add_cases_and_train

        add_cases_and_train(self)
