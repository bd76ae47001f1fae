"""Tree training and traversal against scikit-learn's, on one thread.

Both get the same samples, pool of features, features per node and tree size, and compute their
features from the same planes.

python Testing/benchmarks/trees.py CARDIAC_TRAIN
"""

import sys
import time

import numpy as np
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import landmark_detector as ld
from landmark_detector.detection.candidate import Candidate, Context
from landmark_detector.detection.stages.local_forests import LocalForests
from landmark_detector.training.sample_table import ImageSamples, SampleTable
from stratified_forest import FOLDS, Growth, Plan, Query, Voting, detect, train_forest

GROWTH = Growth((0, 1, 0), max_leaves=2000)
POOL, TRAINING_CASES, TEST_CASES = 1024, 60, 20


def scenes(folder, model, layout):
    """Each case's planes, the voters about its first landmark, and their offsets to it."""
    for case in ld.load_dataset(folder).cases[::2][: TRAINING_CASES + TEST_CASES]:
        scan, truth = case.read_scan(), case.points_in_order(model.labels)
        start = Candidate.at(model.anatomy.true_pose(truth, scan), model.anatomy)
        volume = layout.features(Context(scan, model.anatomy), start)
        voters = volume.voters_near(start.points_lps_mm[0], layout.voter_offsets)
        yield volume.planes, voters, volume.offsets_to(truth[:1], voters)


def numpy_features(planes, voters, probes, frame, features):
    steps = np.round(probes.offsets @ frame.T).astype(int)
    strides = np.array(planes.strides)
    flat = steps[:, ::-1] @ strides[1:] + probes.planes * strides[0]
    values = planes.ravel()[(voters[:, ::-1] @ strides[1:])[:, None] + flat]
    values = np.pad(values, ((0, 0), (0, 1))).astype(np.float32)
    return values[:, features[:, 0]] - values[:, features[:, 1]]


def main(folder):
    model, rng = ld.load_model("cardiac-sax"), np.random.default_rng(0)
    stage = next(stage for stage in model.stages if isinstance(stage, LocalForests))
    probes, channels = stage.forests[0].trees.probes, stage.layout.feature_grid.channels
    features, frame = (
        rng.choice(probes.features(channels, rng), POOL, replace=False),
        channels.to_voxels,
    )
    every = [own for own in scenes(folder, model, stage.layout) if not np.isnan(own[2]).any()]
    training, test = every[:TRAINING_CASES], every[TRAINING_CASES:]
    folds = np.arange(TRAINING_CASES) % FOLDS

    start = time.perf_counter()
    table = SampleTable(
        TRAINING_CASES, TRAINING_CASES * len(stage.layout.voter_offsets), len(probes)
    )
    for number, (planes, voters, offsets) in enumerate(training):
        values = probes.read(planes, voters, frame)
        table.add(ImageSamples(number, values, offsets, np.ones(len(voters), bool)))
    forest = train_forest(table.samples(), Plan(probes, features, folds, GROWTH, 0), FOLDS)
    trained = time.perf_counter()
    # Ours also counts the votes and finds their peak.
    for planes, voters, _ in test * 10:
        detect(planes, [(forest, Query(voters, frame))], Voting(1.5 / channels.spacing))
    ours = np.diff([start, trained, time.perf_counter()])
    print(
        f"Ours: {forest.trees.leaf_count} leaves, {ours[0]:.2f} s to train, {ours[1]:.3f} s to ask"
    )

    for kind in (DecisionTreeRegressor, ExtraTreeRegressor):
        start = time.perf_counter()
        x = np.vstack([numpy_features(p, v, probes, frame, features) for p, v, _ in training])
        y = np.vstack([offsets[:, 0] for _, _, offsets in training])
        fold_of = np.repeat(folds, [len(voters) for _, voters, _ in training])
        settings = {
            "max_features": GROWTH.features_per_node,
            "max_leaf_nodes": GROWTH.max_leaves,
            "min_samples_leaf": GROWTH.min_leaf_samples,
        }
        trees = [
            kind(**settings, random_state=n).fit(x[fold_of != n], y[fold_of != n])
            for n in range(FOLDS)
        ]
        trained = time.perf_counter()
        for planes, voters, _ in test * 10:
            asked = numpy_features(planes, voters, probes, frame, features)
            for tree in trees:
                tree.apply(asked)
        ratios = np.diff([start, trained, time.perf_counter()]) / ours
        leaves = sum(tree.get_n_leaves() for tree in trees)
        print(f"{kind.__name__}, {leaves} leaves:", *(f"{r:.1f} times as long" for r in ratios))


if __name__ == "__main__":
    main(*sys.argv[1:])
