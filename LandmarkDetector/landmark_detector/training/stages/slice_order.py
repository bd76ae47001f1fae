"""Learning how much disorder the slices of ordinary scans show."""

from dataclasses import dataclass

from landmark_detector.detection.stages.slice_order import SliceOrder, disorder
from landmark_detector.training.cascade import Cascade, Trained
from landmark_detector.training.stage import StageSettings


@dataclass(frozen=True)
class SliceOrderSettings(StageSettings):
    title = "Slice order"
    stack_margin: float = 0.035
    """Above the training scans' greatest disorder. Of ten slices, one out of place adds 0.1."""
    volume_margin: float = 0.12
    """Likewise. Thin slices that are sorted by name add 0.3 or more."""

    def train(self, cascade: Cascade) -> Trained:
        anatomy = cascade.anatomy
        margin = self.stack_margin if anatomy.pose_model.has_slices else self.volume_margin
        usual = max(disorder(example.scan, anatomy) for example in cascade.examples)
        return Trained.of(lambda fold: SliceOrder(round(max(usual, 1 + margin) + margin, 3)))
