"""The chart of a cine's volumes. Each segmentation has one, which is filled again after an edit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer

from landmark_detector.heart.estimates import Estimate
from landmark_detector.heart.function import CardiacFunction
from LandmarkDetectorLib import markups, measuring
from LandmarkDetectorLib.segmented_scan import SegmentedScan

_CHART = "LandmarkDetector.VolumeCurve"
_LEFT, _RIGHT, _PHASES = "Left ventricle", "Right ventricle", "End-diastole and end-systole"
_COLOURS = {_LEFT: (0.1, 0.6, 0.25), _RIGHT: (0.1, 0.45, 0.8)}
_BOUNDS = {"lower 90%": -1, "upper 90%": 1}


def chart_of(segmented: SegmentedScan) -> Any:
    chart = segmented.node.GetNodeReference(_CHART)
    series = chart and chart.GetNthPlotSeriesNode(0)
    return chart if series and series.GetTableNode() else None


def draw(segmented: SegmentedScan, function: CardiacFunction) -> Any:
    frames, times_ms = function.frames, segmented.times_ms
    columns = {"time": np.array(times_ms or range(len(frames)), float)}
    for name, estimates in (
        (_LEFT, [own.left_ventricle for own in frames]),
        (_RIGHT, [own.right_ventricle for own in frames]),
    ):
        columns[name], margins = _as_arrays(estimates)
        columns |= {f"{name}, {end}": columns[name] + n * margins for end, n in _BOUNDS.items()}
    is_phase = np.isin(range(len(frames)), list(function.phases.values()))
    columns[_PHASES] = np.where(is_phase, columns[_LEFT], np.nan)
    chart = chart_of(segmented)
    name = f"{segmented.volume.GetName()} volume curve"
    table = (
        chart.GetNthPlotSeriesNode(0).GetTableNode()
        if chart
        else slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", name)
    )
    with slicer.util.NodeModify(table):
        slicer.util.updateTableFromArray(table, list(columns.values()), list(columns))
    chart = chart or _new_chart(segmented, table, list(columns))
    for node in (table, chart):
        markups.set_status(node, function.status)
    return chart


def _as_arrays(estimates: Sequence[Estimate | None]) -> Any:
    """The values and the margins. What is not known is NaN, which leaves a gap in its line."""
    return np.array([(e.value, e.margin90) if e else (None, None) for e in estimates], float).T


def _new_chart(segmented: SegmentedScan, table: Any, columns: list[str]) -> Any:
    chart = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotChartNode", table.GetName())
    chart.SetTitle(segmented.volume.GetName())
    chart.SetXAxisTitle("Time (ms)" if segmented.times_ms else "Frame")
    chart.SetYAxisTitle("Volume (mL): LV green, RV blue")
    chart.SetLegendVisibility(False)  # It would cover end-diastole.
    for column in columns[1:]:
        line = measuring.add_series(chart, table, columns[0], column)
        line.SetColor(*_COLOURS.get(column.partition(",")[0], _COLOURS[_LEFT]))
        if column == _PHASES:
            line.SetLineStyle(line.LineStyleNone)
            line.SetMarkerSize(2 * line.GetMarkerSize())
        elif column not in _COLOURS:
            line.SetLineStyle(line.LineStyleDot)
            line.SetMarkerStyle(line.MarkerStyleNone)
    markups.set_owner(chart, segmented.volume)
    segmented.node.SetNodeReferenceID(_CHART, chart.GetID())
    return chart
