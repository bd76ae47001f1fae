import numpy as np
import pytest

from landmark_detector import Progress, Settings, load_dataset, load_model
from landmark_detector.core.geometry import transform
from landmark_detector.training.preparation import prepare
from landmark_detector.training.train import start_cascade
from phantoms import BALLS, errors_mm, phantom, write_dataset, write_points
from specimens import write_mesh_dataset


def cascade_of(folder):
    prepared = prepare(load_dataset(folder), Settings(), 1, Progress())
    return start_cascade(prepared, Settings(), 1, Progress())


@pytest.mark.parametrize("stack", [True, False])
def test_a_variants_points_stay_on_their_anatomy_and_its_shape_differs(stack, tmp_path):
    real, *variants = cascade_of(write_dataset(tmp_path, [0], stack=stack)).examples
    assert len(variants) == 11
    gaps = []
    for variant in variants:
        places = np.indices(variant.tissues.shape)[::-1]
        centres = [places[:, variant.tissues == n].mean(axis=1) for n in range(1, len(BALLS) + 1)]
        gaps.append(
            transform(variant.scan.grid.index_to_lps, np.array(centres)) - variant.points_lps_mm
        )
    moves = np.array([own.points_lps_mm - real.points_lps_mm for own in variants])
    # The labels' centres are only as exact as their voxels.
    assert np.array(gaps)[..., :2].std() < moves[..., :2].std() / 2
    assert 0.5 < moves[..., :2].std() < 2
    assert moves[..., 2].any() != stack


def test_a_mesh_variants_points_stay_on_its_surface(tmp_path):
    real, *others = cascade_of(write_mesh_dataset(tmp_path, [0])).examples

    def areas(scan, points):
        return scan.values_at(points[None]).mean()

    for own in others:
        assert areas(own.scan, own.points_lps_mm) > 0.8 * areas(real.scan, real.points_lps_mm)
    assert np.mean([areas(own.scan, real.points_lps_mm) for own in others[1:]]) < 0.8 * areas(
        real.scan, real.points_lps_mm
    )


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
    assert cascade_of(tmp_path).population.witness == "none"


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
