"""Binary trees over box features, apart from what their leaves hold."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from stratified_forest import _core
from stratified_forest.arrays import Array, check_array, require
from stratified_forest.probes import MAX_SOURCES, Probes


@dataclass(frozen=True, eq=False)
class Trees:
    """Construction checks every index, so arrays from a file are safe to pass in.

    Leaves are numbered in the order of their nodes.
    """

    probes: Probes
    nodes: Array
    """(nodes, 4) Two sources, a threshold, and the distance to the left child (0 in a leaf)."""
    roots: Array
    """(trees,) The first node of each tree."""
    global_count: int = 0

    def __post_init__(self) -> None:
        require(0 <= self.global_count < MAX_SOURCES - len(self.probes), "bad global feature count")
        check_array("nodes", self.nodes, (None, 4), (-32768, 32767), integer=True)
        check_array("roots", self.roots, (None,), (0, len(self.nodes) - 1), integer=True)
        require(len(self.roots) > 0, "there are no trees")
        last_source = len(self.probes) + self.global_count
        for column in (0, 1):
            check_array("node sources", self.nodes[:, column], (None,), (0, last_source))
        # Children only ever lie ahead, so every walk ends in a leaf.
        children = self.nodes[:, 3].astype(np.int64)
        splits = np.flatnonzero(children)
        require(children.min() >= 0, "a node's child lies before it")
        require(np.all(splits + children[splits] + 1 < len(children)), "a node's child is missing")

    def __len__(self) -> int:
        return len(self.roots)

    @classmethod
    def join(cls, probes: Probes, parts: list[dict[str, Array]], global_count: int = 0) -> "Trees":
        """From the core's training results, each with its own "nodes" and "roots"."""
        starts = np.cumsum([0] + [len(part["nodes"]) for part in parts[:-1]])
        roots = [part["roots"] + start for part, start in zip(parts, starts, strict=True)]
        nodes = np.concatenate([part["nodes"] for part in parts])
        return cls(probes, nodes, np.concatenate(roots).astype(np.int32), global_count)

    def only(self, chosen: slice) -> "Trees":
        """These trees alone. Leaves keep their numbers."""
        return replace(self, roots=self.roots[chosen].copy())

    @property
    def leaf_count(self) -> int:
        return int(np.count_nonzero(self.nodes[:, 3] == 0))

    @cached_property
    def native(self) -> _core.Trees:
        return _core.Trees(self)


@dataclass(frozen=True, eq=False)
class Query:
    """What some voters ask of a forest."""

    voters: Array
    """(voters, 3) Far enough from the grid's border for the forest's probes and patches."""
    to_voxels: Array
    """(3, 3) Maps the forest's units to voxels; turning it turns the whole forest."""
    global_features: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    expected: Array = field(default_factory=lambda: np.zeros((0, 3), np.float32))
    """(landmarks, 3) Where earlier evidence put each landmark, if anywhere. For Hough forests."""

    @property
    def native(self) -> tuple[Array, Array, Array]:
        return self.voters, self.to_voxels, self.global_features


FOLDS = 4
"""Subjects fall into this many folds. Tree or member n is trained without fold n % FOLDS."""
