"""Checking that a data set's label maps belong to its scans."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from landmark_detector.core.belonging import CLEAR_FIT, OFF_EDGES, checked_fit
from landmark_detector.core.errors import LandmarkError, MismatchError, some_of
from landmark_detector.core.progress import Progress, map_with_progress
from landmark_detector.core.scan import Scan
from landmark_detector.io.dataset import Case

_LEAST_OF_TYPICAL = 0.42  # The worst case of the cardiac training set has 0.47 of the median.
_MOST_RIVALS = 3


def check_label_maps(cases: Sequence[Case], threads: int, progress: Progress) -> None:
    """Look at every case before stopping, so that one run names all the faults."""

    def attempt(case: Case) -> float | str | None:
        try:
            return checked_fit(case.read_unchecked(), case.read_label_map(), _rivals(case, cases))
        except MismatchError as error:
            return str(error)
        except LandmarkError:
            return None  # Whoever needs an unreadable file tells of it.

    if not (labelled := [case for case in cases if case.label_map_path]):
        return
    found = map_with_progress("Checking label maps", attempt, labelled, threads, progress)
    outcomes = dict(zip((case.name for case in labelled), found, strict=True))
    faults = {name: own for name, own in outcomes.items() if isinstance(own, str)}
    fits = {name: own for name, own in outcomes.items() if isinstance(own, float)}
    typical = np.median([fit for fit in fits.values() if fit >= CLEAR_FIT] or [0])
    weak = [name for name, fit in fits.items() if fit < CLEAR_FIT]
    # Some structures have no edges to lie on. Only the other cases can show that these have.
    least = (
        _LEAST_OF_TYPICAL * typical if typical > 2 * CLEAR_FIT or 2 * len(weak) < len(fits) else -1
    )
    faults |= {name: OFF_EDGES for name, fit in fits.items() if fit < least}
    if faults:
        first, *others = (f"case {name}: {fault}" for name, fault in faults.items())
        for fault in others:
            progress.warn(fault)
        raise MismatchError(first + f" ({len(faults)} cases have faults)" * bool(others))
    if weak:
        progress.warn(f"in {some_of(weak)}, {OFF_EDGES}")


def _rivals(case: Case, cases: Sequence[Case]) -> Iterator[tuple[str, Scan]]:
    others = [other for other in cases if other.subject == case.subject and other is not case]
    for other in others[:_MOST_RIVALS]:
        with suppress(LandmarkError):
            yield f"case {other.name}", other.read_unchecked()
