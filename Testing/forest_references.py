"""Plain NumPy versions of what the forest core computes, and small inputs for it."""

import numpy as np
from scipy import ndimage

from stratified_forest import Forest, Probes, Samples, Trees


def box_mean(volume, radius_ijk):
    """Rounded after each axis, as the core documents."""
    result = volume.astype(float)
    for axis, radius in zip((2, 1, 0), radius_ijk, strict=True):
        result = np.floor(
            ndimage.uniform_filter1d(result, 2 * radius + 1, axis, mode="nearest") + 0.5
        )
    return result


def sources(trees, planes, query):
    """(voters, sources): probes, zero, global features."""
    offsets = trees.probes.offsets @ query.to_voxels.T
    steps = np.trunc(offsets + np.copysign(0.5, offsets)).astype(int)
    i, j, k = np.moveaxis(query.voters[:, None] + steps, 2, 0)
    constants = np.tile([0, *query.global_features], (len(query.voters), 1))
    return np.hstack([planes[trees.probes.planes, k, j, i], constants]).astype(int)


def leaves(trees, source_values):
    """(trees, voters) by walking each voter down each tree."""
    numbers = np.cumsum(trees.nodes[:, 3] == 0) - 1

    def walk(at, values):
        while trees.nodes[at, 3]:
            first, second, threshold, child = trees.nodes[at].tolist()
            at += child + (values[first] - values[second] >= threshold)
        return numbers[at]

    return np.array([[walk(root, values) for values in source_values] for root in trees.roots])


def sample_leaves(trees, samples):
    constants = np.c_[np.zeros(len(samples.values)), samples.global_features[samples.images]]
    return leaves(trees, np.hstack([samples.values, constants]).astype(int))


def kernel_density(votes, points, bandwidth):
    steps = (points[:, None] - votes[:, :3]) / bandwidth
    return np.exp(-0.5 * np.sum(steps**2, axis=2)) @ votes[:, 3]


def random_trees(rng, planes, tree_count=4, depth=4, global_count=0):
    probes = Probes.draw(30, np.full(3, 3.0), np.ones(planes), rng)
    splits, nodes = 2**depth - 1, []
    for _ in range(tree_count):
        tree = np.zeros((2 * splits + 1, 4), np.int16)
        tree[:splits, :2] = rng.integers(0, len(probes) + 1 + global_count, (splits, 2))
        tree[:splits, 2] = rng.integers(-60, 60, splits)
        tree[:splits, 3] = np.arange(splits) + 1
        nodes.append(tree)
    return Trees(probes, np.vstack(nodes), np.arange(tree_count) * len(nodes[0]), global_count)


def random_forest(rng, planes, patch_size=(0, 0, 0), global_count=0):
    trees = random_trees(rng, planes, global_count=global_count)
    count = trees.leaf_count
    return Forest(
        trees,
        offsets=rng.normal(0, 2, (count, 2, 3)),
        spreads=rng.uniform(0.5, 9, (count, 2)) * (rng.random((count, 2)) > 0.1),
        surface_shares=rng.random(count),
        patches=rng.integers(0, 256, (count, (np.prod(patch_size) + 7) // 8)).astype(np.uint8),
        poses=rng.normal(size=(count, 3)),
        patch_size=patch_size,
    )


def random_samples(rng, count=300, probes=6, subjects=12, **changes):
    """Probe 0 tells of the offsets, probe 1 of the surface, probe 2 of rotation and size."""
    images = np.arange(count, dtype=np.int32) % subjects
    angles, sizes = rng.uniform(-np.pi, np.pi, subjects), rng.normal(0, 0.1, subjects)
    values = rng.integers(0, 256, (count, probes)).astype(np.uint8)
    values[:, 2] = np.clip(128 + 90 * np.cos(angles[images]) + rng.normal(0, 5, count), 0, 255)
    fields = {
        "values": values,
        "offsets": rng.normal(0, 2, (count, 2, 3)) + values[:, :1, None] / 12,
        "on_surface": values[:, 1] + rng.normal(0, 20, count) > 100,
        "patches": np.zeros((count, 0), np.uint8),
        "images": images,
        "subjects": np.arange(subjects),
        "poses": np.c_[np.cos(angles), np.sin(angles), sizes],
        "global_features": np.zeros((subjects, 0), np.uint8),
    }
    return Samples(**fields | changes)
