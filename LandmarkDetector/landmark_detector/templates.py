"""Descriptions of data sets, and the templates that they can start from."""

import json
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from landmark_detector.errors import LandmarkError, naming
from landmark_detector.measurements import Measurement, parse_measurements
from landmark_detector.resources import resource

_PLAIN_FIELDS = ("description", "definitions", "subjects", "pairs")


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


def template_names() -> list[str]:
    return sorted(path.stem for path in resource("Templates").glob("*.json"))


def load_description(template_or_path: str | PathLike[str]) -> Description:
    """A built-in template by its name, or a file, which may name a template to add to."""
    is_template = str(template_or_path) in template_names()
    path = (
        resource("Templates", f"{template_or_path}.json") if is_template else Path(template_or_path)
    )
    try:
        fields = json.loads(path.read_bytes())
        about = Description(**{key: fields[key] for key in _PLAIN_FIELDS if key in fields})
        with naming(path):
            about = replace(
                about,
                measurements=parse_measurements(fields.get("measurements", {})),
                segments=_parse_segments(fields.get("segments", {})),
            )
        texts = [about.description, *about.definitions.values(), *about.subjects.values()]
        texts += [label for left, right in about.pairs for label in (left, right)]
        if not all(isinstance(text, str) for text in texts):
            raise TypeError
    except OSError as error:
        raise LandmarkError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise LandmarkError(f"{path}: not valid JSON (line {error.lineno}: {error.msg})") from error
    except (TypeError, AttributeError, ValueError) as error:
        raise LandmarkError(
            f"{path}: 'description' must be text, 'definitions' and 'subjects' map names to text, "
            "and 'pairs' lists two labels each"
        ) from error
    if "template" not in fields:
        return about
    if fields["template"] not in template_names():
        raise LandmarkError(f"{path}: the templates are {', '.join(template_names())}")
    base = load_description(fields["template"])
    return replace(
        about,
        definitions=base.definitions | about.definitions,
        pairs=about.pairs or base.pairs,
        measurements=tuple({m.name: m for m in base.measurements + about.measurements}.values()),
        segments=about.segments or base.segments,
    )


def _parse_segments(fields: object) -> tuple[Segment, ...]:
    if not isinstance(fields, dict) or not all(
        value.isdecimal() and isinstance(name, str) for value, name in fields.items()
    ):
        raise LandmarkError("""'segments' must map label values to names, as in {"1": "liver"}""")
    return tuple(Segment(int(value), name) for value, name in fields.items())
