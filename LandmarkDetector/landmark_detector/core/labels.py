"""Pairing the labels that people and Slicer give to one landmark in different files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from landmark_detector.core.errors import LandmarkError

_NUMBERED = re.compile(r"(.+)-(\d+)")
_LOOK_ALIKES = str.maketrans("\u2010\u2013\u2212\u2019", "---'", "\u00ad\u200b\ufeff")


def pair_labels(lists: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """For each named list, the common name of each of its labels.

    Letter case and leading zeros do not count. Nor does the list's name, which Slicer puts in its
    default labels (F-1, skull12-1), unless some list needs it to tell two points apart.
    """
    plain = {name: [_plain(label) for label in labels] for name, labels in lists.items()}
    telling = _telling_prefixes(list(plain.values()))
    keys = {name: [_key(label, telling) for label in labels] for name, labels in plain.items()}
    spellings: dict[str, Counter[str]] = {}
    clashes = []
    for name, labels in lists.items():
        seen: dict[str, str] = {}
        for key, label in zip(keys[name], labels, strict=True):
            spellings.setdefault(key, Counter())[label] += 1
            if key in seen:
                same = f"two points have the label {label!r}"
                clashes.append(
                    f"{name}: {same if seen[key] == label else _alike(seen[key], label)}"
                )
            seen[key] = label
    if clashes:
        more = f"; and {len(clashes) - 5} more" if len(clashes) > 5 else ""
        raise LandmarkError("; ".join(clashes[:5]) + more)

    # If numbered labels differ anywhere, the bare number is the one name that fits all lists.
    mixed = any(len(counts) > 1 for key, counts in spellings.items() if key.isdigit())
    names = {
        key: key if mixed and key.isdigit() else counts.most_common(1)[0][0]
        for key, counts in spellings.items()
    }
    return {name: [names[key] for key in own] for name, own in keys.items()}


def known_labels(known: Sequence[str], lists: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """As `pair_labels`, but a label that pairs with a known one takes exactly that name."""
    paired = pair_labels({"": known, **lists})
    renamed = dict(zip(paired.pop(""), known, strict=True))
    return {
        name: [renamed.get(label, label) for label in labels] for name, labels in paired.items()
    }


def folded(text: str) -> str:
    """Without what only typing or pasting changes: letter case, spacing, the form of accents."""
    plain = unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKES)
    return " ".join(plain.casefold().split())


def _alike(first: str, second: str) -> str:
    return f"the labels {first!r} and {second!r} name the same landmark; rename one"


def _plain(label: str) -> str:
    # A column of numbers with a gap comes back from pandas or R as 1.0, 2.0.
    whole = re.sub(r"^(\d+)\.0+$", r"\1", folded(label))
    return re.sub(r"(?<![\d.])0+(?=\d)", "", whole)


def _telling_prefixes(lists: Sequence[Sequence[str]]) -> set[str]:
    """Prefixes such as L and T, where one list has both L-1 and T-1."""
    telling: set[str] = set()
    for labels in lists:
        prefixes: dict[str, set[str]] = {label: {""} for label in labels if label.isdigit()}
        for found in filter(None, map(_NUMBERED.fullmatch, labels)):
            prefixes.setdefault(found[2], set()).add(found[1])
        telling.update(
            *(group for group in prefixes.values() if len(group) > 1 and "" not in group)
        )
    return telling


def _key(label: str, telling: set[str]) -> str:
    found = _NUMBERED.fullmatch(label)
    return found[2] if found and found[1] not in telling else label
