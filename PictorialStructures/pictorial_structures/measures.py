"""The paper's measures of how well a patch scale localises a part. Lower is better in all.

Statistics are taken once per scan; a bootstrap is then only a weighting of the scans.
"""

from dataclasses import dataclass

import numpy as np

from pictorial_structures.appearance import Array, refine_peaks

MEASURES = ("Emax", "Enearest", "SpCmax", "SpCnearest", "Comp", "AppC", "AUC", "AP", "F", "Dfail")
"""AUC, AP and F are given as one minus their value."""
TRIPLETS = {
    "C1": ("Emax", "SpCmax", "F"),
    "C2": ("Emax", "SpCmax", "AP"),
    "C3": ("Emax", "AppC", "Comp"),
}
_FAILURE_DELTAS = 2.5
_POOLS = 5
_BETA = 6
_THRESHOLDS = 256


def parse_criterion(text: str) -> tuple[str, ...]:
    """The measures named by "C1", "Emax" or "Emax,AUC,Comp", in any letter case."""
    named = {name: [name] for name in MEASURES} | {"SpC": ["SpCmax"]}
    known = {name.lower(): list(measures) for name, measures in [*named.items(), *TRIPLETS.items()]}
    names = [name.strip() for name in text.replace("+", ",").split(",")]
    for name in names:
        if name.lower() not in known:
            raise ValueError(f"{name!r} is not one of {', '.join([*MEASURES, *TRIPLETS])}")
    return tuple(measure for name in names for measure in known[name.lower()])


@dataclass(frozen=True, eq=False)
class LocalMaps:
    """One part's maps around its true position, in several scans."""

    log_odds: Array
    """[scan, k, j, i] Cubes of posterior log-odds."""
    truth: Array
    """(scans, 3) The true position in each, in the map's voxels."""
    delta: float
    """Positions within this many voxels of the truth count as right."""

    def score(self, weights: Array) -> Array:
        """(measures, weightings) `weights` is (weightings, scans): how often each scan counts."""
        shares = weights / weights.sum(axis=1, keepdims=True)
        offsets = np.arange(self.log_odds.shape[1]) - self.truth[:, :, None]
        i, j, k = (offsets**2).astype(np.float32).transpose(1, 0, 2)
        squared = k[:, :, None, None] + j[:, None, :, None] + i[:, None, None]
        highest = self._errors(self.log_odds)
        nearest = self._errors(np.where(self._local_maxima(), -squared, -np.inf))
        compactness, consistency = self._histogram_measures(squared, shares)
        return np.array(
            [
                shares @ np.sum(highest**2, axis=1),
                shares @ np.sum(nearest**2, axis=1),
                _covariance_determinant(highest, shares),
                _covariance_determinant(nearest, shares),
                compactness,
                consistency,
                *(1 - self._detection_measures(squared <= self.delta**2, shares)),
                shares @ (np.linalg.norm(highest, axis=1) > _FAILURE_DELTAS * self.delta),
            ]
        )

    def _errors(self, preference: Array) -> Array:
        """(scans, 3) From the truth to each map's most preferred voxel, refined."""
        flat = preference.reshape(len(preference), -1).argmax(axis=1)
        peaks = np.column_stack(np.unravel_index(flat, preference.shape[1:])[::-1])
        return refine_peaks(self.log_odds, peaks) - self.truth

    def _local_maxima(self) -> Array:
        greatest = self.log_odds
        for axis in (1, 2, 3):
            along = np.moveaxis(greatest, axis, 0)
            wider = along.copy(order="K")
            np.maximum(wider[1:], along[:-1], out=wider[1:])
            np.maximum(wider[:-1], along[1:], out=wider[:-1])
            greatest = np.moveaxis(wider, 0, axis)
        return self.log_odds == greatest

    def _histogram_measures(self, squared: Array, shares: Array) -> tuple[Array, Array]:
        """Comp and AppC. The paper's factor alpha cancels when the histograms are normalised."""
        responses = _normalised(-np.logaddexp(0, -_pooled(self.log_odds)))
        ideal = _normalised(_pooled(-squared) / (2 * self.delta**2))
        compactness = shares @ _divergence_terms(responses, ideal).sum(axis=1)
        window = np.exp(-0.5 * np.sum((np.indices((_POOLS,) * 3) - _POOLS // 2) ** 2, axis=0))
        pairwise = _divergence_terms(responses[:, None], responses) @ window.ravel()
        return compactness, np.sum(shares @ pairwise * shares, axis=1)

    def _detection_measures(self, right: Array, shares: Array) -> Array:
        """AUC, interpolated AP and the best F, from histograms of the log-odds."""
        # Fine near even odds, coarse in the far tails.
        levels = np.clip(_THRESHOLDS / 2 - 20 * np.arcsinh(self.log_odds / 4), 0, _THRESHOLDS - 1)
        scans = np.arange(len(levels))[:, None, None, None]
        bins = (2 * scans + right) * _THRESHOLDS + levels.astype(int)
        counts = np.bincount(bins.ravel(), minlength=2 * len(levels) * _THRESHOLDS)
        counts = (shares @ counts.reshape(len(levels), -1)).reshape(-1, 2, _THRESHOLDS)
        negatives, positives = counts.transpose(1, 0, 2)
        false, true = negatives.cumsum(axis=1), positives.cumsum(axis=1)
        recall, precision = true / true[:, -1:], true / np.maximum(true + false, 1e-12)
        gains = positives / true[:, -1:]
        area = np.sum((recall - gains / 2) * negatives / false[:, -1:], axis=1)
        average = np.sum(np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1] * gains, axis=1)
        best_f = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12), axis=1)
        return np.array([area, average, best_f])


def _covariance_determinant(errors: Array, shares: Array) -> Array:
    centred = errors - (shares @ errors)[:, None]
    return np.linalg.det((centred * shares[:, :, None]).transpose(0, 2, 1) @ centred)


def _pooled(maps: Array) -> Array:
    """(scans, 125) The maxima of a 5x5x5 grid of blocks."""
    borders = np.round(np.linspace(0, maps.shape[1], _POOLS + 1)).astype(int)[1:-1]
    for _ in range(3):
        maps = np.stack([block.max(axis=1) for block in np.split(maps, borders, axis=1)], axis=-1)
    return maps.reshape(len(maps), -1)


def _normalised(logs: Array) -> Array:
    powers = np.exp(np.maximum(_BETA * (logs - logs.max(axis=1, keepdims=True)), -60))
    return powers / powers.sum(axis=1, keepdims=True)


def _divergence_terms(first: Array, second: Array) -> Array:
    """Each bin's part of the Jensen-Shannon divergence."""
    middle = (first + second) / 2
    return (first * np.log(first) + second * np.log(second)) / 2 - middle * np.log(middle)
