"""Gradient-boosted trees over the same box features. A voter's answer is the sum of its leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stratified_forest import _core
from stratified_forest.arrays import Array, check_array, require
from stratified_forest.training import Plan, Samples
from stratified_forest.trees import FOLDS, Question, Trees, members_without


@dataclass(frozen=True)
class Boosting:
    """How each member of a boosted forest is trained."""

    trees: int = 200
    classify: bool = False
    """Learn the log-odds of `Samples.on_surface`, in place of the offsets."""
    rate: float = 0.1
    largest_error: float = 2.0
    """Longer residuals count as this long, in the forest's units, so the fit seeks a median."""
    subject_share: float = 0.6
    """Of the member's subjects, drawn afresh for each tree."""
    samples_per_tree: int = 4096

    def __post_init__(self) -> None:
        amounts = (self.trees, self.rate, self.largest_error, self.subject_share)
        require(min(*amounts, self.samples_per_tree) > 0, "boosting settings must be positive")

    @property
    def step(self) -> float:
        """Leaf values are whole multiples of this."""
        return self.rate * self.largest_error / 24


@dataclass(frozen=True, eq=False)
class BoostedForest:
    """One member per fold, each a run of equally many trees. Their answers are averaged."""

    trees: Trees
    starts: Array
    """(members, outputs) Each member's answer before its first tree."""
    values: Array
    """(leaves, outputs) In steps."""
    step: float

    def __post_init__(self) -> None:
        check_array("starts", self.starts, (FOLDS, None), (-1e4, 1e4))
        shape = (self.trees.leaf_count, self.output_count)
        check_array("leaf values", self.values, shape, (-127, 127), integer=True)
        require(len(self.trees) % FOLDS == 0, "the members differ in length")
        require(len(self.trees) < 2**20 and 0 < self.step < 10, "the sums are out of range")

    @property
    def output_count(self) -> int:
        return int(self.starts.shape[1])

    @cached_property
    def members(self) -> dict[int | None, tuple[Array, Array, float]]:
        """For each fold that can be left out: the trees to ask, their mean start and step."""
        trees = np.arange(len(self.trees), dtype=np.int32).reshape(FOLDS, -1)
        chosen = {fold: members_without(fold, FOLDS) for fold in (None, *range(FOLDS))}
        return {
            fold: (trees[own].ravel(), self.starts[own].mean(axis=0), self.step / len(own))
            for fold, own in chosen.items()
        }


def train_boosted(samples: Samples, plan: Plan, boosting: Boosting) -> BoostedForest:
    def train_member(bag: Array, seed: int) -> dict[str, Array]:
        return _core.boost(samples, plan.features, bag, plan.growth, boosting, seed)

    members = plan.run(samples, FOLDS, train_member)
    starts, values = (np.concatenate([m[name] for m in members]) for name in ("start", "values"))
    return BoostedForest(Trees.join(plan.probes, members), starts, values, boosting.step)


def predict(
    planes: Array, queries: Sequence[tuple[BoostedForest, Question]], threads: int = 1
) -> list[Array]:
    """(voters, outputs) for each query."""
    asked = [(f.trees.native, f.values, q.of(f.members[q.fold][0])) for f, q in queries]
    answers = []
    for (forest, question), total in zip(
        queries, _core.sum_leaves(planes, asked, threads), strict=True
    ):
        _, start, step = forest.members[question.fold]
        answers.append(start + total * step)
    return answers
