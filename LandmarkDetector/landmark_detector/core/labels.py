"""Pairing the labels that people and Slicer give to one landmark in different files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from landmark_detector.core.errors import LandmarkError

_NUMBERED = re.compile(r"(.+)-(\d+)")
_LAST_WORD = re.compile(r"(.+)[_ .-]([^\W\d_][^\W_]*(?:_\d+)*)")
_SIDE = re.compile(r"(^|[_ .-])(l|r|left|right)$")
_SLICERS_LIST = re.compile(r"(f|markupsfiducial|pointlist)(_\d+)?")
_MAIN_LIST = re.compile(rf"{_SLICERS_LIST.pattern}|(.+[_ .-])?(lm|landmark)s?\d*")
_LOOK_ALIKES = str.maketrans("\u2010\u2013\u2212\u2019", "---'", "\u00ad\u200b\ufeff")


def pair_labels(
    lists: Mapping[str, Sequence[str]], specimens: Mapping[str, str] | None = None
) -> dict[str, list[str]]:
    """For each named list, the common name of each of its labels.

    Letter case and leading zeros do not count. Nor does the list's name, which Slicer puts in its
    default labels (F-1, skull12-1), unless some list needs it to tell two points apart. Even then
    the specimen's part of it does not count. `specimens` gives their names by list, if known.
    """
    keys = _keys(lists, specimens or {})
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
        key: key if mixed and key.isdigit() else _spelling(key, counts)
        for key, counts in spellings.items()
    }
    return {name: [names[key] for key in own] for name, own in keys.items()}


def known_labels(
    known: Sequence[str],
    lists: Mapping[str, Sequence[str]],
    specimens: Mapping[str, str] | None = None,
) -> dict[str, list[str]]:
    """As `pair_labels`, but a label that pairs with a known one takes exactly that name."""
    paired = pair_labels({"": known, **lists}, specimens)
    renamed = dict(zip(paired.pop(""), known, strict=True))
    return {
        name: [renamed.get(label, label) for label in labels] for name, labels in paired.items()
    }


def folded(text: str) -> str:
    """Without what only typing or pasting changes: letter case, spacing, the form of accents."""
    plain = unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKES)
    return " ".join(plain.casefold().split())


def number_of(label: str) -> str:
    """The 2 of "02" or "F-2". Empty for any other label."""
    return _parts(_plain(label))[1]


def kept_apart(labels: Sequence[str], others: Sequence[str]) -> list[str]:
    """With "L 1" for L-1 where, beside the others, it would pass for their missing number 1."""
    own, theirs = ([_parts(_plain(label)) for label in side] for side in (labels, others))
    numbered = [parts for parts in theirs if parts[1]]
    clear = {
        "",
        *(prefix for prefix, _ in numbered),
        *_telling([numbered + [p for p in own if p[1]]]),
    }
    return [
        re.sub(r"\D(?=\d+$)", " ", label) if numbered and prefix not in clear else label
        for label, (prefix, _) in zip(labels, own, strict=True)
    ]


def _alike(first: str, second: str) -> str:
    return f"the labels {first!r} and {second!r} name the same landmark; rename one"


def _plain(label: str) -> str:
    # A column of numbers with a gap comes back from pandas or R as 1.0, 2.0.
    whole = re.sub(r"^(\d+)\.0+$", r"\1", folded(label))
    return re.sub(r"(?<![\d.])0+(?=\d)", "", whole)


def _parts(plain: str) -> tuple[str, str]:
    """The prefix and the number. Both are empty if the label is not numbered."""
    found = _NUMBERED.fullmatch(plain)
    return (found[1], found[2]) if found else ("", plain if plain.isdigit() else "")


def _spelling(key: str, counts: Counter[str]) -> str:
    """The commonest, less the specimen's name if that varies."""
    commonest = counts.most_common(1)[0][0]
    if len(set(map(_plain, counts))) == 1:
        return commonest
    ending = commonest[-len(key) :]
    return ending if _plain(ending) == key else key


def _keys(lists: Mapping[str, Sequence[str]], specimens: Mapping[str, str]) -> dict[str, list[str]]:
    """Labels pair if their keys are equal."""
    plain = {name: [_plain(label) for label in labels] for name, labels in lists.items()}
    numbered = {name: [p for p in map(_parts, own) if p[1]] for name, own in plain.items()}
    series = _series({name: {p for p, _ in own} for name, own in numbered.items()}, specimens)
    in_series = [[(series[prefix], n) for prefix, n in own] for own in numbered.values()]
    telling = _telling(in_series)
    varied = {name for name, count in Counter(series.values()).items() if count > 1}
    telling -= _main_series(in_series, telling, varied)

    def key(label: str) -> str:
        prefix, number = _parts(label)
        if not number:
            return label
        return f"{series[prefix]}-{number}" if series[prefix] in telling else number

    return {name: list(map(key, labels)) for name, labels in plain.items()}


def _series(prefixes: Mapping[str, set[str]], specimens: Mapping[str, str]) -> dict[str, str]:
    """Each prefix less its specimen's name: "lm" for both skull1_LM and skull2_LM."""
    uses = Counter(prefix for own in prefixes.values() for prefix in own)
    series = {prefix: prefix for prefix in uses}
    for prefix in uses:
        found = _LAST_WORD.fullmatch(prefix)
        # A word that several lists share, such as "upper", is anatomy.
        is_own = found and (uses[prefix] == 1 or re.search(r"\d", found[1]))
        if found and is_own and not _SIDE.search(found[1]):
            series[prefix] = found[2]
    for name, specimen in specimens.items():
        start = re.compile(rf"{re.escape(_plain(specimen))}(?:[_ .-]+|$)(.*)")
        for prefix in prefixes[name]:
            if uses[prefix] == 1 and (found := start.fullmatch(prefix)):
                series[prefix] = found[1]
    # What one list tells apart stays apart, as c1_body and c2_body.
    needed = {
        short
        for own in prefixes.values()
        for short, count in Counter(series[prefix] for prefix in own).items()
        if count > 1
    }
    return {prefix: prefix if short in needed else short for prefix, short in series.items()}


def _telling(lists: Sequence[Sequence[tuple[str, str]]]) -> set[str]:
    """Series such as L and T, where one list has both L-1 and T-1, or both 1 and T-1."""
    telling: set[str] = set()
    for points in lists:
        by_number: dict[str, set[str]] = {}
        for series, number in points:
            by_number.setdefault(number, set()).add(series)
        for group in by_number.values():
            if "" in group:
                # F-1 is only Slicer's way to write 1.
                telling.update(own for own in group - {""} if not _SLICERS_LIST.fullmatch(own))
            elif len(group) > 1:
                telling |= group
    return telling


def _main_series(
    lists: Sequence[Sequence[tuple[str, str]]], telling: set[str], varied: set[str]
) -> set[str]:
    """The landmarks proper, if one series is clearly that. They pair by number all the same."""
    orders = [list(dict.fromkeys(series for series, _ in points)) for points in lists]
    main = {own for own in telling if _MAIN_LIST.fullmatch(own) and "semi" not in own}
    main = main or (telling & varied) - {series for order in orders for series in order[1:]}
    # For each list with labels that pair by number, whether it has that series beside them.
    beside = [bool(main & set(order)) for order in orders if set(order) - telling]
    return main if len(main) == 1 and not any(beside) and (beside or main <= varied) else set()
