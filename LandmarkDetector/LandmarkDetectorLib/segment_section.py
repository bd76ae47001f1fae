"""The part of the Landmark Atlas panel that segments."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector import LandmarkError
from landmark_detector.heart.aha import is_myocardium
from landmark_detector.segmentation.fusion import FUSIONS
from LandmarkDetectorLib import hand_off, segmented_frame, segments, sequences
from LandmarkDetectorLib.atlas_logic import LandmarkAtlasLogic
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.function_section import FunctionSection
from LandmarkDetectorLib.panel import Panel, chosen, fill_choices, folder_in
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
        ui, self.numbers = self.ui, FunctionSection(panel, logic)
        ui.segmentationSelector.setMRMLScene(slicer.mrmlScene)
        titles = (_("Patches"), _("Locally weighted vote"), _("Majority vote"))
        fill_choices(ui.fusionBox, list(zip(titles, FUSIONS, strict=True)))
        ui.atlasesEdit.text = qt.QSettings().value(_ATLASES, "")
        fill_choices(
            ui.methodBox, [(_("The model's network"), "network"), (_("Atlases"), "atlases")]
        )
        self._show_method()
        panel.on(ui.methodBox, "currentIndexChanged(int)", self._show_method)
        panel.on(ui.atlasesEdit, "textChanged(QString)", self._take_atlases)
        panel.on(ui.editButton, "clicked()", self._edit)
        panel.on(ui.segmentationSelector, "currentNodeChanged(vtkMRMLNode*)", self.offer_segments)
        panel.on(ui.ahaButton, "clicked()", self._divide_myocardium)
        panel.on(ui.atlasesButton, "clicked()", self._choose_atlases)
        panel.on(ui.segmentButton, "clicked()", self._segment)

    def take_up_scan(self) -> None:
        """With the last segmentation that was made for it."""
        made = (
            node
            for node in reversed(segments.segmentations_of(current.node))
            if segments.is_from_atlases(node) or segmented_frame.is_recorded(node)
        )
        self._choose(next(made, None))

    def show_result(self, node: Any) -> None:
        """Of a job for the current scan."""
        self._choose(node)
        node.SetDisplayVisibility(True)
        self.numbers.plot()

    def offer_segments(self) -> None:
        ui, node = self.ui, self.ui.segmentationSelector.currentNode()
        names = segments.segment_names(node)
        wall = next((key for key, name in names.items() if is_myocardium(name)), "")
        choices = [(name, key) for key, name in names.items()]
        fill_choices(ui.segmentBox, choices, wall or chosen(ui.segmentBox))
        self.numbers.follow(node if node in segments.segmentations_of(current.node) else None)

    def _choose(self, node: Any) -> None:
        """The numbers are computed once, whether or not the selector has a change to signal."""
        if node is self.ui.segmentationSelector.currentNode():
            self.offer_segments()
        else:
            self.ui.segmentationSelector.setCurrentNode(node)

    def _divide_myocardium(self) -> None:
        volume, source = self._points().volume, self.ui.segmentationSelector.currentNode()
        segment = chosen(self.ui.segmentBox)
        self.logic.divide_myocardium(volume, self.panel.model_name, source, segment)
        source.SetDisplayVisibility(False)

    def _choose_atlases(self) -> None:
        title = _("A data set with label maps")
        if name := qt.QFileDialog.getExistingDirectory(self.panel.widget, title):
            self.ui.atlasesEdit.text = name

    def _take_atlases(self) -> None:
        """Naming atlases says that they are wanted."""
        if self.ui.atlasesEdit.text.strip():
            self.ui.methodBox.currentIndex = self.ui.methodBox.findData("atlases")

    def _show_method(self) -> None:
        self.ui.atlasesFrame.visible = chosen(self.ui.methodBox) == "atlases"

    def _segment(self) -> None:
        ui, model = self.ui, self.panel.model_name
        complaint = _("Choose the atlases' folder first.")
        if chosen(ui.methodBox) == "network":
            if self.panel.model.labels_tissues:
                self._start(lambda: self.logic.start_segmenting(self.panel.scan(), model))
                return
            ui.methodBox.currentIndex = ui.methodBox.findData("atlases")
            complaint = _("This model has no network that labels tissues; choose atlases.")
        atlases = folder_in(ui.atlasesEdit, complaint)
        qt.QSettings().setValue(_ATLASES, str(atlases))
        fusion = FUSIONS[ui.fusionBox.currentIndex]
        self._start(
            lambda: self.logic.start_segmenting(self._points().volume, model, atlases, fusion)
        )

    def _edit(self) -> None:
        node, scan = self.ui.segmentationSelector.currentNode(), self.panel.scan()
        if node not in segments.segmentations_of(scan):
            raise LandmarkError(_("Segment this scan first."))
        if browser := sequences.browser_of(scan):
            browser.SetPlaybackActive(False)
        hand_off.to_segment_editor(node, scan)
