"""The part of the Landmark Atlas panel that shows a segmentation's numbers, and follows edits."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector import LandmarkError
from landmark_detector.core.landmark import UNSURE
from landmark_detector.heart.beat import END_DIASTOLE, END_SYSTOLE
from landmark_detector.heart.estimates import Estimate
from landmark_detector.heart.function import CardiacFunction
from landmark_detector.heart.tables import CONVENTIONS, quantities, with_margin
from landmark_detector.io.scans import as_file_name
from LandmarkDetectorLib import markups, segment_voxels, segmented_frame, volume_curve
from LandmarkDetectorLib.atlas_logic import FunctionTable, LandmarkAtlasLogic
from LandmarkDetectorLib.panel import (
    Panel,
    colour_by_status,
    fill_table,
    plain_tooltip,
    status_name,
)
from LandmarkDetectorLib.segmented_scan import SegmentedScan
from LandmarkDetectorLib.segmenting import frames_named

_PAUSE_MS = 300  # A brush sends many changes, and the numbers wait for the last.
_EDITS = ("SourceRepresentationModified", "SegmentModified", "SegmentAdded", "SegmentRemoved")
Row = tuple[str, str, str]


class FunctionSection:
    def __init__(self, panel: Panel, logic: LandmarkAtlasLogic) -> None:
        self.panel, self.ui, self.logic = panel, panel.ui, logic
        self._node: Any = None
        self._segmented: SegmentedScan | None = None
        self._observers: list[tuple[Any, int]] = []
        self._stamp: object = None
        self._volume_rows: list[list[Row]] = []
        """By frame, so that playing computes nothing."""
        self._timer = qt.QTimer()
        self._timer.interval = _PAUSE_MS
        self._timer.setSingleShot(True)  # In PythonQt, the property's name is the static method's.
        ui = self.ui
        panel.on(self._timer, "timeout()", self.refresh)
        panel.on(ui.curveButton, "clicked()", self.plot)
        for phase, show, choose in (
            (END_DIASTOLE, ui.diastoleButton, ui.setDiastoleButton),
            (END_SYSTOLE, ui.systoleButton, ui.setSystoleButton),
        ):
            panel.on(show, "clicked()", partial(self._go_to, phase))
            panel.on(choose, "clicked()", partial(self._set_phase, phase))
        panel.on(ui.exportFunctionButton, "clicked()", partial(self._export, "function"))
        panel.on(ui.exportWallButton, "clicked()", partial(self._export, "wall"))
        panel.on(ui.exportCurveButton, "clicked()", partial(self._export, "curve"))
        ui.functionLabel.toolTip = plain_tooltip(CONVENTIONS)
        self.refresh()

    def follow(self, node: Any) -> None:
        """A segmentation of the current scan, or none."""
        self.close()
        self._node = node
        if segmented_frame.is_recorded(node):
            self._segmented = own = self.logic.segmented(node)
            self._observe(own.volume, own.volume.TransformModifiedEvent, own.follow_volume)
            self._observe(own.volume, own.volume.TransformModifiedEvent, self._on_change)
            if own.browser:
                self._observe(own.browser, "ModifiedEvent", self._show_frame)
            if points := own.points:
                self._observe(points.node, points.node.PointModifiedEvent, self._on_change)
        for event in _EDITS if node else ():
            self._observe(node, getattr(slicer.vtkSegmentation, event), self._on_change)
        self.refresh()

    def close(self) -> None:
        self._timer.stop()
        for node, tag in self._observers:
            node.RemoveObserver(tag)
        self._node, self._segmented, self._observers = None, None, []

    def refresh(self) -> None:
        ui, own = self.ui, self._segmented if self._is_live else None
        # Should anything fail, no old number stays.
        self._volume_rows, function, notes = [], None, []
        try:
            self._stamp = self._present_stamp()
            self._volume_rows = self._read_volumes(own)
            if own:
                function = own.function
                notes = list(_notes(own, function))
                self._fill_function(own, function)
        finally:
            ui.functionFrame.visible = function is not None
            ui.functionLabel.text, ui.functionLabel.visible = " ".join(notes), bool(notes)
            self._show_frame()

    def plot(self) -> None:
        if self._segmented and self._segmented.function:
            slicer.modules.plots.logic().ShowChartInLayout(self.logic.volume_curve(self._node))

    @property
    def _is_live(self) -> bool:
        node = self._node
        return bool(node and node.GetScene() and node.GetNodeReference(markups.VOLUME))

    def _observe(self, node: Any, event: Any, action: Any) -> None:
        def act(*_event: object) -> None:
            if self._is_live and not slicer.mrmlScene.IsBatchProcessing():
                self.panel.attempt(action)

        # After Slicer's own observers, which bring a new frame into the nodes.
        self._observers.append((node, node.AddObserver(event, act, -1.0)))

    def _present_stamp(self) -> object:
        if not self._is_live:
            return None
        return self._segmented.stamp if self._segmented else segment_voxels.stamp(self._node)

    def _on_change(self) -> None:
        """Playing sends the same events as editing, and must not put the numbers off for ever."""
        if (stamp := self._present_stamp()) != self._stamp:
            self._stamp = stamp
            self._timer.start()

    def _read_volumes(self, own: SegmentedScan | None) -> list[list[Row]]:
        if own:
            frames = [(frame.volumes_ml, frame.status) for frame in own.frames]
        elif self._is_live and (volumes_ml := self.logic.volumes_ml(self._node)):
            known = {name: None if ml is None else Estimate(ml) for name, ml in volumes_ml.items()}
            frames = [(known, self._node.GetAttribute(markups.STATUS))]
        else:
            frames = []
        return [
            [(name, _as_text(ml, "mL"), status_name(status)) for name, ml in volumes.items()]
            for volumes, status in frames
        ]

    def _show_frame(self) -> None:
        shown = self._segmented.shown if self._segmented else 0
        rows = self._volume_rows[shown] if shown < len(self._volume_rows) else []
        fill_table(self.ui.volumeTable, rows)
        self.ui.volumeTable.visible = bool(rows)

    def _fill_function(self, own: SegmentedScan, function: CardiacFunction | None) -> None:
        ui = self.ui
        colour_by_status(ui.functionLabel, function.status if function else own.frames[0].status)
        if function is None:
            return
        rows = [(q.title, _as_text(q.estimate, q.unit)) for q in quantities(function)]
        fill_table(ui.functionTable, rows)
        wall = [
            (
                f"{segment.number} {segment.name}",
                *(_rounded(mm, ".1f") for mm in (segment.diastole_mm, segment.systole_mm)),
                _rounded(segment.thickening_percent, ".0f"),
            )
            for segment in own.wall(function)
        ]
        fill_table(ui.wallTable, wall)
        ui.wallTable.visible = ui.phasesFrame.visible = bool(function.phases)
        for button, text, phase in (
            (ui.diastoleButton, _("End-diastole: frame {n}"), END_DIASTOLE),
            (ui.systoleButton, _("End-systole: frame {n}"), END_SYSTOLE),
        ):
            button.text = text.format(n=function.phases.get(phase, ""))
        if volume_curve.chart_of(own):
            volume_curve.draw(own, function)

    def _required(self) -> SegmentedScan:
        if not (self._segmented and self._is_live and self._segmented.browser):
            raise LandmarkError(_("Segment a cine first."))
        return self._segmented

    def _go_to(self, phase: str) -> None:
        own = self._required()
        own.browser.SetPlaybackActive(False)
        own.browser.SetSelectedItemNumber(own.phases[phase])

    def _set_phase(self, phase: str) -> None:
        own = self._required()
        self.logic.set_phase(own.node, phase, own.shown)
        self.refresh()

    def _export(self, table: FunctionTable) -> None:
        own = self._required()
        proposed = f"{as_file_name(own.volume.GetName())} {table}.csv"
        if name := qt.QFileDialog.getSaveFileName(
            self.panel.widget, _("Export the table"), proposed, "*.csv"
        ):
            self.logic.export_function(own.node, name, table)
            self.panel.say(_("Exported to {path}.").format(path=name))


def _notes(own: SegmentedScan, function: CardiacFunction | None) -> Iterator[str]:
    frames = own.frames
    if function or len(frames) == 1:
        status = function.status if function else frames[0].status
        yield _("Status: {status}.").format(status=status_name(status))
        if function:
            yield from function.reasons
        elif status in UNSURE:
            yield from frames[0].segmentation.messages
    if edited := own.edited:
        if len(frames) > 1:
            yield _("Edited: {frames}.").format(frames=frames_named(edited))
        yield _("What rests on an edited segment has no margin.")
    if not own.fits_scan:
        yield _("The scan has changed since it was segmented; click Segment.")
    elif own.behind_points:
        yield _("Points have been corrected since; click Segment to use them.")


def _as_text(estimate: Estimate | None, unit: str) -> str:
    if estimate is None:
        return ""
    # One decimal suits a heart, but would round a small specimen's volumes to nothing.
    if estimate.value < 1:
        margin = "" if estimate.margin90 is None else f" ± {estimate.margin90:.2g}"
        return f"{estimate.value:.4g}{margin} {unit}"
    return f"{with_margin(estimate)} {unit}"


def _rounded(number: float | None, form: str) -> str:
    return "" if number is None else format(number, form)
