"""The page of a cohort's pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from landmark_detector.io.atomic import staged_files
from landmark_detector.report.rendering import template

PAGE = "cohort.html"


@dataclass(frozen=True)
class CaseCard:
    case: str
    text: str
    provenance: str
    """The model and the program that detected its points."""
    is_unsure: bool
    has_picture: bool
    is_by_earlier_model: bool


def write_cohort_page(
    folder: Path, model: str, cards: Sequence[CaseCard], failures: Sequence[str]
) -> None:
    page = template(PAGE).stream(model=model, cards=cards, failures=failures)
    with staged_files(folder) as stage:
        page.dump(str(stage / PAGE), "utf-8", "replace")
