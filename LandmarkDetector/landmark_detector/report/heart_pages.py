"""The page of one heart, and that of a cohort's hearts. Each needs no other file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from landmark_detector.core.version import VERSION
from landmark_detector.heart.function import CardiacFunction
from landmark_detector.heart.tables import CONVENTIONS, quantities, with_margin
from landmark_detector.heart.tissues import Tissues
from landmark_detector.heart.wall import WallSegment
from landmark_detector.report import heart_plots
from landmark_detector.report.backdrop import Backdrop, data_url
from landmark_detector.segmentation.label_maps import Segmentation
from stratified_forest.arrays import Array

_COLOURS = {"wall": "#35e06f", "rv": "#38a8ff", "lv": "#ff5a4d"}
_RANKS = {"absent": 2, "doubtful": 1}
_IN_COHORT = ("lv_edv", "lv_esv", "lv_ef", "lv_mass", "rv_edv", "rv_ef")


@dataclass(frozen=True)
class Method:
    """How a scan was segmented."""

    program_version: str
    model_title: str
    model_description: str
    by_atlases: bool


@dataclass(frozen=True)
class PatientCard:
    name: str
    status: str
    reasons: list[str]
    numbers: list[str]
    thumbnails: list[str]
    doubt: float
    """Orders the patients, the highest first."""


def page_name(patient: str) -> str:
    return f"{patient}_function.html"


def patient_page(
    name: str,
    function: CardiacFunction,
    wall: Sequence[WallSegment],
    shown: Mapping[str, tuple[Segmentation, Backdrop]],
    *,
    times_ms: Sequence[float] | None,
    body_surface_m2: float | None,
    messages: Iterable[str],
    methods: Iterable[Method],
) -> tuple[str, PatientCard]:
    """`shown` is by phase."""
    tiles = {phase: _contoured(*own) for phase, own in shown.items()}
    numbers = quantities(function, body_surface_m2)
    fraction = function.left.ef_percent
    card = PatientCard(
        name,
        function.status,
        list(function.reasons),
        [with_margin(own.estimate) for own in numbers if own.key in _IN_COHORT],
        [data_url(own[len(own) // 2], small=True) for own in tiles.values()],
        _RANKS.get(function.status, 0) + ((fraction.margin90 or 0) / 1000 if fraction else 0.5),
    )
    page = _render(
        "patient.html",
        methods,
        card=card,
        messages=[
            text for text in dict.fromkeys(messages) if text not in " ".join(function.reasons)
        ],
        quantities=numbers,
        with_margin=with_margin,
        body_surface_m2=body_surface_m2,
        frames=function.phases if function.is_cine else {},
        phases=list(tiles),
        slices=list(zip_longest(*(map(data_url, own) for own in tiles.values()))),
        curve=heart_plots.volume_curve(function, times_ms),
        size=(heart_plots.CURVE_WIDTH, heart_plots.CURVE_HEIGHT),
        bulls_eyes=heart_plots.bulls_eyes(wall),
        scale=[heart_plots.colour_at(n / 19) for n in range(20)],
    )
    return page, card


def cohort_page(
    cards: Iterable[PatientCard], failures: Sequence[str], methods: Iterable[Method]
) -> str:
    return _render(
        "function.html",
        methods,
        cards=sorted(cards, key=lambda card: -card.doubt),
        columns=[own for own in quantities(CardiacFunction("absent")) if own.key in _IN_COHORT],
        failures=failures,
        page_name=page_name,
    )


def _contoured(labels: Segmentation, backdrop: Backdrop) -> Array:
    tissues = Tissues.of(labels.names)
    values = (tissues.myocardium, tissues.right_ventricle, tissues.left_ventricle)
    colours = {value: own for value, own in zip(values, _COLOURS.values(), strict=True) if value}
    return backdrop.with_contours(labels, colours)


def _render(name: str, methods: Iterable[Method], **values: object) -> str:
    # Slicer, which needs no page, is not sure to have Jinja.
    from landmark_detector.report.rendering import template

    return template(name).render(
        methods=list(dict.fromkeys(methods)),
        version=VERSION,
        conventions=CONVENTIONS,
        colours=_COLOURS,
        **values,
    )
