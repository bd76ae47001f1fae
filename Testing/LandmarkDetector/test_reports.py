import csv
import re
from dataclasses import replace

import numpy as np
import pytest

from landmark_detector import evaluate, load_dataset
from landmark_detector.cli.terminal import summary_table
from landmark_detector.core.landmark import positions_of
from landmark_detector.report.page import write_report
from landmark_detector.training.proximity import laplacian_eigenmap
from phantoms import write_dataset


@pytest.fixture(scope="module")
def evaluation(stack_model, tmp_path_factory):
    return evaluate(
        stack_model, load_dataset(write_dataset(tmp_path_factory.mktemp("new"), range(100, 105)))
    )


def test_figures_follow_from_known_offsets(evaluation):
    offsets = np.tile([3.0, 0, -4], (5, 1))
    offsets[0] = np.nan
    cases = tuple(replace(case, offsets_mm=offsets) for case in evaluation.cases)

    summary = replace(evaluation, cases=cases).summary([4, 5])

    assert (summary["mean_mm"], summary["median_mm"]) == ((50 + 4 * 5) / 5, 5)
    assert summary["share_within_mm"] == {"4": 0, "5": 0.8}
    assert summary["centre"]["mean_mm"] == 5
    assert [axis["mean_mm"] for axis in summary["axes"].values()] == [3, 0, 4]


def test_the_report_says_what_detection_does_to_shape_or_that_it_cannot(evaluation, tmp_path):
    cases = tuple(replace(s, truth_lps_mm=2 * positions_of(s.landmarks)) for s in evaluation.cases)
    same = replace(evaluation, cases=cases)
    assert same.summary()["shape"] == pytest.approx(
        {"cases": 5, "variance_ratio": 1, "distance_correlation": 1}
    )
    assert "hold 100% of" in write_report(same, tmp_path, "", "").read_text(encoding="utf-8")
    few = replace(evaluation, cases=cases[:4]).summary()
    assert few["shape"] is None
    assert "could not be measured" in summary_table(few)


def test_the_page_stands_alone_and_keeps_names_as_text(evaluation, tmp_path):
    label, name = "<b>$\\oops$", "=<script>alert(1)</script>"
    cases = tuple(replace(score, case=replace(score.case, name=name)) for score in evaluation.cases)
    odd = replace(evaluation, labels=(label, *evaluation.labels[1:]), cases=cases)

    page = write_report(odd, tmp_path, "<i>", "").read_text(encoding="utf-8")

    assert not re.search(r"<script|<i>|<b>\$|href=", page)
    assert "&lt;script&gt;" in page
    assert re.findall(r'src="(.{11})', page) == ["data:image/"] * 8
    with (tmp_path / "errors.csv").open(encoding="utf-8") as file:
        assert {row["case"] for row in csv.DictReader(file)} == {f"'{name}"}


def test_the_eigenmap_orders_scans_by_the_leaves_they_share():
    places = np.random.default_rng(0).permutation(40)
    signatures = np.exp(-(((np.arange(40) - places[:, None]) / 4) ** 2))
    assert abs(np.corrcoef(laplacian_eigenmap(signatures)[:, 0], places)[0, 1]) > 0.95
