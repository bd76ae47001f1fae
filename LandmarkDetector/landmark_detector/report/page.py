"""One web page that needs no other file."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from landmark_detector.report import plots
from landmark_detector.report.outputs import PAGE, report_outputs
from landmark_detector.report.picture import draw_errors
from landmark_detector.report.rendering import template
from landmark_detector.report.shape_text import shape_text
from landmark_detector.report.tables import summary_rows, write_tables
from landmark_detector.training.evaluation import FIGURES, CaseScore, Evaluation

_WORST_CASES = 4


def write_report(
    evaluation: Evaluation,
    folder: Path,
    title: str,
    method: str,
    distances_mm: Sequence[float] = (),
    about: Sequence[str | Path] = ("report",),
) -> Path:
    """Write the tables and the page, and return the page's path.

    They replace only an unedited report that is `about` the same.
    """
    summary = evaluation.summary(distances_mm) if evaluation.cases else None
    figures = _figures(evaluation, summary) if summary else {}
    page = template("page.html").render(
        title=title, method=method, caveats=evaluation.caveats, summary=summary, **figures
    )
    with report_outputs(folder, about).staged() as stage:
        write_tables(evaluation, summary, stage)
        (stage / PAGE).write_text(page, encoding="utf-8")
    return folder / PAGE


def _figures(evaluation: Evaluation, summary: dict[str, Any]) -> dict[str, object]:
    means = evaluation.case_means_mm
    worst = np.argsort(-means, kind="stable")[:_WORST_CASES]
    return {
        "rows": list(summary_rows(summary)),
        "shape": shape_text(summary),
        "figure_keys": list(FIGURES),
        "histograms": _plot(plots.histograms(evaluation)),
        "curves": _plot(plots.cumulative_curves(evaluation)),
        "poses": _plot(plots.poses(evaluation)),
        "proximity": _plot(plots.proximity(evaluation)),
        "worst": [
            (evaluation.cases[n].case.name, means[n], _picture(evaluation.cases[n])) for n in worst
        ],
    }


def _plot(figure: Figure | None) -> str | None:
    if figure is None:
        return None
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


def _picture(score: CaseScore) -> str:
    stream = io.BytesIO()
    draw_errors(score.case.read_scan(), score.landmarks, score.truth_lps_mm).save(
        stream, "JPEG", quality=88
    )
    return "data:image/jpeg;base64," + base64.b64encode(stream.getvalue()).decode()
