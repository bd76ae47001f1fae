"""The left ventricle's volume over a cine, and the phases that it gives."""

from collections.abc import Iterator, Mapping, Sequence

from landmark_detector.heart.beat import END_DIASTOLE, END_SYSTOLE

_LEAST_FRAMES = 8  # Fewer can miss the lowest volume by over a tenth of the stroke.
# Of the stroke volume. Beside its peak, a sine of 8 frames changes by 0.15.
_LARGEST_STEP = 0.35
_TOLERANCE = 0.1  # of the stroke volume, by which an edit may leave another frame beyond a phase


def phases_of(volumes_ml: Sequence[float | None]) -> dict[str, int]:
    """The fullest frame and the emptiest. None stands for a frame that was not recognised."""
    known = {number: ml for number, ml in enumerate(volumes_ml) if ml is not None}
    if len(known) < max(len(volumes_ml) / 2, 2):
        return {}
    empty, *_, full = sorted(known, key=known.__getitem__)
    return {END_DIASTOLE: full, END_SYSTOLE: empty}


def curve_doubts(volumes_ml: Sequence[float | None], phases: Mapping[str, int]) -> Iterator[str]:
    """Reasons to think that these frames are not the true phases, or are badly segmented."""
    count = len(volumes_ml)
    if count < _LEAST_FRAMES:
        yield f"The cine has only {count} frames, which may miss end-diastole or end-systole."
        return
    full, empty = (volumes_ml[phases[phase]] or 0 for phase in (END_DIASTOLE, END_SYSTOLE))
    stroke = full - empty
    extremes = phases_of(volumes_ml)
    for phase, number in phases.items() if stroke > 0 else ():
        own, extreme = volumes_ml[number] or 0, extremes.get(phase, number)
        beside = [volumes_ml[(number + step) % count] for step in (-1, 1)]
        steps = [abs(ml - own) / stroke for ml in beside if ml is not None]
        # A prospectively gated cine starts at end-diastole, and stops before the heart is full.
        is_at_open_end = number == count - 1 or (number == 0 and phase == END_SYSTOLE)
        if len(steps) < len(beside):
            yield f"The heart was not recognised in a frame beside {phase}."
        elif min(steps) > _LARGEST_STEP:
            yield f"The volume curve jumps at {phase}, frame {number}."
        elif is_at_open_end and max(steps) > _LARGEST_STEP:
            yield f"The cine may stop short of {phase}."
        if abs((volumes_ml[extreme] or 0) - own) > _TOLERANCE * stroke:
            yield f"By its volume, frame {extreme} is now {phase}, not frame {number}."
