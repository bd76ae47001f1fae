"""The pictorial structure's dense matching in plain SciPy."""

import numpy as np
from scipy import fft, ndimage


def log_odds(parts, volume, workers=1):
    """[part, k, j, i] By FFT correlation. The volume is transformed once for all filters."""
    largest = np.max([part.scale for part in parts], axis=0)[::-1]
    shape = [fft.next_fast_len(int(n), real=True) for n in volume.shape + largest // 2]
    spectrum = fft.rfftn(volume.astype(np.float32), shape, workers=workers)
    maps = np.zeros((len(parts), *volume.shape), np.float32)
    for part, total in zip(parts, maps, strict=True):
        cell = np.full(part.pitch[::-1], 1 / np.prod(part.pitch), np.float32)
        starts = part.scale[::-1] // 2 - 1
        window = tuple(map(slice, starts, starts + volume.shape))
        for weights, means, spreads in zip(part.filters, part.means.T, part.spreads.T, strict=True):
            kernel = fft.rfftn(np.flip(np.kron(weights, cell)), shape, workers=workers)
            response = fft.irfftn(spectrum * kernel, shape, workers=workers)[window]
            own, others = (
                (response - float(m)) / float(s) for m, s in zip(means, spreads, strict=True)
            )
            total += (others**2 - own**2) / 2 + float(np.log(spreads[1] / spreads[0]))
    return maps


def range_minimum(values, low, high):
    low, high = np.array(low[::-1]), np.array(high[::-1])
    size, centre = high - low + 1, low + (high - low + 1) // 2
    padded = np.pad(
        values, np.c_[np.maximum(-centre, 0), np.maximum(centre, 0)], constant_values=np.inf
    )
    least = ndimage.minimum_filter(padded, size, mode="constant", cval=np.inf)
    return least[tuple(map(slice, np.maximum(centre, 0), np.maximum(centre, 0) + values.shape))]


def match(structure, volume, workers=1):
    """Each part's voxel (i, j, k), or None."""
    graph, costs = structure.graph, -log_odds(structure.parts, volume, workers)
    absent = -structure.least_log_odds.astype(float)
    edges = list(zip(*graph.edges.T, graph.low, graph.high, strict=True))
    for parent, child, low, high in reversed(edges):
        anywhere = costs[child].min()
        cap = min(anywhere + graph.violation, absent[child])
        costs[parent] += np.minimum(range_minimum(costs[child], low, high), cap)
        absent[parent] += min(anywhere, absent[child])

    def best(part, cost):
        voxel = np.unravel_index(cost.argmin(), cost.shape)
        return None if absent[part] < cost[voxel] else np.array(voxel[::-1])

    root = edges[0][0]
    voxels = {root: best(root, costs[root])}
    for parent, child, low, high in edges:
        cost = costs[child]
        if voxels[parent] is not None:
            first, end = np.maximum([voxels[parent] + low, voxels[parent] + high + 1], 0)
            box = tuple(map(slice, first, end))[::-1]
            cost = cost + graph.violation
            cost[box] = costs[child][box]
        voxels[child] = best(child, cost)
    return [voxels[part] for part in range(len(costs))]
