"""Descriptions of data sets, and the templates that they can start from."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from landmark_detector.core.curves import Curve
from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.core.labels import folded, known_labels
from landmark_detector.core.measurements import Measurement, parse_measurements
from landmark_detector.core.resources import resource
from landmark_detector.io.json_text import parse_json
from landmark_detector.io.point_lists import read_text
from landmark_detector.io.scans import MAX_LABEL, typed_case_key
from landmark_detector.io.semilandmarks import parse_curves, parse_semilandmarks
from landmark_detector.io.spacing import Spacing, as_spacing

_FIELDS = (
    "description",
    "template",
    "definitions",
    "subjects",
    "pairs",
    "measurements",
    "segments",
    "semilandmarks",
    "curves",
    "spacing_mm",
)


@dataclass(frozen=True)
class Segment:
    """What a value in the label maps stands for."""

    value: int
    name: str


@dataclass(frozen=True)
class Description:
    """What a `dataset.json` or a template says."""

    description: str = ""
    definitions: dict[str, str] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)
    pairs: list[list[str]] = field(default_factory=list)
    """Labels that are each other's mirror image."""
    measurements: tuple[Measurement, ...] = ()
    segments: tuple[Segment, ...] = ()
    semilandmarks: tuple[str, ...] = ()
    curves: tuple[Curve, ...] = ()
    """These two as typed, with ranges. A `Dataset` has their labels."""
    spacing_mm: Spacing | None = None
    """Of the scans that carry none."""
    case_spacings_mm: dict[str, Spacing | None] = field(default_factory=dict)
    """By the case's key. These go before `spacing_mm`."""

    def spacing_of(self, scan: Path) -> Spacing | None:
        return self.case_spacings_mm.get(typed_case_key(scan.name)) or self.spacing_mm


def template_names() -> list[str]:
    return sorted(path.stem for path in resource("Templates").glob("*.json"))


def load_description(template_or_path: str | PathLike[str]) -> Description:
    """A built-in template by its name, or a file, which may name a template to add to."""
    is_template = str(template_or_path) in template_names()
    path = (
        resource("Templates", f"{template_or_path}.json") if is_template else Path(template_or_path)
    )
    try:
        with naming(path):
            return _parse(_known_fields(parse_json(read_text(path))))
    except OSError as error:
        raise LandmarkError(f"{path}: {error.strerror}") from error


def _known_fields(document: Any) -> dict[str, Any]:
    """Other tools keep their own fields in dataset.json, so only a near miss is an error."""
    if not isinstance(document, dict):
        raise LandmarkError("it must be a JSON object, in braces")
    fields: dict[str, Any] = {}
    for name, value in document.items():
        for meant in get_close_matches(folded(name), _FIELDS, n=1, cutoff=0.8):
            if meant != folded(name):
                raise LandmarkError(f"there is no field {name!r}; is it {meant!r}?")
            if value is not None and fields.setdefault(meant, value) != value:
                raise LandmarkError(f"{meant!r} is given twice; remove one")
    return fields


def _parse(fields: dict[str, Any]) -> Description:
    base = _template(fields["template"]) if "template" in fields else Description()
    if not isinstance(description := fields.get("description", ""), str):
        raise LandmarkError("'description' must be text")
    definitions = _texts(fields, "definitions", '{"apex": "The tip."}')
    [labels] = known_labels(list(base.definitions), {"'definitions'": list(definitions)}).values()
    measurements = base.measurements
    measurements += parse_measurements(fields.get("measurements", {}), measurements)
    spacing = fields.get("spacing_mm")
    by_case, for_all = (spacing, None) if isinstance(spacing, dict) else ({}, spacing)
    with naming("'spacing_mm'"):
        spacings = {typed_case_key(case): as_spacing(own) for case, own in by_case.items()}
        spacing_mm = as_spacing(for_all)
    return Description(
        description,
        base.definitions | dict(zip(labels, definitions.values(), strict=True)),
        _texts(fields, "subjects", '{"scan_a": "subject 1"}'),
        _pairs(fields.get("pairs", [])) or base.pairs,
        tuple({own.name: own for own in measurements}.values()),
        _segments(_texts(fields, "segments", '{"1": "liver"}')) or base.segments,
        semilandmarks=parse_semilandmarks(fields.get("semilandmarks", [])),
        curves=parse_curves(fields.get("curves", {})),
        spacing_mm=spacing_mm,
        case_spacings_mm=spacings,
    )


def _template(name: object) -> Description:
    if (plain := folded(str(name))) not in template_names():
        raise LandmarkError(f"the templates are {', '.join(template_names())}, not {name!r}")
    return load_description(plain)


def _texts(fields: dict[str, Any], name: str, example: str) -> dict[str, str]:
    texts = fields.get(name, {})
    if not isinstance(texts, dict) or not all(isinstance(text, str) for text in texts.values()):
        raise LandmarkError(f"{name!r} must map names to text, as in {example}")
    return {key: text.strip() for key, text in texts.items()}


def _pairs(pairs: object) -> list[list[str]]:
    if not isinstance(pairs, list) or not all(
        isinstance(pair, list) and list(map(type, pair)) == [str, str] for pair in pairs
    ):
        raise LandmarkError("""'pairs' must list two labels each, as in [["12", "13"]]""")
    return pairs


def _segments(names: dict[str, str]) -> tuple[Segment, ...]:
    segments: dict[int, Segment] = {}
    for text, name in names.items():
        if not re.fullmatch(r"\d{1,9}", text) or (value := int(text)) > MAX_LABEL:
            raise LandmarkError(
                f"""'segments' must map label values up to {MAX_LABEL} to names, as in """
                f"""{{"1": "liver"}}; {text!r} is not one"""
            )
        if segments.setdefault(value, Segment(value, name)).name != name:
            raise LandmarkError(f"'segments' names the value {value} twice")
    return tuple(segments.values())
