import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from landmark_detector import Landmark, LandmarkError, read_scan, register_points
from landmark_detector.core.geometry import Grid, affine, transform
from landmark_detector.core.resources import resource
from landmark_detector.core.scan import index_to_lps_of, to_image
from landmark_detector.io.markups import read_markups
from landmark_detector.registration.points import KINDS
from phantoms import write_points

DEMO = resource("Demo", "cardiac-sax.nii.gz")
HEART = read_markups(resource("Demo", "cardiac-sax.mrk.json"))
PLACES = np.array(list(HEART.values()))


def labelled(points):
    return {f"p{number}": point for number, point in enumerate(points)}


def known_transform(kind, rng, axes=None):
    axes = np.eye(3) if axes is None else axes
    stretches = {
        "rigid": np.eye(3),
        "similarity": rng.uniform(0.5, 2) * np.eye(3),
        "similarity9": axes * rng.uniform(0.6, 1.6, 3) @ axes.T,
    }
    stretch = stretches.get(kind, np.eye(3) + rng.normal(0, 0.15, (3, 3)))
    return affine(Rotation.random(random_state=rng).as_matrix() @ stretch, rng.normal(0, 100, 3))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_known_transforms_are_recovered_whatever_the_order(kind, seed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(random_state=rng).as_matrix()
    points, matrix = rng.normal(0, 40, (5 + seed, 3)), known_transform(kind, rng, axes)
    moving = dict(reversed(labelled(transform(matrix, points)).items())) | {
        "p0": None,
        "x": (1, 2, 3),
    }
    found = register_points(labelled(points), moving, kind, axes=axes)
    elsewhere = rng.normal(0, 80, (10, 3))
    np.testing.assert_allclose(found.map_points(elsewhere), transform(matrix, elsewhere), atol=1e-4)
    assert [own.label for own in found.residuals if own.role != "used"] == ["p0", "x"]
    assert not found.messages


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", KINDS)
def test_an_outlier_among_six_is_named_and_spoils_nothing(kind, seed):
    rng = np.random.default_rng(seed)
    matrix, wrong = known_transform("rigid", rng), seed % 6
    moved = transform(matrix, PLACES) + rng.normal(0, 0.5, PLACES.shape)
    moved[wrong] += Rotation.random(random_state=rng).apply((35, 0, 0))
    found = register_points(labelled(PLACES), labelled(moved), kind)
    assert found.outliers == [f"p{wrong}"]
    assert np.linalg.norm(found.map_points(PLACES) - transform(matrix, PLACES), axis=1).max() < 6


def test_swapped_labels_do_not_hide_each_other_and_noise_is_no_outlier():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(40):
        points = rng.normal(0, 40, (10, 3))
        moved = transform(known_transform("rigid", rng), points) + rng.normal(0, 2, (10, 3))
        alarms += len(register_points(labelled(points), labelled(moved)).outliers)
    assert alarms <= 2
    moved[[2, 7]] = moved[[7, 2]]
    assert register_points(labelled(points), labelled(moved), "affine").outliers == ["p2", "p7"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_unsure_point_pulls_less(kind):
    points = np.random.default_rng(0).normal(0, 40, (9, 3))

    def pull(status, radius):
        fixed = [Landmark(label, "found", tuple(at), 2.0) for label, at in labelled(points).items()]
        shifted = Landmark("p0", status, tuple(points[0] + 1.5), radius)
        return np.abs(
            register_points(fixed, [shifted, *fixed[1:]], kind).map_points(points) - points
        ).max()

    assert pull("doubtful", 40.0) < pull("found", 2.0) / 4


@pytest.mark.parametrize("seed", range(5))
def test_a_rigid_fit_never_scales_or_mirrors(seed):
    points = np.random.default_rng(seed).normal(0, 40, (8, 3))
    fits = [register_points(labelled(points), labelled(points * (-2, 2, 2)), k) for k in KINDS[:3]]
    np.testing.assert_allclose(
        fits[0].matrix[:3, :3] @ fits[0].matrix[:3, :3].T, np.eye(3), atol=1e-9
    )
    assert all(np.linalg.det(fit.matrix) > 0 and "mirror" in fit.messages[0] for fit in fits)


@pytest.mark.parametrize(
    ("kind", "points", "complaint"),
    [
        ("rigid", [], "needs 3 points"),
        ("rigid", [(0, 0, 0), (9, 0, 1)], "needs 3 points"),
        ("rigid", [(1, 1, 1)] * 3, "one line"),
        ("similarity", [(0, 0, 0), (9, 9, 9), (20, 20, 20.01), (-5, -5, -5)], "one line"),
        ("affine", [(0, 0, 0), (9, 0, 0), (0, 9, 1)], "needs 4 points"),
        *(
            (k, [(0, 0, 0), (9, 0, 9), (0, 9, 0), (9, 9, 9), (4, 1, 4)], "one plane")
            for k in KINDS[2:]
        ),
        ("thin-plate", [(0, 0, 0), (9, 0, 0), (0, 9, 0), (0, 0, 9), (0, 0, 9)], "coincide"),
    ],
)
def test_points_that_leave_the_fit_open_are_refused(kind, points, complaint):
    with pytest.raises(LandmarkError, match=complaint):
        register_points(labelled(points), labelled(points), kind)


@pytest.fixture
def move(demo_image, tmp_path):
    matrix = known_transform("rigid", np.random.default_rng(0))
    grid = Grid(demo_image.GetSize(), matrix @ index_to_lps_of(demo_image))
    sitk.WriteImage(to_image(sitk.GetArrayFromImage(demo_image), grid), tmp_path / "moved.nrrd")
    return matrix


def mapped_by(path, points):
    mapping = (
        sitk.ReadTransform(path)
        if path.suffix != ".nrrd"
        else sitk.DisplacementFieldTransform(sitk.ReadImage(path))
    )
    return np.array([mapping.TransformPoint(point) for point in points.tolist()])


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("rigid", "a.tfm"),
        ("similarity9", "a.nrrd"),
        ("thin-plate", "a.h5"),
        ("thin-plate", "a.nrrd"),
    ],
)
def test_the_command_writes_a_map_from_fixed_to_moving(kind, name, move, command, tmp_path):
    done = command(
        "register",
        DEMO,
        "moved.nrrd",
        "--model",
        "cardiac-sax",
        "--transform",
        kind,
        "--output",
        name,
    )
    assert done.stdout.count(" used") == 6, done.stderr
    assert (
        np.linalg.norm(mapped_by(tmp_path / name, PLACES) - transform(move, PLACES), axis=1).max()
        < 3
    )


@pytest.mark.parametrize(
    ("until", "kind"), [("affine", "rigid"), ("b-spline", "rigid"), ("affine", "thin-plate")]
)
def test_intensities_mend_poor_points(until, kind, move, command, tmp_path):
    write_points(tmp_path / "a.mrk.json", HEART)
    poor = transform(move, np.add(PLACES, (4, -3, 2)))
    write_points(tmp_path / "b.mrk.json", dict(zip(HEART, poor, strict=True)))
    points = ("--fixed-points", "a.mrk.json", "--moving-points", "b.mrk.json")
    outputs = ("--output", "a.h5", "--resampled", "a.nii.gz")
    done = command(
        "register", DEMO, "moved.nrrd", *points, "--transform", kind, "--refine", until, *outputs
    )
    assert done.returncode == 0, done.stderr
    assert (
        np.linalg.norm(mapped_by(tmp_path / "a.h5", PLACES) - transform(move, PLACES), axis=1).max()
        < 1.5
    )
    scans = [read_scan(path).voxels.ravel() for path in (DEMO, tmp_path / "a.nii.gz")]
    assert np.corrcoef(scans)[0, 1] > 0.95


def test_the_command_takes_markups_alone_and_refuses_what_would_mislead(command, tmp_path):
    write_points(tmp_path / "a.mrk.json", HEART)
    write_points(tmp_path / "b.mrk.json", {label: at + 5 for label, at in HEART.items()})
    assert command("register", "a.mrk.json", "b.mrk.json", "--output", "a.tfm").returncode == 0
    np.testing.assert_allclose(mapped_by(tmp_path / "a.tfm", PLACES), PLACES + 5)
    write_points(tmp_path / "far.mrk.json", {label: at + 500 for label, at in HEART.items()})
    neck = resource("Demo", "neck-ct.nii.gz")
    for arguments, complaint in (
        ((DEMO, neck, "--model", "cardiac-sax", "--output", "b.h5"), "did not recognise"),
        ((DEMO, DEMO, "--output", "b.h5"), "or a --model"),
        ((DEMO, DEMO, "--fixed-points", "far.mrk.json", "--output", "b.h5"), "outside the scan"),
        ((DEMO, "b.nrrd", "--output", "b.nrrd"), "overwrite an input"),
        ((DEMO, DEMO, "--output", "b.xyz"), "must end in"),
        (("a.mrk.json", "b.mrk.json", "--refine", "affine", "--output", "b.h5"), "need both scans"),
    ):
        assert complaint in command("register", *arguments).stderr
    assert not (tmp_path / "b.h5").exists()
