from itertools import pairwise

import numpy as np
import pytest

import pictorial_references as reference
from pictorial_structures import Graph, range_minimum, solve

pytestmark = pytest.mark.native


@pytest.mark.parametrize("seed", range(60))
def test_range_minimum_equals_a_plain_filter(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(1, 24, 3)).astype(np.float32)
    reach = (3, 10, 30)[seed % 3]
    low, high = np.sort(rng.integers(-reach, reach + 1, (2, 3)), axis=0).tolist()
    np.testing.assert_array_equal(
        range_minimum(values, low, high), reference.range_minimum(values, low, high)
    )


def brute_force(graph, costs, absent_costs, pins):
    """The total cost of every joint state, with an axis per part whose last entry is "absent"."""
    voxels = np.indices(costs.shape[1:]).reshape(3, -1)[::-1].T
    parts, states = len(costs), len(voxels) + 1

    def along(values, *axes):
        others = [axis for axis in range(parts) if axis not in axes]
        return np.expand_dims(values.transpose(np.argsort(axes)), others)

    total = np.zeros((states,) * parts)
    for part in range(parts):
        own = np.append(costs[part], absent_costs[part])
        if part in pins:
            own = np.full(states, np.inf)
            own[state_of(pins[part], costs)] = 0
        total += along(own, part)
    offsets = voxels - voxels[:, None]
    for (parent, child), low, high in zip(graph.edges, graph.low, graph.high, strict=True):
        outside = np.any((offsets < low) | (offsets > high), axis=2)
        total += along(np.pad(graph.violation * outside, (0, 1)), parent, child)
    return total


def state_of(voxel, costs):
    return -1 if voxel is None else np.ravel_multi_index(voxel[::-1], costs.shape[1:])


@pytest.mark.parametrize("seed", range(150))
def test_placement_and_min_marginals_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    parts = rng.integers(1, 6)
    shape = rng.permutation([(1, 3, 4), (2, 2, 3)][seed % 2])
    order = rng.permutation(parts)
    edges = np.array([(order[rng.integers(n)], order[n]) for n in range(1, parts)], int).reshape(
        -1, 2
    )
    low = rng.integers(-2, 2, (parts - 1, 3))
    graph = Graph(edges, low, low + rng.integers(0, 3, low.shape), rng.choice([0.5, 3.0, 100.0]))
    costs = rng.normal(0, 2, (parts, *shape)).astype(np.float32)
    absent_costs = rng.choice([-3.0, -1.0, 2.0, 1000.0], parts)
    pins = {
        part: None if rng.random() < 0.3 else rng.integers(shape[::-1]).tolist()
        for part in range(parts)
        if rng.random() < 0.25
    }
    assert_equals_brute_force(graph, costs, absent_costs, pins)


@pytest.mark.parametrize("seed", range(40))
def test_costs_that_are_low_in_one_box_only_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    shape = rng.permutation([3, 4, 7])
    low = rng.integers(-5, 4, (2, 3))
    edges = np.array([(0, 1), (seed % 2, 2)])
    graph = Graph(edges, low, low + rng.integers(0, 7, low.shape), 4.0)
    costs = rng.uniform(20, 30, (3, *shape)).astype(np.float32)
    for own in costs:
        start = rng.integers(shape)
        own[tuple(map(slice, start, start + rng.integers(1, 4, 3)))] -= 25
    assert_equals_brute_force(graph, costs, rng.choice([0.0, 10.0], 3), {})


def assert_equals_brute_force(graph, costs, absent_costs, pins):
    parts, total = len(costs), brute_force(graph, costs, absent_costs, pins)

    solution = solve(graph, costs, absent_costs, pins, marginals=True)

    chosen = tuple(state_of(voxel, costs) for voxel in solution.voxels)
    assert total[chosen] == pytest.approx(total.min(), abs=1e-4)
    assert all(solution.voxels[part] == voxel for part, voxel in pins.items())
    for part in range(parts):
        expected = total.min(axis=tuple(axis for axis in range(parts) if axis != part))
        np.testing.assert_allclose(
            np.append(costs[part], solution.absent_costs[part]), expected, atol=1e-3
        )


@pytest.mark.parametrize(
    "edges", [[(0, 1), (1, 0)], [(1, 2), (0, 1)], [(0, 1), (0, 3)], [(0, 1), (0, -1)]]
)
def test_what_is_not_an_ordered_tree_is_refused(edges):
    with pytest.raises(ValueError, match="tree"):
        Graph(np.array(edges), np.zeros((2, 3), int), np.zeros((2, 3), int), 1.0)


@pytest.mark.parametrize("seed", range(5))
def test_the_graph_joins_the_most_rigid_pairs_with_boxes_that_hold_new_cases(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(6)
    # A chain: each part is loosely tied to the one before it, and to no other.
    points = np.cumsum(rng.normal(0, 3, (540, 6, 3)) + 10, axis=1)[:, np.argsort(order)]
    known, new = points[:40].copy(), points[40:]
    known[:8, order[-1]] = np.nan

    graph = Graph.learn(known, 1.0)

    assert set(map(frozenset, graph.edges.tolist())) == set(map(frozenset, pairwise(order)))
    offsets = new[:, graph.edges[:, 1]] - new[:, graph.edges[:, 0]]
    # The bare range of 40 cases would exclude 2 in 41.
    assert np.mean((offsets < graph.low) | (offsets > graph.high)) < 0.02


def test_boxes_from_six_cases_hold_all_of_most_new_cases():
    rng, held = np.random.default_rng(0), []
    for _ in range(20):
        points = rng.uniform(0, 200, (22, 3)) + rng.normal(0, 1.5, (26, 22, 3))
        graph = Graph.learn(points[:6], 1.0)
        held += [graph.allows(np.round(case).tolist()) for case in points[6:]]
    assert np.mean(held) > 0.9


@pytest.mark.parametrize("seed", range(20))
def test_bridging_absent_parts_allows_what_the_whole_tree_does_and_leaves_nothing_loose(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(7)
    edges = np.array([(order[rng.integers(n)], order[n]) for n in range(1, 7)])
    low = rng.integers(-9, 9, (6, 3))
    graph, places = Graph(edges, low, low + rng.integers(0, 4, (6, 3)), 1.0), np.zeros((7, 3), int)
    for (parent, child), least, most in zip(edges, graph.low, graph.high, strict=True):
        places[child] = places[parent] + rng.integers(least, most + 1)
    absent = rng.choice(7, rng.integers(1, 5), replace=False).tolist()
    voxels = [None if part in absent else places[part].tolist() for part in range(7)]

    bridged = graph.bridging(absent)

    assert bridged.allows(voxels)
    for part in set(range(7)) - set(absent):
        assert not bridged.allows([*voxels[:part], [500, 0, 0], *voxels[part + 1 :]])
