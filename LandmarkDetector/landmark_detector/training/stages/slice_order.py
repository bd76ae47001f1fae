"""Learning how much disorder the slices of ordinary scans show."""

from collections.abc import Sequence
from dataclasses import dataclass

from landmark_detector.detection.stages.slice_order import SliceOrder, disorder
from landmark_detector.training.cascade import Cascade, Trained
from landmark_detector.training.data_summary import DataSummary
from landmark_detector.training.stage import StageSettings


@dataclass(frozen=True)
class SliceOrderSettings(StageSettings):
    """The bound lies a margin above the training scans' greatest disorder."""

    title = "Slice order"
    stack_margin: float = 0.035
    """Of ten slices, one out of place adds 0.1."""
    volume_margin: float = 0.12
    """Thin slices that are sorted by name add 0.3 or more."""

    def needless(self, data: DataSummary, earlier: Sequence[StageSettings]) -> str:
        return "a 2D image has no slices" if data.anatomy.pose_model.is_flat else ""

    def train(self, cascade: Cascade) -> Trained:
        anatomy = cascade.anatomy
        usual = max(disorder(example.scan, anatomy) for example in cascade.examples)
        margin = self.volume_margin
        if anatomy.pose_model.has_slices:
            # Where distant slices look alike, a few of them vary more from scan to scan.
            margin = max(self.stack_margin, 0.6 * (usual - 1))
        return Trained.of(lambda fold: SliceOrder(round(max(usual, 1 + margin) + margin, 3)))
