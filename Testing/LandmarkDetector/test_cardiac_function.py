from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import landmark_detector as ld
from hearts import NAMES, placed, stack, tube, with_volumes
from landmark_detector.core.geometry import Grid, affine
from landmark_detector.heart.estimates import Estimate, Ventricle
from landmark_detector.heart.function import body_surface_m2
from landmark_detector.heart.tables import FUNCTION_COLUMNS, function_row
from landmark_detector.heart.tissues import Tissues
from landmark_detector.io.body_sizes import BodySize, read_body_sizes

MARGINS = {"margins_ml": {1: 12.0, 2: 10.0, 3: 8.0}, "error_correlations": {1: 0.2, 3: 0.5}}
BEAT = [round(110 + 40 * np.cos(2 * np.pi * (n - 1) / 12)) for n in range(12)]


def cine_of(volumes, **options):
    frames = [with_volumes(ml or 0, is_guess=ml is None) for ml in volumes]
    return ld.cine_function(frames, **{"beats": True, **options})


def test_a_pair_gives_its_row():
    function = ld.pair_function(
        with_volumes(150, 160, 100, **MARGINS), with_volumes(60, 80, 110, **MARGINS)
    )
    cells = function_row("=a", function, body_surface_m2(180, 80))
    row = dict(zip(FUNCTION_COLUMNS, cells, strict=True))
    assert cells[:5] == ["'=a", "found", "", "", ""]
    expected = {
        **{"lv_edv_ml": 150, "lv_esv_ml": 60, "lv_sv_ml": 90, "lv_ef_percent": 60},
        **{"rv_edv_ml": 160, "rv_esv_ml": 80, "rv_sv_ml": 80, "rv_ef_percent": 50},
        **{"lv_mass_g": 105, "lv_mass_margin90_g": 10.5, "lv_sv_margin90_ml": 8},
        **{"body_surface_m2": 2, "lv_edv_ml_per_m2": 75, "rv_esv_margin90_ml_per_m2": 6},
    }
    assert {key: float(row[key]) for key in expected} == expected


@pytest.mark.parametrize("seed", range(8))
def test_propagated_margins_cover_nine_in_ten(seed):
    rng = np.random.default_rng(seed)
    true, margins = np.array([160, rng.uniform(30, 130)]), rng.uniform(4, 14, 2)
    correlation = rng.uniform(-0.3, 0.9)
    errors = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 20000)
    edv, esv = (true + errors * margins / 1.645).T
    own = Ventricle.of(*map(Estimate, true, margins), correlation)
    for values, estimate in ((edv - esv, own.sv_ml), (100 * (1 - esv / edv), own.ef_percent)):
        assert 0.89 < np.mean(np.abs(values - estimate.value) < estimate.margin90) < 0.91


@pytest.mark.parametrize(
    ("systole", "status", "words", "has_fraction"),
    [
        (with_volumes(60, status="doubtful", messages=("Why.",)), "doubtful", "Why.", True),
        (with_volumes(60, status="absent"), "absent", "cut off", True),
        (with_volumes(60, is_guess=True), "absent", "not recognised at end-systole", False),
        (with_volumes(60, status=None), "doubtful", "does not say", True),
        (with_volumes(170), "doubtful", "swapped", False),
        (with_volumes(149), "doubtful", "repeats", False),
        (with_volumes(60, 125), "doubtful", "leaking valve", True),
        (with_volumes(60, 160), "doubtful", "right ventricle is no smaller", True),
        (with_volumes(0), "doubtful", "no cavity", True),
        (with_volumes(60, wall=60), "doubtful", "muscle keeps its volume", True),
        (replace(with_volumes(60), names={1: "a", 3: "b"}), "absent", "which segment", False),
    ],
)
def test_each_fault_has_its_reason(systole, status, words, has_fraction):
    function = ld.pair_function(with_volumes(150), systole)
    assert (function.status, bool(function.left.ef_percent)) == (status, has_fraction)
    assert words in " ".join(function.reasons)
    if systole.is_guess:
        assert not any(
            function_row("a", function, 2.0)[3 : FUNCTION_COLUMNS.index("body_surface_m2")]
        )


def test_wide_margins_excuse_a_gap_but_not_themselves():
    def reasons(margin_ml):
        margins = {"margins_ml": {1: margin_ml, 3: margin_ml}}
        frames = with_volumes(150, **margins), with_volumes(60, 108, **margins)
        return " ".join(ld.pair_function(*frames).reasons)

    assert "stroke volumes differ" in reasons(2)
    assert reasons(12) == ""
    assert "wide margin" in reasons(25)


def test_a_cut_off_heart_claims_no_margin_and_an_edit_lifts_no_doubt():
    frames = with_volumes(150, **MARGINS), with_volumes(60, status="absent", **MARGINS)
    function = ld.pair_function(*frames, edited=[0, 1])
    assert (function.status, function.left.ef_percent.margin90) == ("absent", None)


def test_phases_come_from_the_volume_curve():
    function = cine_of(BEAT)
    assert (function.status, function.phases) == ("found", {"end-diastole": 1, "end-systole": 7})
    assert function.left.sv_ml.value == pytest.approx(80)
    for shift in range(12):
        assert cine_of(np.roll(BEAT, shift).tolist()).status == "found"


def test_frames_that_do_not_beat_have_volumes_but_no_function():
    function = cine_of(BEAT, beats=False)
    assert (function.status, function.phases, function.left) == ("absent", {}, Ventricle())
    assert "does not beat" in function.reasons[0]
    assert function.frames[1].left_ventricle.value == pytest.approx(150)
    assert "too few frames" in cine_of([*BEAT[:3], *[None] * 9]).reasons[0]


@pytest.mark.parametrize(
    ("volumes", "words"),
    [
        ([*BEAT[:3], 20, *BEAT[4:]], "jumps at end-systole"),
        ([*BEAT[:6], None, None, *BEAT[8:]], "beside end-systole"),
        (list(range(150, 90, -6)), "stop short of end-systole"),
        (BEAT[::3], "only 4 frames"),
    ],
)
def test_a_curve_that_may_miss_a_phase_is_doubtful(volumes, words):
    function = cine_of(volumes)
    assert function.status == "doubtful"
    assert words in " ".join(function.reasons)


def test_an_edit_does_not_move_its_phase():
    phases = cine_of(BEAT).phases
    slight, large = (
        cine_of([*BEAT[:7], ml, *BEAT[8:]], phases=phases, edited=[7]) for ml in (78, 95)
    )
    assert (slight.status, slight.left.esv_ml.value) == ("found", pytest.approx(78))
    assert slight.reasons == ("A person has corrected end-systole.",)
    assert large.status == "doubtful"


def test_tissues_are_known_by_their_names():
    assert Tissues.of(NAMES) == Tissues(3, 1, 2)
    other = {1: "LV_cavity", 2: "left ventricular myocardium", 5: "RV", 6: "RV wall", 7: "valve"}
    assert Tissues.of(other) == Tissues(1, 5, 2)
    assert Tissues.of({1: "LV", 2: "LV copy"}).left_ventricle is None


def test_margins_and_reasons_survive_in_segment_tags(tmp_path):
    made = with_volumes(60, status="doubtful", messages=("a|b: ü", "c"), **MARGINS)
    made.save(path := tmp_path / "a.seg.nrrd")
    image = sitk.ReadImage(path)
    for key in image.GetMetaDataKeys():  # as Slicer saves it
        if key.startswith("LandmarkDetector"):
            image.EraseMetaData(key)
        elif key.endswith("_Tags"):
            image.SetMetaData(key, image.GetMetaData(key) + "Segmentation.Status:inprogress|")
    sitk.WriteImage(image, path)
    read = ld.read_segmentation(path)
    for name in ("margins_ml", "error_correlations", "messages", "status"):
        assert getattr(read, name) == getattr(made, name)


def anyhow(rng):
    turn = Rotation.random(random_state=rng).as_matrix() * rng.choice([-1, 1])
    return affine(turn, rng.normal(0, 100, 3))


@pytest.mark.parametrize("seed", range(10))
def test_an_oval_wall_is_measured_within_a_fraction_of_a_pixel(seed):
    rng = np.random.default_rng(seed)
    grid, (x, y, z) = stack(rng.uniform(1.1, 1.8, 2), rng.uniform(-1, 1, 2))
    change, thicknesses, phases = anyhow(rng), rng.uniform((5, 10), (9, 16)), []
    for radius, thickness in zip((24, 15), thicknesses, strict=True):
        turns, (a, b) = np.linspace(0, 2 * np.pi, 2000), radius * np.array([1.25, 0.85])
        edge = KDTree(np.column_stack([a * np.cos(turns), b * np.sin(turns)]))
        # Each slice has its own shift, as after another breath-hold.
        u, v = (own + rng.uniform(-3, 3, (len(z), 1, 1)) for own in (x, y))
        distance = edge.query(np.stack([u, v], -1))[0] * np.sign(np.hypot(u / a, v / b) - 1)
        phases += placed(tube(distance, thickness, z), grid, change)
    wall = ld.wall_segments(*phases)
    errors = np.array([(own.diastole_mm, own.systole_mm) for own in wall]) - thicknesses
    # Drawing the wall in pixels already moves a flat stretch of it by up to half of one.
    assert np.abs(errors).max() < grid.spacing_mm[:2].max() / 3
    assert errors.std() < 0.2
    assert abs(errors.mean()) < 0.1
    assert wall[0].thickening_percent == 100 * wall[0].thickening_mm / wall[0].diastole_mm


@pytest.mark.parametrize("seed", range(6))
def test_a_segment_that_does_not_thicken_is_named(seed):
    rng = np.random.default_rng(seed)
    grid, (x, y, z) = stack()
    # Anterior lies at -y, and the septum at -x.
    degrees = np.degrees(np.arctan2(-x, -y)) % 360
    is_weak = (z > 30) & (z < 60) & (degrees > 210) & (degrees < 270)
    change, phases = anyhow(rng), []
    for radius, thickness in ((24, 8), (17, np.where(is_weak, 8, 13))):
        frame, points = placed(tube(np.hypot(x, y) - radius, thickness, z), grid, change)
        # The same voxels, stored with the slices first and from the base.
        turn = affine(np.array([[0, 1, 0], [0, 0, 1], [-1, 0, 0]]), np.array([0, 0, 10]))
        stored = Grid((11, *grid.size[:2]), frame.grid.index_to_lps @ turn)
        turned = replace(frame, labels=np.moveaxis(frame.labels[::-1], 0, 2), grid=stored)
        phases += [turned if seed % 2 else frame, points]
    weak = [own.name for own in ld.wall_segments(*phases) if own.thickening_mm < 4]
    assert weak == ["mid inferolateral"]


def test_no_cavity_or_no_wall_gives_no_thickness():
    grid, (x, y, z) = stack()
    full, empty = tube(np.hypot(x, y) - 24, 8, z), tube(np.hypot(x, y) - 14, 13, z)
    full[(z > 60) & (y < -abs(x) * 1.9) & (full == 2)] = 0
    empty[(z < 30) & (empty == 3)] = 2
    wall = ld.wall_segments(*placed(full, grid), *placed(empty, grid))
    assert [own.number for own in wall if own.diastole_mm is None] == [1]
    assert [own.number for own in wall if own.systole_mm is None] == [13, 14, 15, 16]
    assert all(own.systole_mm == pytest.approx(13, abs=0.5) for own in wall[:12])
    frame, points = placed(full, grid)
    assert not any(own.diastole_mm for own in ld.wall_segments(frame, points[1:], frame, points))


@pytest.mark.parametrize(
    "text",
    [
        "case,height_cm,weight_kg\nA,180,80.5\nb,,\n",
        "\ufeffStudy 7\r\n\r\nWeight [kg];Age;Patient ID;Height (m)\r\n80,5;50;a.nii.gz;1,80\r\n",
        "subject\theight\tweight\na\t1.8\t80.5\nMean\t1.8\t80.5\n",
        "id,height,weight\na,180 cm,80.5kg\n",
        "case,height in,weight_lb\na,70.866,177.47\n",
        "case,Height in cm,Weight in kg\na,180,80.5\n",
    ],
)
def test_body_sizes_are_read_as_people_save_them(text, tmp_path):
    (path := tmp_path / "sizes.csv").write_bytes(text.encode())
    expected = BodySize(pytest.approx(180, abs=0.01), pytest.approx(80.5, abs=0.01))
    warnings = []
    assert read_body_sizes(path, warnings.append) == {"a": expected}
    assert len(warnings) == text.startswith("subject")  # whose weight has no unit


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("case,height,weight\na,70,170", "row 2: the unit of the height 70 is not clear"),
        ("case,height_in,weight\na,70,120", "the unit of the weight"),
        ("case,height,weight\na,170,150", "the unit of the weight"),
        ("case,height_cm,weight_kg\na,1.8,80", "is no person's"),
        ("case,height_cm,weight_kg\na,81,178", "row 2: no person has 81 cm and 178 kg"),
        ("case,height_cm,weight_kg\na,170,7.5", "no person has"),
        ("case,height_ft,weight_kg\na,5.9,80", "unit 'ft'"),
        ("case,height_m,weight_kg\na,1,8,80", "decimal commas"),
        ("case,height_cm,weight_kg\na,180,80\nA,170,80", "earlier row"),
        ("case,height_cm,weight_kg\na,tall,80", "not a number"),
        ("case,size\na,1", "no header row"),
    ],
)
def test_unclear_body_sizes_are_refused(text, words, tmp_path):
    (path := tmp_path / "sizes.csv").write_text(text)
    with pytest.raises(ld.LandmarkError, match=words):
        read_body_sizes(path, print)
