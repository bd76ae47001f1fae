"""Detecting in many scans, into a results folder."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from landmark_detector.cohort.cases import CaseDetector, DetectedCase
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.orders import Order
from landmark_detector.cohort.records import Record
from landmark_detector.cohort.runner import CohortSummary, Command, run_cohort
from landmark_detector.cohort.specimens import key_shapes
from landmark_detector.core.progress import Progress
from landmark_detector.io.scans import case_key
from landmark_detector.io.spacing import GivenSpacing


def detect_cohort(
    model: str | PathLike[str],
    scans: Iterable[str | PathLike[str]],
    output: str | PathLike[str],
    *,
    series: str | None = None,
    spacing_mm: GivenSpacing = None,
    pins: str | PathLike[str] | None = None,
    except_cases: Iterable[str] = (),
    maps: bool = False,
    pictures: bool = True,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    on_case: Callable[[Record], None] = lambda record: None,
) -> CohortSummary:
    """What `detect` does. Failures go to `progress.fail` as they happen, and stop nothing."""
    progress, folder = progress or Progress(), OutputFolder(Path(output))
    detector = CaseDetector(model, folder.folder, maps=maps, picture=pictures)
    with folder.alone(lambda: progress.note(f"Waiting for another run that writes in {output}.")):
        if pictures:
            # Slicer, which needs no page, is not sure to have Jinja.
            from landmark_detector.report.cohort import PAGE, page_outputs

            page_outputs(folder.folder).require_ours(PAGE)
        folder.claim(detector.identity)
        return run_cohort(
            _Detect(detector, folder, progress, on_case, set(map(case_key, except_cases))),
            scans,
            folder.folder,
            series=series,
            spacing_mm=spacing_mm,
            pins=pins,
            threads=threads,
            progress=progress,
            scheduler=scheduler,
            is_flat=detector.is_flat,
        )


@dataclass
class _Detect(Command[DetectedCase]):
    task = "Detecting"
    uses_processes = True

    detector: CaseDetector
    folder: OutputFolder
    progress: Progress
    on_case: Callable[[Record], None]
    excepted: set[str]
    """The keys of cases that have their points elsewhere."""

    def earlier_orders(self, stamps: Mapping[Path, list[int]]) -> dict[Path, Order]:
        known = self.folder.known(stamps)
        # Saved before any work, so that their rows stay out however this run ends.
        self.folder.save_records(
            replace(own, is_outdated=True)
            for source, own in known.items()
            if own.source == str(source) and own.stamp != stamps[source]
        )
        return {
            s: Order(own.case, own.source, own.stamp, own.series, spacing_mm=own.spacing_mm)
            for s, own in known.items()
        }

    def is_taken(self, case: str) -> bool:
        return self.folder.record(case) is not None

    def is_done(self, order: Order) -> bool:
        if case_key(order.case) in self.excepted:
            return True
        record, wanted = self.folder.record(order.case), self.detector
        if record is None or record.is_outdated or order.pins:
            return False
        if (record.source, record.stamp, record.series, record.spacing_mm) != (
            order.source,
            order.stamp,
            order.series,
            order.spacing_mm,
        ):
            return False
        if record.model.sha256 != wanted.identity.sha256:
            return self.folder.is_touched(record)
        return (
            (record.has_maps or not wanted.maps)
            and (record.has_picture or not wanted.picture)
            and all((self.folder.folder / name).exists() for name in record.files)
        )

    def prepare(self, orders: Sequence[Order]) -> CaseDetector:
        records = (self.folder.record(order.case) for order in orders)
        if count := self._count_by_other_models(filter(None, records)):
            self.progress.note(f"The model has changed; scans to detect again: {count}.")
        return self.detector

    def store(self, order: Order, product: DetectedCase) -> None:
        self.on_case(self.folder.add(product, has_pins=bool(order.pins)))

    def finish(self, summary: CohortSummary) -> None:
        if not self.folder.model_name:
            return
        for fault in self.folder.write_tables():
            self.progress.warn(f"left out of the tables: {fault}")
        records = [record for record in self.folder.worst_first() if not record.is_outdated]
        if count := self._count_by_other_models(records):
            self.progress.note(
                f"{count} of {len(records)} cases keep an earlier model's points, since a person "
                "has touched them or this run did not detect in their scans."
            )
        if self.detector.picture:
            self._write_page(records, summary)

    def _count_by_other_models(self, records: Iterable[Record]) -> int:
        return sum(record.model.sha256 != self.detector.identity.sha256 for record in records)

    def _write_page(self, records: Sequence[Record], summary: CohortSummary) -> None:
        from landmark_detector.report.cohort import CaseCard, write_cohort_page

        latest = self.detector.identity
        cards = [
            CaseCard(
                own.case,
                " ".join([own.summary(), *own.messages]),
                own.provenance,
                is_unsure=bool(own.statuses.keys() & {"doubtful", "absent"}),
                picture=own.picture,
                is_by_earlier_model=own.model.sha256 != latest.sha256,
            )
            for own in records
        ]
        failures, shapes = (
            [*summary.failures.values()],
            key_shapes(self.folder, records, latest.labels),
        )
        write_cohort_page(self.folder.folder, latest.title, cards, failures, shapes)
