from dataclasses import replace

import numpy as np
import pytest

from landmark_detector import Progress, Settings, load_dataset, load_model
from landmark_detector.core.scan import Scan
from landmark_detector.training import variants
from landmark_detector.training.preparation import prepare
from landmark_detector.training.train import start_cascade
from phantoms import errors_mm, phantom, write_dataset, write_points
from specimens import write_mesh_dataset


def cascade_of(folder):
    prepared = prepare(load_dataset(folder), Settings(), 1, Progress())
    return start_cascade(prepared, Settings(), 1, Progress())


@pytest.fixture
def only_bent(monkeypatch):
    monkeypatch.setattr(variants, "_THICKENING_VOXELS", 0)


@pytest.mark.parametrize("stack", [True, False])
def test_a_variants_points_move_with_its_voxels(stack, only_bent, tmp_path):
    cascade = cascade_of(write_dataset(tmp_path, [0], stack=stack))
    real, moves = cascade.examples[0], []
    for axis, ramp in enumerate(np.indices(real.scan.voxels.shape)[::-1]):
        marked = replace(real, scan=Scan(ramp, real.scan.grid.index_to_lps))
        bent = variants.variant_of(marked, cascade.anatomy, np.random.default_rng(axis))
        origins = bent.scan.values_at(bent.points_lps_mm[None])[0]
        expected = real.scan.grid.to_index(real.points_lps_mm)[:, axis]
        np.testing.assert_allclose(origins, expected, atol=0.03)
        moves.append(bent.points_lps_mm - real.points_lps_mm)
    assert np.array(moves)[..., :2].std() > 0.5
    assert np.array(moves)[..., 2].any() != stack


def test_a_mesh_variants_points_stay_on_its_surface(only_bent, tmp_path):
    examples = cascade_of(write_mesh_dataset(tmp_path, [0])).examples
    own = [one.scan.values_at(one.points_lps_mm[None]).mean() for one in examples]
    unmoved = [one.scan.values_at(examples[0].points_lps_mm[None]).mean() for one in examples]
    np.testing.assert_allclose(own, own[0], rtol=0.15)
    assert np.abs(np.divide(unmoved, own[0]) - 1).max() > 0.3


@pytest.mark.parametrize("count", [2, 5])
def test_variants_are_left_out_with_their_specimen(count, tmp_path):
    cascade = cascade_of(write_dataset(tmp_path, range(count)))
    real = cascade.population.real
    assert cascade.population.witness == "specimens"
    for own in cascade.examples[count:]:
        source = min(real, key=lambda one: np.abs(one.points_lps_mm - own.points_lps_mm).sum())
        assert cascade.fold_of(own) == cascade.fold_of(source)


def test_two_specimens_train_though_one_lacks_a_landmark(tmp_path):
    write_dataset(tmp_path, range(2))
    points = {label: at for label, at in phantom(1)[2].items() if label != "dark"}
    write_points(tmp_path / "landmarks" / "subject1.mrk.json", points)
    warnings = []
    progress = type("Listener", (Progress,), {"warn": lambda _, text: warnings.append(text)})()
    assert prepare(load_dataset(tmp_path), Settings(), 1, progress).population.witness == "none"
    assert warnings == ["the label 'dark' is placed only in subject0; check its spelling"]


def test_one_ct_does_not_fix_the_pose_of_the_others(tmp_path):
    assert not cascade_of(write_dataset(tmp_path, [0], stack=False)).anatomy.pose_model.is_upright


def test_a_symmetric_specimen_is_validated_on_its_mirror_image(mesh_model):
    validation, caveats = mesh_model.training["validation"], mesh_model.training["caveats"]
    assert (mesh_model.training["cases"], validation["cases"]) == (1, 1)
    assert validation["points"] == len(mesh_model.tracked_labels)
    assert "mirror image" in caveats[0]
    assert "Not measured: how other specimens differ" in caveats[1]


def test_one_asymmetric_specimen_gets_wide_radii_and_no_figures(command, tmp_path):
    write_dataset(tmp_path / "one", [0])
    done = command("train", "one", "--output", "one.ldmodel", "--effort", 0.02)
    assert done.returncode == 0, done.stderr
    for text in (done.stdout, (tmp_path / "one_report" / "report.html").read_text()):
        assert "No error could be measured" in text
        assert "not calibrated" in text
        assert "mean error" not in text.lower()
    model = load_model(tmp_path / "one.ldmodel")
    assert model.training["validation"] is None

    errors, radii = [], []
    for seed in range(1, 9):
        image, _, points = phantom(seed)
        result = model.detect(image)
        errors += list(errors_mm(result, points))
        radii += [point.radius90_mm or np.nan for point in result.landmarks]
    assert np.nanmedian(errors) < 3
    assert np.mean(np.isfinite(radii)) > 0.7
    assert np.mean(np.less(errors, radii)[np.isfinite(radii)]) > 0.8
