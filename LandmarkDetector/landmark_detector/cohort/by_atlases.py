"""Segmenting a cohort from atlases. Each run does every scan again."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from landmark_detector.cohort.cases import detect_in_file
from landmark_detector.cohort.orders import Order, Work
from landmark_detector.cohort.packed_model import PackedModel
from landmark_detector.cohort.segment_command import SegmentCommand, SegmentedCase
from landmark_detector.cohort.segmented import key_files
from landmark_detector.core.errors import naming
from landmark_detector.core.progress import Progress
from landmark_detector.core.scan import Frames
from landmark_detector.io.dataset import load_dataset
from landmark_detector.io.ownership import Outputs
from landmark_detector.io.spacing import GivenSpacing
from landmark_detector.segmentation.atlases import Atlases
from landmark_detector.segmentation.fusion import Fusion
from landmark_detector.segmentation.label_maps import marked_scan
from landmark_detector.segmentation.segment import segment


@dataclass
class SegmentByAtlases(SegmentCommand):
    # One case's atlases keep every core busy, and each process would need all of them in memory.
    uses_processes = False

    dataset: str | PathLike[str]
    count: int
    fusion: Fusion
    allow_doubtful: bool
    threads: int | None
    spacing_mm: GivenSpacing

    def prepare(self, orders: Sequence[Order]) -> Work[SegmentedCase]:
        self.check_tables()
        dataset = load_dataset(
            self.dataset,
            needs_points=False,
            allow_doubtful=self.allow_doubtful,
            spacing_mm=self.spacing_mm,
        )
        atlases = Atlases(dataset, self.model.model, threads=self.threads, progress=self.progress)
        # Progress counts the cases, or the atlases of a lone case.
        within_case = self.progress if len(orders) == 1 else None
        inputs = [case.label_map_path for case in dataset.cases if case.label_map_path]
        return _CaseSegmenter(
            self.model, atlases, self.output, inputs, self.count, self.fusion, within_case
        )

    def store(self, order: Order, product: SegmentedCase) -> None:
        with naming(order.source), ExitStack() as stages:
            for name, data in product.files.items():
                digest = product.frame_digests[product.record.files[name].frame]
                stage = stages.enter_context(_outputs(self.output, digest).staged())
                (stage / name).write_bytes(data)
        self.folder.save([product.record])
        self.announce(product)


@dataclass(frozen=True)
class _CaseSegmenter:
    model: PackedModel
    atlases: Atlases
    output: Path
    inputs: Sequence[Path]
    count: int
    fusion: Fusion
    progress: Progress | None

    def __call__(self, order: Order, threads: int) -> SegmentedCase:
        model, labels = self.atlases.model, {}
        cine = detect_in_file(
            model, order.source, order.case, order.series, order.pins, threads, order.spacing_mm
        )
        with naming(order.source):
            for name, number in key_files(order.case, cine.phases).items():
                result = cine.frames[number]
                _outputs(self.output, Frames((result.scan,)).digest, self.inputs).check(name)
                labels[number] = segment(
                    result,
                    self.atlases,
                    count=self.count,
                    fusion=self.fusion,
                    threads=threads,
                    progress=self.progress,
                )
            return SegmentedCase.of(order, self.model, cine, labels, by_atlases=True)


def _outputs(folder: Path, digest: int, inputs: Sequence[Path] = ()) -> Outputs:
    return Outputs(folder, ("segment", digest), inputs, lambda path: marked_scan(path) == digest)
