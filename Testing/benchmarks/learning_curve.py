"""Mean error against the number of training cases, drawn at random.

python Testing/benchmarks/learning_curve.py TRAIN TEST COUNT...
"""

import sys
import time
from dataclasses import replace

import numpy as np

import landmark_detector as ld


def main(train_folder, test_folder, *counts):
    training, test = ld.load_dataset(train_folder), ld.load_dataset(test_folder)
    order = np.random.default_rng(0).permutation(len(training.cases))
    for count in map(int, counts):
        start = time.perf_counter()
        model = ld.train(
            replace(training, cases=tuple(training.cases[n] for n in sorted(order[:count])))
        )
        seconds, summary = time.perf_counter() - start, ld.evaluate(model, test).summary()
        print(
            f"{count} cases: {summary['mean_mm']:.3g} mm, {summary['statuses']}, {seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
