"""Points without a forest, such as semi-landmarks, which follow the others and the surface."""

from dataclasses import dataclass

import numpy as np

from landmark_detector.core.geometry import transform, untransform
from landmark_detector.core.kriging import kriging
from landmark_detector.core.landmark import Landmark, positions_of
from landmark_detector.core.scan import Scan
from landmark_detector.core.surface import SurfaceScan
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.detection.features import check_spacing
from landmark_detector.io.records import stored
from stratified_forest.arrays import Array, check_array, require

PATCH_SIDE, _REACH = 7, 4  # steps
_GAIN = 25.0  # log-odds for a unit of correlation
_PRIOR_STEPS = (2.5, 1.2)  # of the first search, and of the one from the neighbours' answer
_NEIGHBOURHOOD = 0.12  # of the anatomy's scale
# Of the scale: this far from the landmarks, an error's variance doubles. With it the radii cover
# 92% of the errors on training skulls that the model had not seen.
_DOUBLING_DISTANCE = 1.0
_LEAST_MATCH, _LEAST_CONTRAST = 0.25, 0.1  # the second is of the median over the points


def cube_shape(side: int, *, is_flat: bool) -> tuple[int, int, int]:
    """In a 2D image it is a square."""
    return side, side, 1 if is_flat else side


def _offsets(shape: tuple[int, int, int]) -> Array:
    return np.indices(shape).reshape(3, -1).T - np.array(shape) // 2


def cubes_about(scan: Scan, points_lps_mm: Array, steps_lps_mm: Array, side: int) -> Array:
    """(points, *cube_shape) The values along the three columns of `steps_lps_mm`."""
    shape = cube_shape(side, is_flat=scan.is_flat)
    offsets = _offsets(shape) @ steps_lps_mm.T
    source = scan.shrunk(float(np.linalg.norm(steps_lps_mm, axis=0).min()))
    return source.values_at(points_lps_mm[:, None] + offsets).reshape(-1, *shape)


@stored("followers")
@dataclass(frozen=True, eq=False)
class Followers:
    numbers: Array
    """(points,) Their places among the model's labels, rising."""
    mean_mm: Array
    """(points, 3) Beside the anatomy's mean shape."""
    step_mm: float
    patches: Array
    """(points, *cube_shape) What lies about each, along the anatomy's axes."""
    widening: float
    """Their radii over those that the landmarks near them suggest."""

    def __post_init__(self) -> None:
        check_spacing(self.step_mm)
        check_array("semi-landmarks' numbers", self.numbers, (None,), (0, 1e5), integer=True)
        count = len(self.numbers)
        require(count and np.all(np.diff(self.numbers) > 0), "the semi-landmarks are out of order")
        check_array("semi-landmarks", self.mean_mm, (count, 3), (-1e5, 1e5))
        shape = cube_shape(PATCH_SIDE, is_flat=self.patches.shape[3:] == (1,))
        check_array("their patches", self.patches, (count, *shape), (-127, 127))
        require(0 < self.widening < 1e3, "the semi-landmarks' widening is out of range")

    def follow(
        self,
        own: list[Landmark],
        landmarks: list[Landmark],
        radii_mm: Array | None,
        scan: Scan,
        anatomy: Anatomy,
        pose: Array,
    ) -> list[Landmark]:
        """Fill in those of its `own` points that are not pinned, from the tracked `landmarks`.

        Without radii the anatomy was not recognised, and its points are guesses.
        """
        own, places = list(own), positions_of([*landmarks, *own])
        known = ~np.isnan(places[:, 0])
        if not known.any():
            return own
        sources = np.vstack([anatomy.mean_shape_mm, self.mean_mm])[known]
        weights, variances = kriging(sources, self.mean_mm)
        shifts = untransform(pose, places[known]) - sources
        start = transform(pose, self.mean_mm + weights @ shifts)
        points, matches, contrasts = self._matched(scan, start, pose, anatomy)

        gaps = np.linalg.norm(self.mean_mm[:, None] - anatomy.mean_shape_mm, axis=2)
        nearness = 1 / (gaps + 0.01 * anatomy.scale_mm) ** 3
        nearness /= nearness.sum(axis=1, keepdims=True)
        spread = np.sqrt(1 + variances / (_DOUBLING_DISTANCE * anatomy.scale_mm))
        radii = self.widening * spread * (np.inf if radii_mm is None else nearness @ radii_mm)
        is_unsure = nearness @ [point.status in ("doubtful", "absent") for point in landmarks] > 0.5
        is_unsure |= (matches < _LEAST_MATCH) | (radii_mm is None)
        is_shown = scan.grid.holds(points) & (contrasts > _LEAST_CONTRAST * np.median(contrasts))
        if isinstance(scan, SurfaceScan):
            before, points = points, scan.surface.nearest(points)
            is_shown &= np.linalg.norm(points - before, axis=1) < radii
        for n, (x, y, z) in enumerate(points.tolist()):
            if is_shown[n] and not own[n].pinned:
                radius = None if radii_mm is None else float(radii[n])
                own[n] = Landmark(
                    own[n].label, "doubtful" if is_unsure[n] else "found", (x, y, z), radius
                )
        return own

    def _matched(
        self, scan: Scan, start: Array, pose: Array, anatomy: Anatomy
    ) -> tuple[Array, Array, Array]:
        """The points, how well their patches match there, and the contrast that they start in.

        Along a plain surface all slides match alike, so there a point stays where it is.
        """
        steps = pose[:3, :3] * self.step_mm
        squared_gaps = np.sum((self.mean_mm[:, None] - self.mean_mm) ** 2, axis=2)
        together = np.exp(-0.5 * squared_gaps / (_NEIGHBOURHOOD * anatomy.scale_mm) ** 2)
        points, tried = start, _offsets(cube_shape(2 * _REACH + 1, is_flat=scan.is_flat))
        contrasts: list[Array] = []
        for prior in _PRIOR_STEPS:
            correlations, contrast = self._correlations(scan, points, steps)
            log_odds = _GAIN * correlations - 0.5 * np.sum(tried**2, axis=1) / prior**2
            chances = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
            chances /= chances.sum(axis=1, keepdims=True)
            slides, matches = chances @ tried, np.sum(chances * correlations, axis=1)
            if not contrasts:
                votes = together * np.maximum(matches, 1e-3) ** 2
                slides = votes @ slides / votes.sum(axis=1, keepdims=True)
            points = points + slides @ steps.T
            contrasts.append(contrast)
        return points, matches, contrasts[0]

    def _correlations(self, scan: Scan, points: Array, steps: Array) -> tuple[Array, Array]:
        """(points, slides), and the standard deviation of the values about each point."""
        from scipy import fft, ndimage  # which would slow every command's start

        side, axes, within = PATCH_SIDE + 2 * _REACH, (1, 2, 3), slice(2 * _REACH + 1)
        cubes = cubes_about(scan, points, steps, side)
        shape, sides = cubes.shape[1:], self.patches.shape[1:]
        cubes -= cubes.mean(axis=axes, keepdims=True)
        patches = self.patches.astype(np.float32)
        patches -= patches.mean(axis=axes, keepdims=True)
        patches /= patches.std(axis=axes, keepdims=True) * patches[0].size + 1e-9
        spectrum = fft.rfftn(cubes, axes=axes) * fft.rfftn(patches, shape, axes).conj()
        products = fft.irfftn(spectrum, shape, axes)[:, within, within, within]
        inner = (slice(None), *(slice(own // 2, own // 2 + within.stop) for own in sides))
        means, squares = (
            ndimage.uniform_filter(own, (1, *sides))[inner] for own in (cubes, cubes**2)
        )
        spreads = np.sqrt(np.maximum(squares - means**2, 0)).reshape(len(points), -1)
        # The floor keeps a nearly empty place from matching by its faint edge.
        floor = 0.3 * np.median(spreads.max(axis=1)) + 1e-30
        correlations = products.reshape(len(points), -1) / np.hypot(spreads, floor)
        return correlations, spreads[:, spreads.shape[1] // 2]
