import csv
import json
import shutil
from itertools import product

import numpy as np
import pytest
import SimpleITK as sitk

import landmark_detector as ld
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.core.scan import Scan
from landmark_detector.segmentation import carrying
from landmark_detector.segmentation.deformation import Spline
from landmark_detector.segmentation.fusion import FUSIONS
from landmark_detector.segmentation.graph_cut import expand, smooth_labels
from phantoms import Recorder, dice, phantom, write_dataset


@pytest.fixture(scope="module")
def atlases(stack_dataset, stack_model):
    return ld.Atlases(ld.load_dataset(stack_dataset), stack_model)


def least_dice(labels, truth):
    return min(dice(labels == n, sitk.GetArrayFromImage(truth) == n) for n in range(1, 6))


@pytest.mark.parametrize("fusion", FUSIONS)
def test_every_fusion_finds_every_ball_on_any_threads(fusion, atlases):
    image, truth, _ = phantom(100)
    found = [ld.segment(image, atlases, count=5, fusion=fusion, threads=n).labels for n in (1, 2)]
    assert least_dice(found[0], truth) > 0.75
    np.testing.assert_array_equal(*found)


def test_the_labels_lie_on_the_scans_own_grid_though_the_work_was_coarser(atlases, monkeypatch):
    monkeypatch.setattr(carrying, "_MOST_VOXELS", 15_000)
    image, truth = (
        sitk.PermuteAxes(sitk.Flip(v, (True, False, True)), (2, 0, 1)) for v in phantom(101)[:2]
    )
    found = ld.segment(sitk.Expand(image, (1, 2, 2)), atlases, count=5)
    assert least_dice(found.labels, sitk.Expand(truth, (1, 2, 2), sitk.sitkNearestNeighbor)) > 0.7
    assert found.volumes_ml[1] == pytest.approx(4 / 3 * np.pi * 1.5**3, rel=0.35)


@pytest.mark.parametrize("seed", range(20))
def test_an_expansion_is_the_best_of_all_moves(seed):
    rng = np.random.default_rng(seed)
    labels, costs = rng.integers(3, size=9), rng.integers(40, size=(3, 9), dtype=np.int32)
    ends = np.array([rng.choice(9, 2, replace=False) for _ in range(14)]).T
    weights, free = rng.integers(25, size=14), (labels != 1) & (rng.random(9) < 0.85)

    def energy(own):
        return costs[own, range(9)].sum() + weights @ (own[ends[0]] != own[ends[1]])

    best = min(energy(np.where(free & moves, 1, labels)) for moves in product((0, 1), repeat=9))
    expand(labels, 1, free, costs, ends, weights)
    assert energy(labels) == best


def test_the_cut_fills_gaps_and_drops_specks():
    share = np.full((1, 12, 12), 0.1)
    share[0, 3:9, 3:9], share[0, 5, 5], share[0, 1, 10] = 0.9, 0.4, 0.6
    labels = smooth_labels(np.array([1 - share, share]), Scan(np.zeros(share.shape), np.eye(4)))
    assert labels[0, 3:9, 3:9].all()
    assert labels.sum() == 36


def test_a_spline_carries_a_linear_field_exactly_onto_a_coarser_grid():
    box = Grid((21, 17, 6), affine(np.diag([1.0, 1.0, 9.0]), 5))
    spline = Spline(box, 4)
    spline.knots[0] = 4 * (np.arange(spline.knots.shape[3]) - 1)
    coarse = Grid(
        (10, 8, 6), box.index_to_lps @ affine(np.diag([2, 2, 1]), np.array([0.5, 0.5, 0]))
    )
    np.testing.assert_allclose(spline.on(coarse)[0, 3, 2], 0.5 + 2 * np.arange(10), atol=1e-4)


def test_atlases_without_points_get_the_models_and_bad_ones_are_left_out(stack_model, tmp_path):
    folder, progress = write_dataset(tmp_path, range(4)), Recorder()
    shutil.rmtree(folder / "landmarks")
    (folder / "labels" / "subject0.nii.gz").write_bytes(b"junk")
    library = ld.Atlases(
        ld.load_dataset(folder, needs_points=False), stack_model, progress=progress
    )
    image, truth, _ = phantom(100)
    assert least_dice(ld.segment(image, library).labels, truth) > 0.7
    assert len(progress.warnings) == 1
    shutil.rmtree(folder / "labels")
    with pytest.raises(ld.LandmarkError, match="no label maps"):
        ld.Atlases(ld.load_dataset(folder, needs_points=False), stack_model)


def test_the_command_keeps_values_names_and_edits(stack_model_file, command, tmp_path):
    folder = write_dataset(tmp_path / "atlases", range(3))
    for path in (folder / "labels").iterdir():
        sitk.WriteImage(sitk.Cast(sitk.ReadImage(path), sitk.sitkUInt16) * 100, path)
    (folder / "dataset.json").write_text(json.dumps({"segments": {"100": "=groß\nball"}}))
    image, truth, _ = phantom(100)
    sitk.WriteImage(image, tmp_path / "a.nii.gz")
    sitk.WriteImage(image * 0, tmp_path / "blank.nrrd")
    options = ("--atlases", folder, "--model", stack_model_file, "--output", "out")
    for _ in range(2):
        done = command("segment", "a.nii.gz", "blank.nrrd", *options)
        assert (done.returncode, done.stderr.count("Error: ")) == (1, 1)
    path = tmp_path / "out" / "a.seg.nrrd"
    written = sitk.ReadImage(path)
    assert least_dice(sitk.GetArrayFromImage(written) / 100, truth) > 0.7
    assert written.GetOrigin() == pytest.approx(image.GetOrigin())
    rows = list(csv.DictReader((tmp_path / "out" / "volumes.csv").open(encoding="utf-8")))
    assert [row["segment"] for row in rows[:2]] == ["'=groß ball", "Segment 200"]
    voxels = np.sum(sitk.GetArrayFromImage(written) == 100)
    assert float(rows[0]["volume_ml"]) == pytest.approx(voxels * 2.5 * 2.5 * 7 / 1000, abs=1e-3)
    assert not (tmp_path / "out" / "blank.seg.nrrd").exists()

    written[0, 0, 0] = 100
    sitk.WriteImage(written, path)
    assert "has been edited" in command("segment", "a.nii.gz", *options).stderr
    assert sitk.ReadImage(path)[0, 0, 0] == 100


def test_names_in_the_atlases_own_files_count_and_must_agree(stack_model, tmp_path):
    def name(number, names):
        path = folder / "labels" / f"subject{number}.nii.gz"
        labels = ld.read_scan(path)
        path.unlink()
        found = ld.Segmentation(labels.voxels.astype(np.uint8), labels.grid, names)
        found.save(path.with_name(f"subject{number}.seg.nrrd"))
        return ld.Atlases(ld.load_dataset(folder), stack_model).names

    folder = write_dataset(tmp_path, range(2))
    assert list(name(0, {1: "left", 2: "right"}).values())[:3] == ["left", "right", "Segment 3"]
    with pytest.raises(ld.LandmarkError, match="number the segments alike"):
        name(1, {1: "Right", 2: "Left"})


def test_an_atlas_whose_labels_lie_beside_its_scan_stops_all(stack_model, tmp_path):
    folder = write_dataset(tmp_path, range(2))
    labels = sitk.ReadImage(folder / "labels" / "subject0.nii.gz")
    labels.SetOrigin((5000, 0, 0))
    sitk.WriteImage(labels, folder / "labels" / "subject0.nii.gz")
    with pytest.raises(ld.LandmarkError, match=r"case subject0: .* marks nothing inside the scan"):
        ld.Atlases(ld.load_dataset(folder), stack_model)


@pytest.mark.parametrize("words", [["detect"], ["segment", "--atlases", "atlases"]])
def test_pins_go_with_one_scan(words, command):
    options = ("--model", "cardiac-sax", "--output", "out", "--pins", "a.fcsv")
    done = command(*words, "a.nrrd", "b.nrrd", *options)
    assert done.returncode == 1
    assert "--pins holds one scan's points" in done.stderr
