"""The page of a cohort's pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from landmark_detector.io.ownership import Outputs
from landmark_detector.report.rendering import is_page, template
from landmark_detector.report.shape_plot import shape_plot
from stratified_forest.arrays import Array

PAGE = "cohort.html"


@dataclass(frozen=True)
class CaseCard:
    case: str
    text: str
    provenance: str
    """The model and the program that detected its points."""
    is_unsure: bool
    picture: str | None
    is_by_earlier_model: bool


def page_outputs(folder: Path) -> Outputs:
    return Outputs(folder, recognises=lambda path: is_page(path, PAGE))


def write_cohort_page(
    folder: Path,
    model: str,
    cards: Sequence[CaseCard],
    failures: Sequence[str],
    points_lps_mm: Array,
) -> None:
    """`points_lps_mm` is (cards, landmarks, 3), and NaN where absent."""
    plot = shape_plot([card.case for card in cards], points_lps_mm)
    page = template(PAGE).stream(model=model, cards=cards, failures=failures, plot=plot)
    with page_outputs(folder).staged() as stage:
        page.dump(str(stage / PAGE), "utf-8", "replace")
