"""The part of the Landmark Atlas panel that segments."""

from collections.abc import Callable

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector.heart.aha import is_myocardium
from landmark_detector.segmentation.fusion import FUSIONS
from LandmarkDetectorLib import markups, segments
from LandmarkDetectorLib.atlas_logic import LandmarkAtlasLogic
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.panel import (
    Panel,
    chosen,
    fill_choices,
    fill_table,
    folder_in,
    status_name,
)
from LandmarkDetectorLib.patient import current
from LandmarkDetectorLib.running import StartJob

_ATLASES = "LandmarkDetector/Atlases"


class SegmentSection:
    def __init__(
        self,
        panel: Panel,
        logic: LandmarkAtlasLogic,
        start: StartJob,
        points: Callable[[], Correction],
    ) -> None:
        self.panel, self.ui, self.logic, self._start, self._points = (
            panel,
            panel.ui,
            logic,
            start,
            points,
        )
        ui = self.ui
        ui.segmentationSelector.setMRMLScene(slicer.mrmlScene)
        titles = (_("Patches"), _("Locally weighted vote"), _("Majority vote"))
        fill_choices(ui.fusionBox, list(zip(titles, FUSIONS, strict=True)))
        ui.atlasesEdit.text = qt.QSettings().value(_ATLASES, "")
        panel.on(ui.segmentationSelector, "currentNodeChanged(vtkMRMLNode*)", self.offer_segments)
        panel.on(ui.ahaButton, "clicked()", self._divide_myocardium)
        panel.on(ui.atlasesButton, "clicked()", self._choose_atlases)
        panel.on(ui.segmentButton, "clicked()", self._segment)

    def take_up_scan(self) -> None:
        """With the last segmentation that was made for it."""
        made = filter(self.logic.volumes_ml, reversed(segments.segmentations_of(current.node)))
        self.ui.segmentationSelector.setCurrentNode(next(made, None))
        self.offer_segments()

    def offer_segments(self) -> None:
        ui, node = self.ui, self.ui.segmentationSelector.currentNode()
        names = segments.segment_names(node)
        wall = next((key for key, name in names.items() if is_myocardium(name)), "")
        choices = [(name, key) for key, name in names.items()]
        fill_choices(ui.segmentBox, choices, wall or chosen(ui.segmentBox))
        is_own = node in segments.segmentations_of(current.node)
        rows = [
            (
                name,
                "" if ml is None else f"{ml:.4g} mL",
                status_name(node.GetAttribute(markups.STATUS)),
            )
            for name, ml in (self.logic.volumes_ml(node) if is_own else {}).items()
        ]
        fill_table(ui.volumeTable, rows)
        ui.volumeTable.visible = bool(rows)

    def _divide_myocardium(self) -> None:
        volume, source = self._points().volume, self.ui.segmentationSelector.currentNode()
        segment = chosen(self.ui.segmentBox)
        self.logic.divide_myocardium(volume, self.panel.model_name, source, segment)
        source.SetDisplayVisibility(False)

    def _choose_atlases(self) -> None:
        title = _("A data set with label maps")
        if name := qt.QFileDialog.getExistingDirectory(self.panel.widget, title):
            self.ui.atlasesEdit.text = name

    def _segment(self) -> None:
        atlases = folder_in(self.ui.atlasesEdit, _("Choose the atlases' folder first."))
        qt.QSettings().setValue(_ATLASES, str(atlases))
        model, fusion = self.panel.model_name, FUSIONS[self.ui.fusionBox.currentIndex]
        self._start(
            lambda: self.logic.start_segmenting(self._points().volume, model, atlases, fusion)
        )
