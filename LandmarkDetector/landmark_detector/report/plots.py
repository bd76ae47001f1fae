"""The report's plots."""

import numpy as np
from matplotlib.figure import Figure

from landmark_detector.training.evaluation import Evaluation
from landmark_detector.training.proximity import laplacian_eigenmap

_MOST_CURVES = 10
_BLUE, _GREY = "#2563a8", "#888888"


def _figure() -> Figure:
    return Figure((10, 3.6), layout="constrained")


def histograms(evaluation: Evaluation) -> Figure:
    figure, errors = _figure(), evaluation.errors_mm
    errors = errors[~np.isnan(errors).all(axis=1)]
    for axes, name, values in zip(
        figure.subplots(1, 2),
        ("Mean", "Largest"),
        (np.nanmean(errors, axis=1), np.nanmax(errors, axis=1)),
        strict=True,
    ):
        # One missed scan would otherwise squeeze all the others into one bar.
        top = max(min(values.max(), 4 * np.median(values)), 1e-6)
        axes.hist(np.minimum(values, top), np.linspace(0, top, 21), color=_BLUE, edgecolor="white")
        beyond = "; the last bar has all beyond it" if values.max() > top else ""
        axes.set(xlabel=f"{name} error of a scan (mm){beyond}", ylabel="Scans")
        axes.locator_params(axis="y", integer=True)
    return figure


def cumulative_curves(evaluation: Evaluation) -> Figure:
    figure, errors = _figure(), evaluation.errors_mm
    known = ~np.isnan(errors)
    by_distance, by_radius = figure.subplots(1, 2)
    few = len(evaluation.labels) <= _MOST_CURVES
    lines, names = [], []
    for label, column, has in zip(evaluation.labels, errors.T, known.T, strict=True):
        if has.any():
            lines.append(
                by_distance.ecdf(column[has], linewidth=1, color=None if few else "#cccccc")
            )
            names.append(label)
    whole = by_distance.ecdf(errors[known], color="black", linewidth=2)
    legend = by_distance.legend(
        [whole, *lines[: few * len(lines)]], ["all", *names[: few * len(names)]], fontsize=7
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    reach = max(1.3 * np.percentile(errors[known], 95), 1e-6)
    by_distance.set(xlim=(0, reach), xlabel="Error (mm)", ylabel="Share of points within it")

    if (has_radius := known & (evaluation.radii_mm > 0)).any():
        by_radius.ecdf(errors[has_radius] / evaluation.radii_mm[has_radius], color=_BLUE)
    by_radius.plot([0, 1, 1], [0.9, 0.9, 0], color=_GREY, linestyle="--", linewidth=1)
    by_radius.set(xlim=(0, 3), xlabel="Error over the point's radius90; dashes mark the aim")
    return figure


def poses(evaluation: Evaluation) -> Figure | None:
    scores = [score.pose for score in evaluation.cases if score.pose]
    if not scores:
        return None
    figure = _figure()
    rotation, size = figure.subplots(1, 2)
    rotation.scatter(
        [s.turn_degrees for s in scores], [s.rotation_error_degrees for s in scores], 14, _BLUE
    )
    rotation.set(
        xlabel="True rotation from the model's axes (degrees)",
        ylabel="Rotation error (degrees)",
        ylim=(0, None),
    )
    size.scatter([s.size for s in scores], [s.size + s.size_error for s in scores], 14, _BLUE)
    size.axline((1, 1), slope=1, color=_GREY, linestyle="--", linewidth=1)
    size.set(xlabel="True size, relative to the mean", ylabel="Estimated size")
    return figure


def proximity(evaluation: Evaluation) -> Figure | None:
    scored = [(s.leaves, s.pose) for s in evaluation.cases if s.leaves is not None and s.pose]
    if len(scored) < 3:
        return None
    figure, places = _figure(), laplacian_eigenmap([leaves for leaves, _ in scored])
    colourings = {
        "Rotation (degrees)": [pose.turn_degrees for _, pose in scored],
        "Size": [pose.size for _, pose in scored],
    }
    for axes, (name, values) in zip(figure.subplots(1, 2), colourings.items(), strict=True):
        figure.colorbar(axes.scatter(places[:, 0], places[:, 1], 24, values), label=name)
        axes.set(xticks=[], yticks=[], xlabel="First eigenvector", ylabel="Second eigenvector")
    return figure
