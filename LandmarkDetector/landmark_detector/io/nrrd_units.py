"""The units of a NRRD file, which ITK and Slicer ignore."""

import re

# A micro sign in Latin-1 arrives as the replacement character.
_MM_PER_UNIT = {
    "|mm|millimet(er|re)s?": 1.0,
    "[u\u00b5\u03bc\ufffd]m|microns?|micromet(er|re)s?": 1e-3,
    "nm|nanomet(er|re)s?": 1e-6,
    "cm|centimet(er|re)s?": 10.0,
    "m|met(er|re)s?": 1e3,
}


def space_units_mm(fields: dict[str, str]) -> list[float] | None:
    """Of the three axes of space; None if one has a name that is no length."""
    names = re.findall(r'"([^"]*)"', fields.get("spaceunits", ""))
    if not names and "spacings" in fields:
        # A file without directions gives a unit for each axis of its array.
        axes = zip(
            re.findall(r'"([^"]*)"', fields.get("units", "")),
            fields["spacings"].split(),
            strict=False,
        )
        names = [name for name, spacing in axes if spacing.lower() != "nan"]
    units = [
        mm
        for name in [*names, "", "", ""][:3]
        for pattern, mm in _MM_PER_UNIT.items()
        if re.fullmatch(pattern, name.strip(), re.IGNORECASE)
    ]
    return units if len(units) == 3 else None
