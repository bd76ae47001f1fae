"""An evaluation as CSV and JSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from landmark_detector.io.tables import (
    LANDMARK_COLUMNS,
    as_number,
    as_text,
    landmark_rows,
    write_table,
)
from landmark_detector.training.evaluation import FIGURES, Evaluation


def summary_rows(summary: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The kind, name and figures of each row."""
    yield "all", "all", summary
    yield from (("landmark", label, figures) for label, figures in summary["landmarks"].items())
    yield "centre", "centre point", summary["centre"]
    yield from (("axis", axis, figures) for axis, figures in summary["axes"].items())


def write_tables(evaluation: Evaluation, summary: dict[str, Any] | None, folder: Path) -> None:
    """Without a summary nothing was measured, and the tables are empty."""
    errors_mm = evaluation.errors_mm if summary else ()
    errors = [
        [*row, *map(as_number, (error, *offset))]
        for score, distances in zip(evaluation.cases, errors_mm, strict=True)
        for row, error, offset in zip(
            landmark_rows(score.case.name, score.landmarks),
            distances,
            score.offsets_mm,
            strict=True,
        )
    ]
    error_columns = ("error_mm", "error_l_mm", "error_p_mm", "error_s_mm")
    write_table(folder / "errors.csv", (*LANDMARK_COLUMNS, *error_columns), errors)

    keys = (*FIGURES, "share_within_radius90")
    distances = list(summary["share_within_mm"]) if summary else []
    rows = [
        [
            *(kind, as_text(name), str(figures["points"])),
            *(as_number(figures.get(key)) for key in keys),
            *(as_number(figures.get("share_within_mm", {}).get(d)) for d in distances),
        ]
        for kind, name, figures in (summary_rows(summary) if summary else ())
    ]
    columns = ("kind", "name", "points", *keys, *(f"share_within_{d}_mm" for d in distances))
    write_table(folder / "summary.csv", columns, rows)
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
