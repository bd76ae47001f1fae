"""Slicer module: register by landmarks, set standard views, measure, and segment."""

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


class LandmarkAtlas(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Landmark Atlas")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Quantification")]
        parent.helpText = _(
            "Puts landmarks to work. Choose a scan and a model, then register another scan to it, "
            "turn it to standard views, measure it or segment it. Drag a point to correct it; the "
            "registration and the measurements follow. A segmented cine of a heart gives its "
            "function, which follows your edits in Segment Editor."
        )
        hosting.describe_module(parent, "LandmarkAtlas")


def _logic_class() -> Any:
    from LandmarkDetectorLib.atlas_logic import LandmarkAtlasLogic

    return LandmarkAtlasLogic


def __getattr__(name: str) -> Any:
    """The logic needs the library, which Slicer's start must neither wait for nor fail on."""
    if name != "LandmarkAtlasLogic":
        raise AttributeError(name)
    return _logic_class()


class LandmarkAtlasWidget(hosting.PanelHost, ScriptedLoadableModuleWidget):
    def make_panel(self) -> Any:
        from LandmarkDetectorLib.atlas_panel import AtlasPanel

        self.logic = _logic_class()()
        return AtlasPanel(self.layout, self.logic)


class LandmarkAtlasTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_register_and_follow_a_correction(self) -> None:
        from LandmarkDetectorLib.scenarios import register_and_correct

        register_and_correct(self)
