"""Measuring a model against known landmarks."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from landmark_detector.anatomy import fixes_pose
from landmark_detector.dataset import Case, Dataset
from landmark_detector.errors import LandmarkError
from landmark_detector.files.atomic import staged_files
from landmark_detector.files.tables import (
    LANDMARK_COLUMNS,
    as_number,
    as_text,
    landmark_rows,
    write_table,
)
from landmark_detector.geometry import degrees_between, unit_axes
from landmark_detector.landmark import Landmark
from landmark_detector.model import Model
from landmark_detector.progress import Progress, map_with_progress, thread_count
from landmark_detector.result import Result
from stratified_forest.arrays import Array

MISSED_MM = 50.0


@dataclass(frozen=True, eq=False)
class CaseScore:
    name: str
    landmarks: tuple[Landmark, ...]
    errors_mm: Array
    """(landmarks,) NaN where the case has no true point."""
    rotation_error_degrees: float
    size_error: float
    """Estimated less true size, where the mean anatomy has size 1."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    labels: tuple[str, ...]
    cases: tuple[CaseScore, ...]
    missed_mm: float
    """The error that is counted for a true landmark that was not reported."""

    @property
    def errors_mm(self) -> Array:
        """(cases, landmarks)"""
        return np.array([case.errors_mm for case in self.cases])

    def summary(self) -> dict[str, Any]:
        errors = self.errors_mm
        known = ~np.isnan(errors)
        points = [point for case in self.cases for point in case.landmarks]
        statuses = np.reshape([point.status for point in points], errors.shape)[known]
        radii = np.reshape([point.radius90_mm or 0.0 for point in points], errors.shape)[known]
        poses = np.array([(c.rotation_error_degrees, c.size_error) for c in self.cases])
        poses = poses[~np.isnan(poses[:, 0])]
        rotation, size = np.sqrt(np.mean(poses**2, axis=0)).tolist() if len(poses) else (None, None)
        return {
            "cases": len(self.cases),
            **_statistics(errors[known]),
            "worst_case_mean_mm": float(np.nanmean(errors[known.any(axis=1)], axis=1).max()),
            "missed_counts_as_mm": self.missed_mm,
            "statuses": {
                status: int(np.sum(statuses == status)) for status in np.unique(statuses).tolist()
            },
            "share_within_radius90": float(np.mean(errors[known] <= radii)),
            "rotation_rms_degrees": rotation,
            "size_rms": size,
            "landmarks": {
                label: _statistics(column[~np.isnan(column)])
                for label, column in zip(self.labels, errors.T, strict=True)
                if not np.isnan(column).all()
            },
        }

    def write(self, folder: Path) -> None:
        """errors.csv has a row per point; summary.csv and summary.json have the figures."""
        rows = [
            [*row, as_number(error)]
            for case in self.cases
            for row, error in zip(
                landmark_rows(case.name, case.landmarks), case.errors_mm, strict=True
            )
        ]
        summary = self.summary()
        by_landmark = [
            [as_text(label), str(figures["points"]), *(as_number(figures[key]) for key in _FIGURES)]
            for label, figures in [*summary["landmarks"].items(), ("all", summary)]
        ]
        with staged_files(folder) as stage:
            write_table(stage / "errors.csv", (*LANDMARK_COLUMNS, "error_mm"), rows)
            write_table(stage / "summary.csv", ("label", "points", *_FIGURES), by_landmark)
            (stage / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")


_FIGURES: dict[str, Callable[[Array], Any]] = {
    "mean_mm": np.mean,
    "sd_mm": np.std,
    "median_mm": np.median,
    "max_mm": np.max,
}


def _statistics(errors: Array) -> dict[str, float]:
    return {"points": len(errors)} | {
        key: float(figure(errors)) for key, figure in _FIGURES.items()
    }


def evaluate(
    model: Model,
    dataset: Dataset,
    *,
    missed_mm: float = MISSED_MM,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Detect in every case. No scan is left out: one that cannot be read is an error."""
    progress = progress or Progress()
    unknown = [label for label in dataset.labels if label not in model.labels]
    if len(unknown) == len(dataset.labels):
        raise LandmarkError(
            f"the data set has none of the model's landmarks ({', '.join(model.labels)})"
        )
    if unknown:
        progress.note(f"The model has no landmark called {', '.join(unknown)}.")

    def score(case: Case) -> CaseScore:
        result = model.detect(case.read_scan(), threads=1)
        truth = case.points_in_order(model.labels)
        return score_result(case.name, result, truth, model, missed_mm)

    scores = map_with_progress("Evaluating", score, dataset.cases, thread_count(threads), progress)
    return Evaluation(model.labels, tuple(scores), missed_mm)


def score_result(
    name: str, result: Result, truth: Array, model: Model, missed_mm: float
) -> CaseScore:
    errors = np.nan_to_num(np.linalg.norm(result.points_lps_mm - truth, axis=1), nan=missed_mm)
    errors[np.isnan(truth[:, 0])] = np.nan
    rotation = size = np.nan
    if fixes_pose(truth):
        pose = model.anatomy.true_pose(truth, result.scan)
        rotation = float(degrees_between(unit_axes(pose), result.rotation))
        size = result.size - model.anatomy.size_of(pose)
    return CaseScore(name, result.landmarks, errors, rotation, size)
