"""The page of a cohort's pictures."""

from collections.abc import Mapping
from pathlib import Path

from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.io.atomic import staged_files
from landmark_detector.report.rendering import template

PAGE = "cohort.html"


def write_cohort_page(folder: OutputFolder, failures: Mapping[str, str]) -> None:
    page = template(PAGE).stream(
        model=Path(folder.model_name or "").name, records=folder.worst_first(), failures=failures
    )
    with staged_files(folder.folder) as stage:
        page.dump(str(stage / PAGE), "utf-8", "replace")
