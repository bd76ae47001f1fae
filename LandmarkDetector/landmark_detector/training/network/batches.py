"""Slices for one step of training, as other scanners and other patients might have given them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from landmark_detector.detection.crops import CELL, CONTEXT, GREY_LEVELS
from landmark_detector.training.network.crops import BORDER, TrainingCrop
from stratified_forest.arrays import Array

_WARPED_SHARE, _PINCHING_CHANCE, _DEGRADING_CHANCE = 0.5, 0.3, 0.4
_STRAIN = 0.05
_PINCH_REACH = 2.6  # radii of the enclosed tissue
_CURVE_KNOTS = 6


@dataclass(frozen=True, eq=False)
class Batch:
    images: torch.Tensor
    """[slice, neighbour, j, i]"""
    tissues: torch.Tensor
    """[slice, j, i] -1 where the case has no label map."""
    places: torch.Tensor
    """[slice, axis, j, i] Where each cell's centre lay in the stored crop, in pixels."""
    points: torch.Tensor
    """[slice, landmark, axis] In the stored crop's pixels, and in slices from this one; or NaN."""


class Batches:
    def __init__(
        self,
        crops: Sequence[TrainingCrop],
        enclosed: Sequence[int],
        alters_contrast: bool,
        rng: np.random.Generator,
    ) -> None:
        """`enclosed` are the numbers of the tissues that lie within a wall."""
        self._slices = [(crop, k) for crop in crops for k in range(len(crop.greys) - CONTEXT + 1)]
        self._enclosed, self._alters_contrast, self._rng = enclosed, alters_contrast, rng
        self._shape = np.array(crops[0].greys.shape[1:])
        height, width = self._shape - 2 * BORDER
        self._pixels = np.indices((height, width), np.float32)[::-1].copy()
        self._noise = rng.standard_normal(8 * CONTEXT * height * width, np.float32)

    def draw(self, count: int) -> Batch:
        rng, rows, (height, width) = self._rng, [], self._pixels.shape[1:]
        for number in rng.integers(len(self._slices), size=count):
            crop, k = self._slices[number]
            points, image = crop.points - (0, 0, k), self._levels(crop.greys[k : k + CONTEXT])
            tissues = np.full(self._shape, -1) if crop.tissues is None else crop.tissues[k]
            if rng.random() < _WARPED_SHARE:
                places, points = self._warp(tissues, points)
                image, tissues = self._sampled(image, tissues, places)
            else:
                i, j = rng.integers(2 * BORDER + 1, size=2)
                window = np.s_[..., j : j + height, i : i + width]
                image, tissues = image[window], tissues[window]
                places = self._pixels + np.array([i, j], np.float32)[:, None, None]
            centres = (
                places[:, ::CELL, ::CELL] + places[:, CELL - 1 :: CELL, CELL - 1 :: CELL]
            ) / 2
            rows.append((self._degraded(image), tissues, centres, points))
        return Batch(
            *(torch.from_numpy(np.array(own, np.float32)) for own in zip(*rows, strict=True))
        )

    def _levels(self, greys: Array) -> Array:
        """Through a random rising curve, as vendors' contrasts differ."""
        rng, curve = self._rng, np.arange(256) / GREY_LEVELS
        if self._alters_contrast:
            knots = np.cumsum([0, *np.exp(rng.normal(0, 0.3, _CURVE_KNOTS))])
            curve = np.interp(curve, np.linspace(0, curve[-1], len(knots)), knots)
            curve /= curve[GREY_LEVELS] * np.exp(rng.normal(0, 0.12))
        return curve.astype(np.float32).take(greys)

    def _degraded(self, image: Array) -> Array:
        """Blurred or sharpened, and noisy. What is blank stays so."""
        rng, is_filled = self._rng, image > 0
        if rng.random() < _DEGRADING_CHANCE:
            inner = image[:, 1:-1, 1:-1]
            around = (
                image[:, :-2, 1:-1] + image[:, 2:, 1:-1] + image[:, 1:-1, :-2] + image[:, 1:-1, 2:]
            )
            inner += np.float32(rng.uniform(-0.7, 0.8)) * (around / 4 - inner)
        if rng.random() < _DEGRADING_CHANCE:
            noise = self._noise[rng.integers(len(self._noise) - image.size) :][: image.size]
            image += np.float32(rng.uniform(0, 0.06)) * noise.reshape(image.shape)
        return image.clip(0, 255 / GREY_LEVELS) * is_filled

    def _warp(self, tissues: Array, points: Array) -> tuple[Array, Array]:
        """Where each pixel comes from, and the points that still hold."""
        rng, middle = self._rng, (self._shape[::-1, None, None].astype(np.float32) - 1) / 2
        x, y = self._pixels + (BORDER - middle)
        strain = (np.eye(2) + rng.normal(0, _STRAIN, (2, 2))).astype(np.float32)[..., None, None]
        places = strain[:, 0] * x + strain[:, 1] * y + middle
        if self._enclosed and rng.random() < _PINCHING_CHANCE:
            inside = np.argwhere(tissues == rng.choice(self._enclosed))[:, ::-1]
            if len(inside):
                return self._pinched(places, inside), points * np.nan
        return places, points

    def _sampled(self, image: Array, tissues: Array, places: Array) -> tuple[Array, Array]:
        lasts = self._shape[::-1] - 1
        x, y = (own.clip(0, last) for own, last in zip(places, lasts.tolist(), strict=True))
        grid = np.stack([x * (2 / float(lasts[0])) - 1, y * (2 / float(lasts[1])) - 1], axis=-1)
        source, at = torch.from_numpy(image[None]), torch.from_numpy(grid[None].astype(np.float32))
        nearest = (y + 0.5).astype(np.int32) * tissues.shape[1] + (x + 0.5).astype(np.int32)
        return functional.grid_sample(source, at, align_corners=True)[0].numpy(), tissues.take(
            nearest
        )

    def _pinched(self, places: Array, inside: Array) -> Array:
        """An enclosed tissue shrinks, at times to nothing, and its wall takes its place."""
        centre, radius = inside.mean(axis=0)[:, None, None], np.sqrt(len(inside) / np.pi)
        distances = np.hypot(*(places - centre)) / radius + 1e-6
        left = max(self._rng.uniform(-0.15, 0.8), 1e-3)
        sources = np.interp(distances, (0, left, _PINCH_REACH), (0, 1, _PINCH_REACH))
        return centre + (places - centre) * np.maximum(sources / distances, 1)
