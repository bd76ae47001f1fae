"""What every stage of a model is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import Candidate, Context


class Stage(ABC):
    """One step of detection: a frozen dataclass in `stages/`, marked with `@stored(TAG)`.

    Its fields are all that is stored of it. They hold every number that its answer depends on and
    that a later release might choose otherwise. It knows nothing of folds: training makes one
    version of it without each fold.
    """

    map_kinds: ClassVar[tuple[str, ...]] = ()
    """The maps of the evidence that it leaves on a candidate, if it leaves any."""
    cue_names: ClassVar[tuple[str, ...]] = ()
    """The cues that only it gives."""

    @abstractmethod
    def check(self, anatomy: Anatomy) -> None:
        """Raise ValueError unless it can run for this anatomy. Its fields come from a file."""

    @abstractmethod
    def run(self, context: Context, candidates: list[Candidate]) -> list[Candidate]:
        """At least one better candidate, the best first.

        It may read the context and all of a candidate. It keeps the fields that it does not
        improve, and gives every landmark a finite place, also one that the scan does not show.
        Pins are hints of where to look; the result puts them back exactly, so it may ignore them.
        """

    @property
    def search_rounds(self) -> int:
        """How many values of `Context.search_round` it tells apart."""
        return 1

    @property
    def edges(self) -> list[list[int]]:
        """The pairs of landmarks that it joins in a graph, if it has one."""
        return []


def run_stages(stages: Sequence[Stage], context: Context) -> Candidate:
    """The best candidate."""
    candidates = [context.first_candidate()]
    for stage in stages:
        candidates = stage.run(context, candidates)
    return candidates[0]
