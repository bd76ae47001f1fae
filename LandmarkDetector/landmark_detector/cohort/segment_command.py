"""What segmenting by a network and by atlases share: pins, and the folder's tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from landmark_detector.cohort.function_tables import check_function_files, write_function
from landmark_detector.cohort.orders import Order
from landmark_detector.cohort.packed_model import PackedModel
from landmark_detector.cohort.pins import digest_of_pins, is_cohort_of_pins, with_folder_pins
from landmark_detector.cohort.runner import CohortSummary, Command
from landmark_detector.cohort.segmented import (
    SegmentedFolder,
    SegmentRecord,
    frame_files,
    key_files,
)
from landmark_detector.cohort.volumes import TABLE, volume_outputs, write_volumes
from landmark_detector.core.errors import LandmarkError
from landmark_detector.core.progress import Progress
from landmark_detector.core.scan import Frames
from landmark_detector.heart.beat import CineResult
from landmark_detector.io.body_sizes import BodySize
from landmark_detector.segmentation.label_maps import Segmentation


@dataclass(frozen=True)
class SegmentedCase:
    record: SegmentRecord
    files: dict[str, bytes]
    key_labels: dict[str, Segmentation]
    """By the names of the files that stand for the scan."""
    frame_digests: list[int]

    @classmethod
    def of(
        cls,
        order: Order,
        model: PackedModel,
        cine: CineResult,
        labels: Mapping[int, Segmentation],
        *,
        by_atlases: bool,
    ) -> "SegmentedCase":
        """`labels` are by frame. Atlases give those of the key frames only."""
        keys = key_files(order.case, cine.phases)
        every = frame_files(order.case, 0 if by_atlases else len(cine.frames))
        data = {n: own.to_bytes(cine.frames[n].scan) for n, own in labels.items()}
        files = {name: (n, data[n]) for name, n in keys.items()}
        files |= {name: (n, data[n]) for n, name in enumerate(every)}
        pins = digest_of_pins(order.pins, order.case)
        return cls(
            SegmentRecord.of(
                order, model, cine, labels, files, pins_digest=pins, by_atlases=by_atlases
            ),
            {name: own for name, (_, own) in files.items()},
            {
                name: replace(labels[n], messages=(*cine.notes, *labels[n].messages))
                for name, n in keys.items()
            },
            [Frames((frame.scan,)).digest for frame in cine.frames],
        )


@dataclass
class SegmentCommand(Command[SegmentedCase]):
    task = "Segmenting"

    model: PackedModel
    output: Path
    bodies: Mapping[str, BodySize] | None
    progress: Progress
    on_case: Callable[[Path, Segmentation], None]

    def __post_init__(self) -> None:
        self.folder, self.has_stored = SegmentedFolder(self.output), False

    def with_pins(self, orders: Sequence[Order], pins: Path) -> list[Order]:
        if is_cohort_of_pins(pins):
            return with_folder_pins(orders, pins, self.progress)
        if len(orders) > 1:
            raise LandmarkError(
                f"{pins}: there is no such results folder, and any other --pins holds one scan's "
                "points"
            )
        return super().with_pins(orders, pins)

    def check_tables(self) -> None:
        volume_outputs(self.output).check(TABLE)
        check_function_files(self.output)

    def announce(self, product: SegmentedCase) -> None:
        self.has_stored = True
        for name, labels in product.key_labels.items():
            self.on_case(self.output / name, labels)

    def finish(self, summary: CohortSummary) -> None:
        if self.has_stored or summary.skipped or self.has_changed():
            write_volumes(self.output, self.progress)
            write_function(self.folder, self.bodies, summary.causes, self.progress)

    def has_changed(self) -> bool:
        """Whether the tables must follow the folder though this run has written no case."""
        return False
