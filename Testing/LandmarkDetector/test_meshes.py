import re
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from vtkmodules.vtkFiltersCore import vtkStripper
from vtkmodules.vtkFiltersSources import vtkCubeSource

import landmark_detector as ld
from landmark_detector.cohort.adding import add_own_case
from landmark_detector.cohort.sources import find_sources
from landmark_detector.core.curves import Curve
from landmark_detector.core.geometry import turn_by
from landmark_detector.core.scan import Scan
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.meshes import WRITTEN_MESH_SUFFIXES, write_mesh
from landmark_detector.report.picture import draw_errors, draw_points
from landmark_detector.report.surface_views import surface_views
from mesh_files import FORMS, corners_of, filtered, pebble, write_as
from phantoms import write_points

PLY_HEADER = (
    "ply\nformat {} 1.0\nelement vertex {}\nproperty float x\nproperty float y\nproperty float z\n"
    "element face {}\nproperty list uchar int vertex_indices\nend_header\n"
)
SQUARE = "0 0 0\n1 0 0\n1 1 0\n0 1 0\n"


def points_on(surface):
    return {str(n): at for n, at in enumerate(surface.vertices_lps_mm[::13], 1)}


def landmarks_on(surface):
    return [ld.Landmark(n, "accepted", tuple(at)) for n, at in points_on(surface).items()]


def refusal(path):
    with pytest.raises(ld.LandmarkError) as raised:
        ld.read_scan(path)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("space", "sign"), [("", 1), ("LPS", 1), ("RAS", -1)])
def test_every_form_gives_the_same_surface(form, space, sign, tmp_path):
    surface = pebble()
    path = write_as(tmp_path / form, surface.to_vtk(), space)
    read = ld.read_scan(path.rename(tmp_path / form.upper())).surface
    expected = Surface(surface.vertices_lps_mm * (sign, sign, 1), surface.triangles)
    np.testing.assert_allclose(corners_of(read), corners_of(expected), atol=1e-3)


@pytest.mark.parametrize("form", ["text.ply", "binary.ply", "a.obj", "binary-old.vtk", "a.vtp"])
def test_polygons_are_triangulated(form, tmp_path):
    (cube := vtkCubeSource()).Update()
    surface = ld.read_scan(write_as(tmp_path / form, cube.GetOutput())).surface
    assert (len(surface.triangles), surface.areas_mm2.sum()) == (12, pytest.approx(6))


@pytest.mark.parametrize("form", ["text-old.vtk", "binary-old.vtk", "a.vtk", "a.vtp"])
def test_strips_are_triangulated(form, tmp_path):
    path = write_as(tmp_path / form, filtered(vtkStripper(), pebble().to_vtk()))
    np.testing.assert_allclose(corners_of(ld.read_scan(path).surface), corners_of(pebble()), 1e-4)


def test_a_ply_may_mix_polygons_and_have_windows_line_ends(tmp_path):
    corners = np.array([*np.fromstring(SQUARE, sep=" "), 2, 0, 0], ">f4").tobytes()
    faces = struct.pack(">B4iB3i", 4, 0, 1, 2, 3, 3, 1, 4, 2)
    text = PLY_HEADER.format("ascii", 5, 2) + SQUARE + "2 0 0 \n4 0 1 2 3\n3 1 4 2"
    binary = PLY_HEADER.format("binary_big_endian", 5, 2).encode() + corners + faces
    for content in (binary, text.replace("\n", "\r\n").encode()):
        (path := tmp_path / "a.ply").write_bytes(content)
        assert ld.read_scan(path).surface.areas_mm2.sum() == pytest.approx(1.5)


@pytest.mark.parametrize("form", FORMS)
def test_a_vertex_that_is_not_finite_costs_only_its_triangles(form, tmp_path):
    (surface := pebble()).vertices_lps_mm[40] = np.nan
    read = ld.read_scan(write_as(tmp_path / form, surface.to_vtk())).surface
    assert len(read.triangles) == np.sum(np.all(surface.triangles != 40, axis=1))


@pytest.mark.parametrize("form", FORMS)
def test_damage_gives_one_line_and_no_noise(form, tmp_path, capfd):
    whole = write_as(path := tmp_path / form, pebble().to_vtk()).read_bytes()
    rng = np.random.default_rng(0)
    for length in (0, 2, *rng.integers(len(whole) // 2, size=8), int(0.8 * len(whole)) + 1):
        path.write_bytes(whole[:length].rstrip())
        assert re.search("damaged|empty|no faces", refusal(path))
    for _ in range(30):
        changed = np.frombuffer(whole, np.uint8).copy()
        changed[rng.integers(len(whole), size=2)] = rng.integers(256, size=2)
        path.write_bytes(changed)
        try:
            assert np.isfinite(ld.read_scan(path).surface.vertices_lps_mm).all()
        except ld.LandmarkError as error:
            assert "\n" not in str(error)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", PLY_HEADER.format("ascii", 4, 0) + SQUARE, "point cloud"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\n", "point cloud"),
        ("a.ply", PLY_HEADER.format("ascii", 0, 0), "empty"),
        ("a.stl", "solid a\nendsolid a\n", "empty"),
        ("a.ply", PLY_HEADER.format("ascii", 4, 1) + SQUARE + "3 0 1 99999999\n", "damaged"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 99999999\n", "damaged"),
        ("a.ply", PLY_HEADER.format("ascii", 4, 10**7 + 1) + SQUARE, "10,000,000 triangles"),
        ("a.ply", PLY_HEADER.format("ascii", 2 * 10**9, 1) + SQUARE, "30,000,000 vertices"),
        ("a.vtk", "# vtk DataFile Version 3.0\n\nASCII\nDATASET STRUCTURED_POINTS\n", "volume"),
    ],
)
def test_a_refusal_names_its_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    assert cause in refusal(tmp_path / name).partition(name)[2]


@pytest.mark.parametrize("suffix", WRITTEN_MESH_SUFFIXES)
def test_a_written_mesh_reads_back(suffix, tmp_path):
    write_mesh(pebble(), path := tmp_path / f"a{suffix}", "doubtful")
    np.testing.assert_array_equal(corners_of(ld.read_scan(path).surface), corners_of(pebble()))


def test_an_added_mesh_keeps_no_header_and_only_it_can_be_overwritten(tmp_path):
    scan, folder = ld.read_scan(write_as(tmp_path / "a.ply", pebble().to_vtk())), tmp_path / "set"
    for _ in range(2):
        add_own_case(folder, "a", scan, landmarks_on(scan.surface), overwrite=True)
    assert b"Smith" not in (folder / "meshes/a.vtp").read_bytes()
    theirs = write_as(folder / "meshes/b.vtp", pebble(1).to_vtk(), "LPS")
    with pytest.raises(ld.LandmarkError, match="not added by this program"):
        add_own_case(folder, "b", scan, landmarks_on(scan.surface), overwrite=True)
    dataset = ld.load_dataset(folder)
    assert dataset.unpaired == (f"Scans without points: {theirs.name}",)
    np.testing.assert_array_equal(
        corners_of(dataset.cases[0].read_scan().surface), corners_of(pebble())
    )
    assert find_sources([folder], tmp_path / "out") == [folder / "meshes/a.vtp", theirs]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((-1, -1, 1), "if LPS and RAS were exchanged$"),
        (1000, "if they were divided by 1000, so .* another unit"),
        ((-0.1, -0.1, 0.1), "exchanged and they were multiplied by 10,"),
        ((1, 3, 1), "another mesh"),
    ],
)
def test_points_far_from_their_surface_name_the_case_and_the_cause(change, cause, tmp_path):
    write_as(tmp_path / "mouse.stl", pebble().to_vtk())
    (tmp_path / "landmarks").mkdir()
    moved = {label: at * change for label, at in points_on(pebble()).items()}
    write_points(tmp_path / "landmarks/mouse.mrk.json", moved)
    with pytest.raises(ld.LandmarkError, match=f"case mouse: .* from the surface .*{cause}"):
        ld.load_dataset(tmp_path).cases[0].read_scan()


@pytest.mark.parametrize("place", ["meshes", "images"])
def test_a_data_set_does_not_mix_meshes_and_volumes(place, tmp_path):
    ld.add_case(tmp_path, "a", SurfaceScan(pebble()), landmarks_on(pebble()))
    volume = Scan.from_array(np.ones((4, 4, 4)), np.eye(4))
    with pytest.raises(ld.LandmarkError, match="not both"):
        ld.add_case(tmp_path, "b", volume, [ld.Landmark("1", "accepted", (1, 1, 1))])
    (tmp_path / place).mkdir(exist_ok=True)
    sitk.WriteImage(sitk.Image(4, 4, 4, sitk.sitkUInt8), tmp_path / place / "b.nrrd")
    with pytest.raises(ld.LandmarkError, match="not both"):
        ld.load_dataset(tmp_path)


def test_register_moves_a_mesh_onto_the_fixed_one(command, tmp_path):
    fixed = pebble()
    moving = Surface(1.2 * fixed.vertices_lps_mm @ turn_by(np.ones(3)) + 5, fixed.triangles)
    for name, surface in (("f", fixed), ("m", moving)):
        write_mesh(surface, tmp_path / f"{name}.ply")
        write_points(tmp_path / f"{name}.mrk.json", points_on(surface))
    given = (
        "register f.ply m.ply --fixed-points f.mrk.json --moving-points m.mrk.json --output t.h5"
    )
    for kind in ("similarity", "thin-plate"):
        done = command(*given.split(), "--transform", kind, "--resampled", "moved.stl")
        assert (done.returncode, done.stderr) == (0, "")
        moved = ld.read_scan(tmp_path / "moved.stl").surface
        np.testing.assert_allclose(corners_of(moved), corners_of(fixed), atol=1e-2)
    assert "a mesh has no intensities" in command(*given.split(), "--refine", "affine").stderr


@pytest.mark.parametrize("seed", range(3))
def test_a_view_is_no_mirror_image_and_shows_the_near_side(seed):
    surface = pebble(seed, 30)
    views = [view for ends in surface_views(surface, 200) for view in ends]
    for view in views:
        assert np.linalg.det(view.lps_to_pixels) > 0
        by_depth = surface.vertices_lps_mm[
            np.argsort(surface.vertices_lps_mm @ view.lps_to_pixels[2, :3])
        ]
        assert view.shows(by_depth[[0, -1]]).tolist() == [True, False]
        # A convex surface has no holes, so each row of its picture is one run.
        assert np.abs(np.diff((view.shades > 0).astype(int))).sum(axis=1).max() == 2
    assert np.any([view.shows(surface.vertices_lps_mm) for view in views], axis=0).all()


def test_pictures_keep_their_size_with_hundreds_of_points():
    scan = SurfaceScan(pebble(0, 25))
    places = scan.surface.vertices_lps_mm
    many = [ld.Landmark(str(n), "found", tuple(at), 0.3) for n, at in enumerate(places)]
    many.append(ld.Landmark("lost", "absent", None))
    curve = Curve("ridge", tuple(map(str, range(2, 20))), is_closed=True)
    volume = Scan(scan.voxels, scan.grid.index_to_lps)
    for picture in (
        draw_points(scan, many, ["case"], curves=[curve]),
        draw_points(volume, many, ["case"]),
        draw_errors(scan, many, np.vstack([places + 0.1, places[:1]])),
    ):
        assert max(picture.size) < 2000
        assert np.all(np.asarray(picture) == (0x35, 0xE0, 0x6F), axis=2).sum() > len(many)
