"""The part of the Landmark Atlas panel that measures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from landmark_detector import LandmarkError
from landmark_detector.core.measurements import Reading
from landmark_detector.io.scans import as_file_name
from landmark_detector.io.tables import MEASUREMENT_COLUMNS, measurement_rows, save_table
from LandmarkDetectorLib import markups, measuring
from LandmarkDetectorLib.atlas_logic import LandmarkAtlasLogic
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.following import Follower
from LandmarkDetectorLib.panel import Panel, fill_table, status_name


class MeasureSection:
    def __init__(
        self, panel: Panel, logic: LandmarkAtlasLogic, points: Callable[[], Correction]
    ) -> None:
        self.panel, self.ui, self.logic, self._points = panel, panel.ui, logic, points
        self._measured: Correction | None = None
        self._follower: Follower | None = None
        self._names: list[str] = []
        panel.on(self.ui.measureButton, "clicked()", self._measure)
        panel.on(self.ui.plotFramesButton, "clicked()", self._plot_frames)
        panel.on(self.ui.plotCohortButton, "clicked()", self._plot_cohort)
        panel.on(self.ui.exportButton, "clicked()", self._export)
        panel.on(self.ui.modelBox, "currentIndexChanged(int)", self.forget_model)
        panel.on_scene(slicer.mrmlScene.NodeRemovedEvent, self._drop_if_gone)

    def close(self) -> None:
        """The table then only names the model's measurements."""
        if self._follower:
            self._follower.close()
        self._measured = self._follower = None
        fill_table(self.ui.measurementTable, [(name, "", "") for name in self._names])

    def forget_model(self) -> None:
        self._names = []
        self.close()

    def _drop_if_gone(self) -> None:
        if self._measured and not self._measured.is_in_scene:
            self.close()

    def _measure(self) -> Correction:
        self.close()
        self._list_measurements()
        self._measured = correction = self._points()
        self._follower = Follower([correction.node], partial(self.panel.attempt, self._refresh))
        self._refresh()
        return correction

    def _refresh(self) -> None:
        if correction := self._measured:
            readings = measuring.measure_and_draw(correction)
            rows = [(own.name, _as_text(own), status_name(own.status)) for own in readings]
            fill_table(self.ui.measurementTable, rows)

    def _list_measurements(self) -> None:
        """The names are listed only now, since a model is slow to load."""
        names = [own.name for own in self.panel.model.measurements]
        if names != self._names:
            self._names = names
            self.close()
        if not names:
            raise LandmarkError(_("This model defines no measurements."))

    def _selected_name(self) -> str:
        return self._names[max(int(self.ui.measurementTable.currentRow()), 0)]

    def _by_frame(self) -> list[tuple[Reading, ...]]:
        return self.logic.measure_frames(self._measure().volume, self.panel.model_name)

    def _plot_frames(self) -> None:
        self._list_measurements()
        name = self._selected_name()
        series = [
            (str(n), own)
            for n, frame in enumerate(self._by_frame())
            for own in frame
            if own.name == name
        ]
        scan = self.panel.scan()
        markups.set_owner(measuring.plot(scan.GetName(), _("Frame"), series), scan)

    def _plot_cohort(self) -> None:
        self._list_measurements()
        name = self._selected_name()
        if folder := qt.QFileDialog.getExistingDirectory(
            self.panel.widget, _("A folder of results")
        ):
            series = measuring.read_series(Path(folder, "measurements.csv"), name)
            series.sort(key=lambda item: item[1].value or 0)
            measuring.plot(Path(folder).name, _("Scans, by value"), series)

    def _export(self) -> None:
        frames, case = self._by_frame(), self.panel.scan().GetName()
        name = qt.QFileDialog.getSaveFileName(
            self.panel.widget,
            _("Export the measurements"),
            f"{as_file_name(case)} measurements.csv",
            "*.csv",
        )
        if name:
            rows = (row for n, own in enumerate(frames) for row in measurement_rows(case, own, n))
            save_table(Path(name), MEASUREMENT_COLUMNS, rows)
            self.panel.say(_("Exported to {path}.").format(path=name))


def _as_text(reading: Reading) -> str:
    if reading.value is None:
        return ""
    margin = f" ± {reading.margin90:.2g}" if reading.margin90 else ""
    unit = {"mm": " mm", "degrees": " " + _("degrees")}.get(reading.unit, "")
    return f"{reading.value:.4g}{margin}{unit}"
