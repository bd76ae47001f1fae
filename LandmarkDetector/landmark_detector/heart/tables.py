"""Cardiac function as rows of text, for files and for panels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from landmark_detector.heart.beat import END_DIASTOLE, END_SYSTOLE
from landmark_detector.heart.estimates import Estimate
from landmark_detector.heart.function import DENSITY_G_PER_ML, CardiacFunction
from landmark_detector.heart.wall import WallSegment
from landmark_detector.io.tables import as_number, as_text

CONVENTIONS = (
    "Volumes are sums over voxels. Borders follow the label maps of the training or the atlases; "
    "for cardiac-sax those are the ACDC contours, in which papillary muscles and trabeculae count "
    "to the cavity. A basal slice counts as far as it is labelled; nothing is added or taken away "
    "for the valve planes. Mass is the myocardium's volume at end-diastole times "
    f"{DENSITY_G_PER_ML} g/mL. Body surface is by Mosteller's formula. Wall thickness is measured "
    "within the short-axis slices."
)


@dataclass(frozen=True)
class Quantity:
    key: str
    title: str
    unit: str
    estimate: Estimate | None
    indexed: Estimate | None
    """Per square metre of body surface."""

    @property
    def has_index(self) -> bool:
        return self.unit != "%"

    @property
    def columns(self) -> tuple[str, str]:
        unit = "percent" if self.unit == "%" else self.unit.lower()
        return f"{self.key}_{unit}", f"{self.key}_margin90_{unit}"


def quantities(function: CardiacFunction, body_surface_m2: float | None = None) -> list[Quantity]:
    """The nine numbers, in the order in which all tables give them."""
    named = [
        (f"{side.lower()}_{key}", f"{side} {title}", unit, estimate)
        for side, own in (("LV", function.left), ("RV", function.right))
        for key, title, unit, estimate in (
            ("edv", "end-diastolic volume", "mL", own.edv_ml),
            ("esv", "end-systolic volume", "mL", own.esv_ml),
            ("sv", "stroke volume", "mL", own.sv_ml),
            ("ef", "ejection fraction", "%", own.ef_percent),
        )
    ]
    named.insert(4, ("lv_mass", "LV mass", "g", function.mass_g))
    return [
        Quantity(
            key,
            title,
            unit,
            own,
            own.times(1 / body_surface_m2) if own and body_surface_m2 and unit != "%" else None,
        )
        for key, title, unit, own in named
    ]


_QUANTITIES = quantities(CardiacFunction("absent"))
FUNCTION_COLUMNS = (
    *("case", "status", "reason", "ed_frame", "es_frame"),
    *(column for own in _QUANTITIES for column in own.columns),
    "body_surface_m2",
    *(f"{column}_per_m2" for own in _QUANTITIES if own.has_index for column in own.columns),
)
WALL_COLUMNS = (
    *("case", "segment", "name", "status"),
    *("ed_thickness_mm", "es_thickness_mm", "thickening_mm", "thickening_percent"),
)
CURVE_COLUMNS = (
    *("case", "frame", "time_ms", "phase", "status"),
    *(
        f"{tissue}_{kind}"
        for tissue in ("lv", "rv", "myocardium")
        for kind in ("ml", "margin90_ml")
    ),
)


def function_row(
    case: str, function: CardiacFunction, body_surface_m2: float | None = None
) -> list[str]:
    every, phases = quantities(function, body_surface_m2), function.phases
    return [
        *(as_text(case), function.status, as_text(" ".join(function.reasons))),
        *(
            str(phases[phase]) if function.is_cine and phases else ""
            for phase in (END_DIASTOLE, END_SYSTOLE)
        ),
        *_cells(own.estimate for own in every),
        as_number(body_surface_m2),
        *_cells(own.indexed for own in every if own.has_index),
    ]


def wall_rows(case: str, function: CardiacFunction, wall: Iterable[WallSegment]) -> list[list[str]]:
    """A segment has its heart's status, or `absent` if it lacks a thickness."""
    return [
        [
            *(as_text(case), str(own.number), own.name),
            "absent" if own.thickening_mm is None else function.status,
            *map(as_number, (own.diastole_mm, own.systole_mm)),
            *map(as_number, (own.thickening_mm, own.thickening_percent)),
        ]
        for own in wall
    ]


def curve_rows(
    case: str, function: CardiacFunction, times_ms: Sequence[float] | None = None
) -> list[list[str]]:
    phase_of = {number: phase for phase, number in function.phases.items()}
    return [
        [
            *(as_text(case), str(n), f"{times_ms[n]:g}" if times_ms else ""),
            *(phase_of.get(n, ""), own.status),
            *_cells((own.left_ventricle, own.right_ventricle, own.myocardium)),
        ]
        for n, own in enumerate(function.frames)
    ]


def with_margin(estimate: Estimate | None) -> str:
    """For people to read, such as "58.1 ± 4.4"."""
    if estimate is None:
        return ""
    margin = "" if estimate.margin90 is None else f" ± {estimate.margin90:.1f}"
    return f"{estimate.value:.1f}{margin}"


def _cells(estimates: Iterable[Estimate | None]) -> list[str]:
    pairs = ((own.value, own.margin90) if own else (None, None) for own in estimates)
    return [as_number(number) for pair in pairs for number in pair]
