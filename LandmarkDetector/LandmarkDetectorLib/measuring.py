"""Measurements in the scene, as markups, tables and plots."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import slicer
import vtk

from landmark_detector import LandmarkError, measure
from landmark_detector.core.landmark import Status, least_sure
from landmark_detector.core.measurements import Reading
from landmark_detector.io.point_lists import read_text
from landmark_detector.io.tables import MEASUREMENT_COLUMNS, from_text
from landmark_detector.segmentation.label_maps import colour_of
from LandmarkDetectorLib import layers, markups, scan_nodes
from LandmarkDetectorLib.correction import Correction
from LandmarkDetectorLib.spaces import PatientSpace
from stratified_forest.arrays import Array

_MEASUREMENT = "LandmarkDetector.Measurement"
_CLASSES = {2: "vtkMRMLMarkupsLineNode", 3: "vtkMRMLMarkupsAngleNode"}


def measure_and_draw(correction: Correction) -> tuple[Reading, ...]:
    landmarks = correction.space.landmarks_in(correction.node)
    readings = measure(correction.model.measurements, landmarks)
    _draw(correction.volume, readings)
    return readings


def _draw(volume: Any, readings: Sequence[Reading]) -> None:
    """A locked line or angle for each; it is the landmarks that are corrected."""
    there = {
        node.GetAttribute(_MEASUREMENT): node
        for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
        if node.GetAttribute(_MEASUREMENT) and node.GetNodeReference(markups.VOLUME) is volume
    }
    for number, reading in enumerate(readings):
        node = there.get(reading.name)
        ends = _drawn_ends(np.array(reading.ends_lps_mm))
        if node is None and len(ends):
            node = slicer.mrmlScene.AddNewNodeByClass(_CLASSES[len(ends)], reading.name)
            node.SetAttribute(_MEASUREMENT, reading.name)
            markups.set_owner(node, volume)
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetGlyphScale(1.0)
            node.GetDisplayNode().SetSliceProjection(True)
            node.GetDisplayNode().SetPropertiesLabelVisibility(False)  # They would overlap.
            node.SetLocked(True)
            layers.hide_unless_shown(node)
        if node is not None:
            markups.set_status(node, reading.status)
            is_doubtful = reading.status == "doubtful"
            colour = markups.DOUBTFUL_COLOUR if is_doubtful else colour_of(number + 1)
            node.GetDisplayNode().SetSelectedColor(colour)
            PatientSpace(volume).hold(node)
            with slicer.util.NodeModify(node):
                node.RemoveAllControlPoints()
                for end in ends:
                    node.AddControlPoint(scan_nodes.other_frame(end))


def _drawn_ends(ends: Array) -> Array:
    """Slicer's angles have three points, so a second line is moved to the start of the first."""
    if len(ends) < 4:
        return ends
    return np.array([ends[1], ends[0], ends[0] + ends[3] - ends[2]])


def read_series(path: Path, name: str) -> list[tuple[str, Reading]]:
    """One measurement from a table that `detect` wrote, by case and frame."""
    try:
        [header, *rows] = filter(any, csv.reader(read_text(path).splitlines()))
        if tuple(header) != MEASUREMENT_COLUMNS:
            raise ValueError
        statuses = {status: status for status in get_args(Status)}
        return [
            (
                f"{from_text(case)}, frame {frame}",
                Reading(
                    name, unit, statuses[status], float(value), float(margin) if margin else None
                ),
            )
            for case, frame, measurement, status, value, margin, unit in rows
            if from_text(measurement) == name and value
        ]
    except (ValueError, KeyError, csv.Error):
        raise LandmarkError(
            f"{path} is not a table of measurements as detect writes it, with commas between "
            "its columns."
        ) from None


def plot(title: str, axis: str, series: Sequence[tuple[str, Reading]]) -> Any:
    """A chart of named readings, between their margins, in their order."""
    known = [(float(n), name, own) for n, (name, own) in enumerate(series) if own.value is not None]
    if not known:
        raise LandmarkError("There is no value of this measurement to plot.")
    if len(known) == 1:  # VTK logs an error at every painting of a line through one point.
        known = [(n + side, name, own) for n, name, own in known for side in (-0.5, 0.5)]
    scene, first = slicer.mrmlScene, known[0][2]
    values, margins = np.array([(own.value, own.margin90 or 0) for _, _, own in known]).T
    columns = {
        "number": [n for n, _, _ in known],
        "value": values,
        "lower 90%": values - margins,
        "upper 90%": values + margins,
    }
    statuses = [own.status for _, _, own in known]
    if "doubtful" in statuses:
        columns["doubtful"] = np.where(np.equal(statuses, "doubtful"), values, np.nan)
    table = scene.AddNewNodeByClass("vtkMRMLTableNode", f"{title} {first.name}")
    slicer.util.updateTableFromArray(
        table, [np.array(c, float) for c in columns.values()], list(columns)
    )
    names = [name + " (doubtful)" * (own.status == "doubtful") for _, name, own in known]
    for heading, texts in (("name", names), ("status", list(map(str, statuses)))):
        cells = vtk.vtkStringArray()
        cells.SetName(heading)
        for text in texts:
            cells.InsertNextValue(text)
        table.AddColumn(cells)
    chart = scene.AddNewNodeByClass("vtkMRMLPlotChartNode", table.GetName())
    for node in (table, chart):
        markups.set_status(node, least_sure(statuses))
    chart.SetTitle(title)
    chart.SetXAxisTitle(axis)
    chart.SetYAxisTitle(f"{first.name} ({first.unit})")
    for column in list(columns)[1:]:
        line = add_series(chart, table, "number", column)
        line.SetLabelColumnName("name")
        line.SetColor(0.1, 0.45, 0.8)
        if column == "doubtful":
            line.SetColor(*markups.DOUBTFUL_COLOUR)
            line.SetLineStyle(line.LineStyleNone)
            line.SetMarkerSize(2 * line.GetMarkerSize())
        elif column != "value":
            line.SetLineStyle(line.LineStyleDot)
            line.SetMarkerStyle(line.MarkerStyleNone)
    slicer.modules.plots.logic().ShowChartInLayout(chart)
    return chart


def add_series(chart: Any, table: Any, x_column: str, y_column: str) -> Any:
    line = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", y_column)
    line.SetAndObserveTableNodeID(table.GetID())
    line.SetPlotType(line.PlotTypeScatter)
    line.SetXColumnName(x_column)
    line.SetYColumnName(y_column)
    chart.AddAndObservePlotSeriesNodeID(line.GetID())
    return line
