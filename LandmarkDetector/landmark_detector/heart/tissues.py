"""Which segments of a label map are the ventricles and the left one's wall."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from landmark_detector.heart.aha import is_myocardium

_LEFT = re.compile(r"\b(lv|left ventric)")
_RIGHT = re.compile(r"\b(rv|right ventric)")


@dataclass(frozen=True)
class Tissues:
    """Label values; None where no segment, or more than one, has such a name."""

    left_ventricle: int | None
    right_ventricle: int | None
    myocardium: int | None

    @classmethod
    def of(cls, names: Mapping[int, str]) -> "Tissues":
        plain = {value: re.sub(r"[\W_]+", " ", name.casefold()) for value, name in names.items()}
        walls = {value for value, name in plain.items() if is_myocardium(name) or "wall" in name}
        left, right = (
            {value for value, name in plain.items() if side.search(name)}
            for side in (_LEFT, _RIGHT)
        )
        kinds = (left - walls, right - walls, walls - right)
        return cls(*(values.pop() if len(values) == 1 else None for values in kinds))


def has_ventricle(names: Mapping[int, str]) -> bool:
    """Whether segments with these names give cardiac function."""
    return Tissues.of(names).left_ventricle is not None
