import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from landmark_detector import LandmarkError
from landmark_detector.core.geometry import affine, transform
from landmark_detector.core.surface import Surface, SurfaceScan
from specimens import mesh_specimen
from stratified_forest import draw_triangles


def quartered(vertices, triangles):
    a, b, c = (vertices[corner] for corner in triangles.T)
    ab, bc, ca = (a + b) / 2, (b + c) / 2, (c + a) / 2
    corners = np.stack([a, ab, ca, ab, b, bc, ca, bc, c, ab, bc, ca], axis=1).reshape(-1, 3)
    return corners, np.arange(len(corners)).reshape(-1, 3)


@pytest.mark.native
@pytest.mark.parametrize("seed", range(8))
def test_drawing_keeps_the_area_and_its_centre_however_it_is_divided(seed):
    rng = np.random.default_rng(seed)
    vertices, triangles = rng.uniform(2, [17, 22, 13], (12, 3)), np.arange(12).reshape(4, 3)
    areas = Surface(vertices, triangles).areas_mm2
    drawn = draw_triangles(vertices, triangles, (20, 25, 16))
    assert drawn.sum() == pytest.approx(areas.sum(), rel=1e-4)
    centre = np.tensordot(np.indices(drawn.shape)[::-1], drawn, 3) / drawn.sum()
    np.testing.assert_allclose(centre, areas @ vertices[triangles].mean(1) / areas.sum(), atol=1e-3)
    finer = draw_triangles(*quartered(*quartered(vertices, triangles)), (20, 25, 16))
    assert np.abs(finer - drawn).max() < 0.04 * drawn.max()


@pytest.mark.native
def test_drawing_drops_what_is_outside_and_refuses_what_it_cannot_index():
    vast = np.array([[-9e5, -9e5, 4], [9e5, -9e5, 4], [0, 9e5, 4]])
    layers = draw_triangles(vast, np.array([[0, 1, 2]]), (9, 9, 9))[:, 4, 4]
    np.testing.assert_allclose(layers, [0, 0, 0, 0.125, 0.75, 0.125, 0, 0, 0], atol=0.1)
    for vertices, corners in ((vast, [0, 1, 3]), (vast, [0, 1, -1]), (vast * np.nan, [0, 1, 2])):
        with pytest.raises(ValueError, match="vertex"):
            draw_triangles(vertices, np.array([corners]), (9, 9, 9))


@pytest.mark.parametrize("seed", range(4))
def test_the_voxels_do_not_depend_on_pose_order_repeats_or_stray_vertices(seed):
    rng, (scan, _) = np.random.default_rng(seed), mesh_specimen(seed, vertices=1500)
    move = affine(Rotation.random(random_state=rng).as_matrix(), rng.normal(0, 300, 3))
    vertices, triangles = transform(move, scan.surface.vertices_lps_mm), scan.surface.triangles
    strays = [[np.nan, 0, 0], [0, np.inf, 0], [1e7, 0, 0]]
    extra = [[0, 1, len(vertices) + n] for n in range(3)] + [[5, 5, 6]]
    triangles = rng.permutation(np.vstack([triangles, triangles[::2, ::-1], extra]))
    other = SurfaceScan(Surface.cleaned(np.vstack([vertices, strays]), triangles))
    np.testing.assert_allclose(other.grid.index_to_lps, move @ scan.grid.index_to_lps, atol=1e-6)
    np.testing.assert_allclose(other.voxels, scan.voxels, atol=0.03)


def test_the_nearest_place_may_be_on_a_face_an_edge_or_a_corner():
    surface = Surface.cleaned(np.array([[0, 0, 0], [4, 0, 0], [0, 4, 0]]), np.array([[0, 1, 2]]))
    found = surface.nearest(np.array([[1, 1, 5], [2, -3, 1], [90, -1, 0]]))
    np.testing.assert_allclose(found, [[1, 1, 0], [2, 0, 0], [4, 0, 0]], atol=1e-9)


def test_a_mesh_with_no_area_is_refused():
    with pytest.raises(LandmarkError, match="no triangle with"):
        Surface.cleaned(np.outer(range(3), (1, 1, 1)), np.array([[0, 1, 2]]))


@pytest.mark.parametrize("is_welded", [True, False])
def test_only_an_open_surface_has_a_rim(is_welded):
    vertices = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])
    closed = np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 4], [1, 3, 4], [2, 3, 4]])

    def rim(triangles):
        apart = vertices[triangles].reshape(-1, 3), np.arange(triangles.size).reshape(-1, 3)
        return Surface(*((vertices, triangles) if is_welded else apart)).rim_lps_mm

    assert not len(rim(closed))
    assert sorted(rim(closed[:3]).tolist()) == sorted(vertices[1:4].tolist())
