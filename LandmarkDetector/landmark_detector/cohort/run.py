"""A run over a cohort."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from landmark_detector.cohort.cases import Order, Outcome, Record, process, require_one_scan_for
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.sources import find_sources, name_cases, stamp_of
from landmark_detector.core.errors import LandmarkError, naming
from landmark_detector.core.progress import Progress, thread_count
from landmark_detector.core.resources import built_in_models
from landmark_detector.detection.model import Model
from landmark_detector.detection.model_file import model_from_bytes, read_model_file

# Starting processes takes as long as this many cases do.
_LEAST_SHARED_CASES = 3


@dataclass
class CohortSummary:
    cases: int
    skipped: int
    """Cases that an earlier run had finished."""
    failures: dict[str, str] = field(default_factory=dict)
    """Each failed case's message."""


def detect_cohort(
    model: str | PathLike[str],
    scans: Iterable[str | PathLike[str]],
    output: str | PathLike[str],
    *,
    series: str | None = None,
    pins: str | PathLike[str] | None = None,
    maps: bool = False,
    pictures: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    on_case: Callable[[Record], None] = lambda record: None,
) -> CohortSummary:
    """What `detect` does. Failures go to `progress.fail` as they happen, and stop nothing."""
    progress, folder = progress or Progress(), OutputFolder(Path(output))
    model_bytes = read_model_file(model)
    with naming(model):
        loaded = model_from_bytes(model_bytes)
    is_built_in = str(model) in built_in_models()
    folder.claim(
        str(model if is_built_in else Path(model).resolve()), model_bytes, loaded.measurements
    )
    stamps = {source: stamp_of(source) for source in find_sources(map(Path, scans), folder.folder)}
    known = folder.known(stamps)
    new = name_cases([s for s in stamps if s not in known], lambda name: not folder.record(name))
    names = {s: record.case for s, record in known.items()} | {s: name for name, s in new.items()}
    cases = {names[source]: source for source in stamps}
    require_one_scan_for(pins, cases)
    orders = [
        Order(
            case,
            str(source),
            stamps[source],
            series or (known[source].series if source in known else None),
            str(Path(pins).absolute()) if pins else None,
            maps,
            pictures,
        )
        for case, source in cases.items()
    ]
    orders = [order for order in orders if not folder.is_done(order)]
    summary = CohortSummary(len(cases), len(cases) - len(orders))
    if summary.skipped:
        progress.note(f"{summary.skipped} of {len(cases)} scans were done already.")
    progress.start("Detecting", len(orders))
    try:
        for outcome in _outcomes(loaded, model_bytes, orders, thread_count(threads), scheduler):
            if error := outcome.error or _store(folder, outcome):
                summary.failures[outcome.order.case] = error
                progress.fail(error)
            elif outcome.record:
                on_case(outcome.record)
            progress.advance()
    finally:
        if folder.model_name:
            summary.failures = dict(sorted(summary.failures.items()))
            changed = {r.case for s, r in known.items() if r.stamp != stamps[s]}
            _finish(folder, summary, changed & summary.failures.keys(), pictures, progress)
    return summary


def _outcomes(
    model: Model, model_bytes: bytes, orders: list[Order], threads: int, scheduler: str | None
) -> Iterator[Outcome]:
    if scheduler and orders:
        try:
            from landmark_detector.cohort.cluster import on_cluster
        except ImportError:
            raise LandmarkError("--scheduler needs Dask: install the extra named dask") from None
        return on_cluster(scheduler, model_bytes, orders)
    if len(orders) < _LEAST_SHARED_CASES:
        return (process(model, order, threads) for order in orders)
    from landmark_detector.cohort.workers import in_processes

    count = min(threads, len(orders))
    return in_processes(model_bytes, orders, count, threads // count)


def _store(folder: OutputFolder, outcome: Outcome) -> str:
    try:
        folder.add(outcome)
    except LandmarkError as error:
        return str(error)
    return ""


def _finish(
    folder: OutputFolder, summary: CohortSummary, outdated: set[str], page: bool, progress: Progress
) -> None:
    for fault in folder.write_tables(outdated):
        progress.warn(f"left out of the tables: {fault}")
    if page:
        from landmark_detector.report.cohort import write_cohort_page

        write_cohort_page(folder, summary.failures)
