"""What to learn from, and what to validate on, where there are only a few specimens.

A specimen's own variants are far more like it than another specimen is. So variants leave the
training together with their specimen, and errors are measured only on a witness: a real specimen
that was left out, or the mirror image of the only one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from landmark_detector.core.progress import Progress, map_with_progress
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.candidate import or_else
from landmark_detector.training.examples import Example
from landmark_detector.training.symmetry import Symmetry, find_symmetry
from landmark_detector.training.variants import variant_of

ENOUGH_SUBJECTS = 6
"""From so many on, no variants are made."""
_LEAST_EXAMPLES = 12
Witness = Literal["specimens", "mirror image", "none"]


@dataclass(frozen=True, eq=False)
class Population:
    examples: list[Example]
    """The real ones come first."""
    real_count: int
    witness: Witness

    @property
    def real(self) -> list[Example]:
        return self.examples[: self.real_count]

    @property
    def subjects(self) -> int:
        """The real ones."""
        return len({example.subject for example in self.real})

    @property
    def has_variants(self) -> bool:
        return len(self.examples) > self.real_count


def populate(
    real: Sequence[Example], anatomy: Anatomy, seed: int, threads: int, progress: Progress
) -> Population:
    subjects = len({example.subject for example in real})
    if subjects >= ENOUGH_SUBJECTS:
        return Population(list(real), len(real), "specimens")
    sources = list(real)
    witness: Witness = "specimens" if _can_spare_each(real) else "none"
    if subjects == 1 and (symmetry := find_symmetry(anatomy)):
        witness = "mirror image"
        sources += [_twin(example, symmetry, anatomy) for example in real]
    first = max(example.subject for example in sources) + 1

    def make(number: int) -> Example:
        source, rng = sources[number % len(sources)], np.random.default_rng([seed, 3, number])
        # With no witness, later stages learn from the errors on variants that were left out.
        family = first + number if witness == "none" else source.family
        return replace(variant_of(source, anatomy, rng), subject=first + number, family=family)

    count = len(sources) * max(-(-_LEAST_EXAMPLES // len(sources)) - 1, 1)
    variants = map_with_progress("Making variants", make, range(count), threads, progress)
    return Population([*sources, *variants], len(real), witness)


def _twin(example: Example, symmetry: Symmetry, anatomy: Anatomy) -> Example:
    """The mirror image lies where the specimen does, so a point without a partner stays put."""
    mirrored = symmetry.mirror(example, anatomy)
    points = or_else(mirrored.points_lps_mm, example.points_lps_mm)
    return replace(mirrored, points_lps_mm=points, subject=1, family=1)


def _can_spare_each(examples: Sequence[Example]) -> bool:
    """Whether every landmark is placed in two subjects."""
    subjects = np.array([example.subject for example in examples])
    placed = np.array([example.shown for example in examples])
    return all(len(set(subjects[own])) > 1 for own in placed.T)
