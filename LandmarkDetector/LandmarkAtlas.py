"""Slicer module: register by landmarks, set standard views, measure, and segment from atlases."""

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
            "registration and the measurements follow."
        )
        hosting.describe_module(parent, "LandmarkAtlas")


class LandmarkAtlasWidget(hosting.PanelHost, ScriptedLoadableModuleWidget):
    def make_panel(self) -> Any:
        from LandmarkDetectorLib.atlas_panel import AtlasPanel

        return AtlasPanel(self.layout)


class LandmarkAtlasTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_register_and_follow_a_correction(self) -> None:
        from LandmarkDetectorLib.scenarios import register_and_correct

        register_and_correct(self)
