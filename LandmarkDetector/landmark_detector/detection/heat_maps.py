"""Reading a network's answer: where its heat maps put each landmark, and where its tissues end."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from landmark_detector.detection.crops import CELL
from stratified_forest.arrays import Array

SLICE_REACH = 2
"""A landmark's heat map is taught in the slices that lie nearer to it than this."""
_MEDIAN_ROUNDS = 6
_WINDOW_SIGMAS = 2.5
_SURENESS_STEP = 0.12  # from even odds that a tissue is in a slice, to certainty
_FEW_CELLS = 2.0  # A tissue that fills fewer in a slice is hardly there.


def tissue_outputs(tissues: int) -> int:
    """One for the background and for each tissue, in each pixel of a cell; none without tissues."""
    return (tissues + 1) * CELL**2 if tissues else 0


def slice_weights(distances: Array) -> Array:
    return (1 - abs(distances) / SLICE_REACH).clip(min=0) ** 2


def softmax(logits: Array, axis: int | tuple[int, ...]) -> Array:
    shares = np.exp(logits - logits.max(axis=axis, keepdims=True))
    shares /= shares.sum(axis=axis, keepdims=True)
    return shares


def sureness(shares: Array, few: float) -> Array:
    """[..., slice] A tissue's typical share where it has any, from [..., slice, j, i]."""
    return np.square(shares).sum(axis=(-2, -1)) / (shares.sum(axis=(-2, -1)) + few)


def tissue_ends(columns: Array, least_sureness: Array) -> Array:
    """[tissue, side, kind] Its first and its last slice, each with a standard deviation.

    `least_sureness` is [tissue, side]. The ends of a tissue that is nowhere are NaN.
    """
    ends = np.zeros((len(columns), 2, 2))
    for (sure, areas), leasts, own in zip(columns, least_sureness, ends, strict=True):
        widest = int(areas.argmax())
        for outwards, least, end in zip((-1, 1), leasts, own, strict=True):
            there = np.clip(0.5 + (sure[widest::outwards][1:] - least) / (2 * _SURENESS_STEP), 0, 1)
            reached = np.minimum.accumulate(there)
            end[:] = widest + outwards * reached.sum(), np.sqrt(np.sum(reached * (1 - reached)))
        own[:, 0] += 0 if sure[widest] > 0.5 else np.nan
    return ends


@dataclass(frozen=True, eq=False)
class Answer:
    """Places are indices of the crop."""

    outputs: Array
    """[slice, output, j, i] The landmarks' heat maps, then each class in each pixel of a cell."""
    landmarks: int
    tissues: int

    @property
    def _classes(self) -> Array:
        """[class, slice, j in a cell, i in a cell, j, i]"""
        count, _, height, width = self.outputs.shape
        logits = self.outputs[:, self.landmarks :][:, : tissue_outputs(self.tissues)]
        return logits.reshape(count, -1, CELL, CELL, height, width).swapaxes(0, 1)

    @property
    def shares(self) -> Array:
        """[class, slice, j, i] The chances of the background and of each tissue, in each pixel."""
        shares = softmax(self._classes, 0).transpose(0, 1, 4, 2, 5, 3)
        return shares.reshape(*shares.shape[:2], -1, CELL * shares.shape[4])

    @cached_property
    def columns(self) -> Array:
        """[tissue, kind, slice] Its sureness and its area, from one pixel of each cell."""
        if not self.tissues:
            return np.zeros((0, 2, len(self.outputs)))
        shares = softmax(self._classes[:, :, 0, 0], 0)[1:]
        return np.stack([sureness(shares, _FEW_CELLS), shares.sum(axis=(2, 3))], axis=1)

    def heights(self, starts: Array, sigma: Array) -> Array:
        """(landmarks, 2) Each one's expected slice near its start, and the standard deviation."""
        slices, logits = np.arange(len(self.outputs))[:, None], self.outputs[:, : self.landmarks]
        odds = np.exp(np.minimum(logits, 30)).sum(axis=(2, 3), dtype=float) + 1e-4
        chances = softmax(-np.log1p(1 / odds) - 0.5 * ((slices - starts) / sigma) ** 2, 0)
        means = np.sum(chances * slices, axis=0)
        return np.c_[means, np.sqrt(np.sum(chances * (slices - means) ** 2, axis=0))]

    def place(self, landmark: int, start: Array, sigma: float) -> tuple[Array, float]:
        """The median of a landmark's heat near a start and in the slices about it, as (i, j); and
        the heat's mean distance from there. `sigma` is in pixels."""
        weights = slice_weights(
            np.arange(len(self.outputs)) - np.clip(start[2], 0, len(self.outputs) - 1)
        )
        centre, sigma = (start[:2] - (CELL - 1) / 2) / CELL, sigma / CELL
        x, y = (
            np.arange(length, dtype=np.float32)[
                abs(np.arange(length) - at) < _WINDOW_SIGMAS * sigma + 1
            ]
            for length, at in zip(self.outputs.shape[:1:-1], centre, strict=True)
        )
        if not (len(x) and len(y)):
            return start[:2], CELL * sigma
        window = np.s_[int(y[0]) : int(y[-1]) + 1, int(x[0]) : int(x[-1]) + 1]
        logits = self.outputs[weights > 0, landmark, *window]
        logits = logits - ((x - centre[0]) ** 2 + (y[:, None] - centre[1]) ** 2) / (2 * sigma**2)
        heat = np.einsum("k,kji->ji", weights[weights > 0] / weights.sum(), softmax(logits, (1, 2)))
        pulls = heat
        for _ in range(_MEDIAN_ROUNDS):
            i, j = (np.sum(pulls.sum(axis) * at) / pulls.sum() for axis, at in enumerate((x, y)))
            distances = np.sqrt((x - i) ** 2 + (y[:, None] - j) ** 2 + 0.25)
            pulls = heat / distances
        return CELL * np.array([i, j]) + (CELL - 1) / 2, CELL * float(np.sum(heat * distances))
