"""Mending the marks by which images are sorted, where only several images together show how."""

from collections import Counter, defaultdict
from dataclasses import replace
from statistics import median_high

from landmark_detector.io.dicom.planes import Plane

_REJOINED = "Each slice names a study of its own, as after some anonymisers; they were joined."


def rejoin_studies(planes: list[Plane]) -> list[Plane]:
    """Make one study of a patient's studies that each show only a single place."""
    places = defaultdict(set)
    for plane in planes:
        places[plane.study].add(_place(plane))
    lone = {study for study, own in places.items() if len(own) == 1}
    if len(lone) < 2:
        return planes
    studies_of_patient = Counter(patient for patient, _ in lone)
    studies_of_series = Counter(series for series, _ in {(p.series, p.study) for p in planes})

    def rejoined(plane: Plane) -> Plane:
        # The anonymiser may have made up the patient or the series anew as well.
        patient, series = plane.study[0], plane.series
        return replace(
            plane,
            study=(patient, "") if studies_of_patient[patient] > 1 else ("", series or patient),
            series=series if studies_of_series[series] > 1 else str(plane.path.parent),
            notes=(*plane.notes, _REJOINED),
        )

    return [rejoined(plane) if plane.study in lone else plane for plane in planes]


def part_echoes(planes: list[Plane]) -> list[Plane]:
    """Give each echo of a series its own contrast, and put later echoes after earlier ones.

    Only an echo's rank counts, since the times differ a little between the series of one stack.
    """

    def series_of(plane: Plane) -> object:
        return plane.study, plane.series_number, plane.series, plane.contrast

    echoes: dict[object, dict[object, set[float]]] = defaultdict(lambda: defaultdict(set))
    for plane in planes:
        if plane.echo_ms:
            echoes[series_of(plane)][_place(plane)].add(plane.echo_ms)
    ranks = {
        (series, echo_ms): rank
        for series, places in echoes.items()
        if median_high(map(len, places.values())) > 1
        for rank, echo_ms in enumerate(sorted(set().union(*places.values())))
    }
    if not ranks:
        return planes
    ranked = sorted(
        ((ranks.get((series_of(p), p.echo_ms), 0), p) for p in planes), key=lambda r: r[0]
    )
    return [replace(p, contrast=(*p.contrast, rank)) if rank else p for rank, p in ranked]


def _place(plane: Plane) -> tuple[float, ...]:
    return tuple(plane.origin_lps_mm.round(2).tolist())
