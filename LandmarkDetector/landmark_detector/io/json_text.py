"""JSON as people type it."""

import json
from typing import Any

from landmark_detector.core.errors import LandmarkError


def parse_json(text: str) -> Any:
    """Whole numbers stay text, since a label or a subject is often typed without quotes."""
    try:
        return json.loads(text, parse_int=str, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 15, 0) : error.pos + 15]
        raise LandmarkError(
            f"not valid JSON (line {error.lineno}: {error.msg}), near {' '.join(near.split())!r}"
        ) from None
    except RecursionError:
        raise LandmarkError("the JSON is nested too deeply") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Of a name that was pasted twice, `json` would keep the last without a word."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(name.strip(), value) != value:
            raise LandmarkError(f"{name!r} is given twice; rename or remove one")
    return fields
