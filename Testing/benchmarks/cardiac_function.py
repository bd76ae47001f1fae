"""A network's Dice, volumes and ejection fractions against contours, and Bland-Altman plots.

python Testing/benchmarks/cardiac_function.py MODEL DATASET [--plot FILE]

The data set has a NAME_ED and a NAME_ES for each subject, each with its label map.
"""

import argparse
import time
from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import landmark_detector as ld
from landmark_detector.core.landmark import UNSURE
from landmark_detector.heart.function import CardiacFunction
from landmark_detector.heart.tables import quantities
from landmark_detector.io.scans import read_label_map

PHASES = ("ED", "ES")
PLOTTED = ("lv_edv", "lv_esv", "lv_ef", "rv_edv", "rv_ef", "lv_mass")
QUANTITIES = quantities(CardiacFunction("absent"))


def segment_case(model, case, dice, seconds):
    """Ours and the contours', both on the scan's own grid."""
    scan, start = case.read_scan(), time.perf_counter()
    result = model.detect(scan, threads=1)
    detected = time.perf_counter()
    [found] = ld.segment_cine(ld.CineResult((result,), None, {}), model, threads=1)
    seconds.append((detected - start, time.perf_counter() - detected))
    truth = np.nan_to_num(read_label_map(case.label_map_path).sample(found.grid, nearest=True))
    for value, name in found.names.items():
        masks = found.labels == value, truth == value
        dice[name, case.name[-2:]].append(2 * np.sum(masks[0] & masks[1]) / np.sum(masks))
    return found, ld.Segmentation(truth, found.grid, found.names)


def numbers_of(function):
    """(quantities, 2) Each value and its margin; NaN where there is none."""
    estimates = (own.estimate for own in quantities(function))
    return np.array([(e.value, e.margin90) if e else (None, None) for e in estimates], float)


def plot(path, ours, theirs, is_flagged):
    figure = Figure((10, 6), layout="constrained")
    keys = [own.key for own in QUANTITIES]
    for axes, n in zip(figure.subplots(2, 3).flat, map(keys.index, PLOTTED), strict=True):
        means, gaps = (ours[:, n] + theirs[:, n]) / 2, ours[:, n] - theirs[:, n]
        bias, reach = np.nanmean(gaps), 1.96 * np.nanstd(gaps, ddof=1)
        axes.scatter(
            means, gaps, 22, np.where(is_flagged, "white", "#2563a8"), edgecolors="#2563a8"
        )
        for level, style in ((bias, "-"), (bias - reach, "--"), (bias + reach, "--")):
            axes.axhline(level, color="#888888", linestyle=style, linewidth=1)
        axes.set_ylim(
            np.nanmin([*gaps, bias - reach]) - reach / 5,
            np.nanmax([*gaps, bias + reach]) + reach / 5,
        )
        unit = QUANTITIES[n].unit
        axes.set_title(f"{QUANTITIES[n].title}: {bias:+.1f} ± {reach:.1f}", fontsize=10)
        axes.set(xlabel=f"Mean of both ({unit})", ylabel=f"Model less contours ({unit})")
    figure.supxlabel("Bias and 95% limits of agreement. Open dots are flagged hearts.", fontsize=10)
    figure.savefig(path, dpi=90)


def main(model, dataset, plot_path):
    cases = {case.name: case for case in dataset.cases if case.label_map_path}
    subjects = [n[:-3] for n in cases if n.endswith("_ED") and f"{n[:-3]}_ES" in cases]
    dice, seconds, ours, theirs, is_flagged = defaultdict(list), [], [], [], []
    for subject in subjects:
        try:
            pairs = [segment_case(model, cases[f"{subject}_{p}"], dice, seconds) for p in PHASES]
            found, truth = (ld.pair_function(*own) for own in zip(*pairs, strict=True))
        except ld.LandmarkError as error:
            found = truth = CardiacFunction("absent", (str(error),))
        ours.append(numbers_of(found))
        theirs.append(numbers_of(truth)[:, 0])
        is_flagged.append(found.status in UNSURE)
        if is_flagged[-1]:
            print(f"{subject} is {found.status}: {' '.join(found.reasons)}")
    (ours, margins), theirs = np.transpose(ours, (2, 0, 1)), np.array(theirs)
    gaps, is_flagged = ours - theirs, np.array(is_flagged)

    print("\n| Dice | End-diastole | End-systole |\n|---|---|---|")
    for name in model.segment_names.values():
        print(f"| {name} |", *(f"{np.mean(dice[name, phase]):.3f} |" for phase in PHASES))
    print("\n| Quantity | Hearts | Bias | SD | Largest unflagged error | Mean margin | Covered |")
    print("|---" * 7 + "|")
    has_margin, is_covered = ~np.isnan(margins + gaps), np.abs(gaps) <= margins
    for n, own in enumerate(QUANTITIES):
        known, largest = (
            gaps[~np.isnan(gaps[:, n]), n],
            np.fmax.reduce(abs(gaps[~is_flagged, n]), initial=np.nan),
        )
        print(
            f"| {own.title} ({own.unit}) | {len(known)} | {known.mean():+.1f} | "
            f"{known.std(ddof=1):.1f} | {largest:.1f} | {np.nanmean(margins[:, n]):.1f} | "
            f"{is_covered[has_margin[:, n], n].mean():.0%} |"
        )
    is_fraction = np.array([own.unit == "%" for own in QUANTITIES])
    volumes, fractions = (
        is_covered[has_margin & own].mean() for own in (~is_fraction, is_fraction)
    )
    print(f"\nMargins cover {volumes:.0%} of volumes and masses, and {fractions:.0%} of fractions.")
    print(f"{is_flagged.sum()} of {len(subjects)} hearts are flagged ({is_flagged.mean():.0%}).")
    detecting, labelling = np.median(seconds, axis=0)
    print(f"On one core a frame takes {detecting:.2f} s to detect and {labelling:.2f} s to label.")
    if plot_path:
        plot(plot_path, ours, theirs, is_flagged)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("dataset")
    parser.add_argument("--plot", metavar="FILE")
    given = parser.parse_args()
    with threadpool_limits(1):
        main(ld.load_model(given.model), ld.load_dataset(given.dataset), given.plot)
