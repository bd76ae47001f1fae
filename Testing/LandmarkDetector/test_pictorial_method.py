from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from landmark_detector import (
    PRESETS,
    Settings,
    evaluate,
    load_dataset,
    load_model,
    save_model,
    train,
)
from landmark_detector.core.resources import resource
from landmark_detector.detection.stages.pictorial import PictorialStage
from landmark_detector.detection.stages.pose_search import PoseSearch
from landmark_detector.io.markups import read_markups
from landmark_detector.training.stages.pictorial import PictorialSettings
from phantoms import BALLS, errors_mm, phantom, write_dataset

FEW_SCALES = PictorialSettings(sides=(6, 12), bootstraps=5)


@pytest.fixture(scope="module")
def ct_dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("ct"), range(12), stack=False, label_maps=False)


@pytest.fixture(scope="module")
def paper_model(ct_dataset):
    return train(
        load_dataset(ct_dataset),
        replace(PRESETS["paper"], method="pictorial").with_stage(FEW_SCALES),
    )


def test_the_papers_method_alone_finds_landmarks_and_maps_them(paper_model):
    image, _, points = phantom(100, stack=False)
    result = paper_model.detect(image)

    assert [type(stage) for stage in paper_model.stages] == [PictorialStage]
    assert errors_mm(result, points).mean() < 1.5
    assert result.map_kinds == ("posterior", "min_marginal")
    for label, point in points.items():
        for kind in result.map_kinds:
            volume = result.map(kind, label)
            assert volume.IsSameImageGeometryAs(image)
            assert volume[image.TransformPhysicalPointToIndex(point)] > 0.4
            assert np.mean(sitk.GetArrayViewFromImage(volume) > 0.4) < 0.01


def test_a_part_outside_the_scan_is_absent(paper_model):
    image, _, points = phantom(101, stack=False)
    cut = image.TransformPhysicalPointToIndex(points["bottom"])[2] + 3
    result = paper_model.detect(image[:, :, cut:])
    assert result["bottom"].status == "absent"
    assert np.linalg.norm(result["top"].position_lps_mm - points["top"]) < 2


def test_aligned_ct_is_refined_the_same_on_any_threads(ct_dataset, tmp_path):
    settings = Settings(method="pictorial").with_stage(FEW_SCALES).scaled(0.03)
    for threads in (1, 2):
        save_model(
            train(load_dataset(ct_dataset), settings, threads=threads), tmp_path / str(threads)
        )
    model, (image, _, points) = load_model(tmp_path / "1"), phantom(100, stack=False)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
    assert isinstance(model.stages[0], PictorialStage)
    assert errors_mm(model.detect(image), points).mean() < 1.5


def test_scans_that_lie_differently_get_a_pose_search_first(stack_dataset):
    settings = Settings("pictorial", pictorial_stages=(Settings().pictorial_stages[0], FEW_SCALES))
    model, (image, _, points) = (
        train(load_dataset(stack_dataset), settings.scaled(0.02)),
        phantom(100),
    )
    assert [type(stage) for stage in model.stages] == [PoseSearch, PictorialStage]
    assert errors_mm(model.detect(image), points).mean() < 3


def test_the_commands_train_with_a_fixed_scale_and_write_maps(command, ct_dataset, tmp_path):
    options = ("--method", "pictorial", "--preset", "paper", "--output", "m.ldmodel")
    assert (
        "'best' is not one of" in command("train", ct_dataset, *options, "--measure", "best").stderr
    )
    assert (
        command("train", ct_dataset, *options, "--scales", "24").stdout.count("24 x 24 x 24") == 5
    )

    command(
        "detect",
        ct_dataset / "images" / "subject0.nrrd",
        "--model",
        "m.ldmodel",
        "--output",
        ".",
        "--maps",
    )

    expected = {f"{kind}_{label}.nrrd" for kind in ("posterior", "min_marginal") for label in BALLS}
    assert {path.name for path in (tmp_path / "subject0_maps").iterdir()} == expected
    colours = {colour for _, colour in Image.open(tmp_path / "subject0.png").getcolors(1 << 20)}
    assert {(0xFF, 0x6A, 0xD5), (0x4D, 0xB8, 0xFF)} <= colours


def test_the_neck_demo(command, tmp_path):
    assert command("demo", "--model", "neck-ct").stdout.count(" found ") == 10
    found = read_markups(tmp_path / "landmark-demo" / "neck-ct" / "neck-ct.mrk.json")
    truth = read_markups(resource("Demo", "neck-ct.mrk.json"))
    assert np.mean([np.linalg.norm(found[label] - point) for label, point in truth.items()]) < 4


@pytest.mark.real_scans
def test_neck_ct_mean_error_on_the_test_set(real_data):
    summary = evaluate(
        load_model("neck-ct"), load_dataset(real_data / "neck_ct" / "test")
    ).summary()
    assert summary["cases"] == 20
    assert summary["mean_mm"] <= 4.2
