import numpy as np
import pytest

from landmark_detector.core.geometry import affine, degrees_between, turn_by, unit_axes
from landmark_detector.core.scan import Scan
from landmark_detector.detection.pose_models import AnyPose, Upright
from landmark_detector.training.examples import Example
from landmark_detector.training.stack_extension import StackExtender
from phantoms import anatomy_of

SHAPE = np.array([(0, 0, -20), (0, 0, 20), (15, 0, 0), (0, 12, 0)], float)
ANATOMY = anatomy_of("stack", SHAPE, 17.0)


def stack(subject, beyond):
    """Slices of value 1 over the anatomy, and of these values past its upper end."""
    voxels = np.ones((5 + len(beyond), 40, 40))
    voxels[5:] = np.reshape(beyond, (-1, 1, 1))
    return Example(
        Scan(voxels, affine(np.diag([3, 3, 10]), (-60, -60, -20))), SHAPE, None, subject, subject
    )


def test_a_stack_is_lengthened_only_with_slices_from_its_own_fold():
    host = stack(0, [])
    extender = StackExtender([host, stack(1, [2, 3]), stack(2, [9])], ANATOMY, np.array([0, 0, 1]))
    seen = set()
    for seed in range(40):
        scan = extender.lengthen(host, np.random.default_rng(seed)).scan
        np.testing.assert_array_equal(scan.grid.index_to_lps, host.scan.grid.index_to_lps)
        assert set(scan.voxels[:, 0, 0]) == set(scan.voxels[:5, 20, 20]) == {1}
        seen.add(tuple(scan.voxels[5:, 20, 20].tolist()))
    assert seen == {(), (2,), (2, 3), (2, 3, 3)}


@pytest.mark.parametrize(("degrees", "kept"), [(0, 0), (10, 0), (40, 25)])
def test_only_an_unusual_tilt_is_followed_where_scans_lie_alike(degrees, kept):
    pose = affine(1.1 * turn_by(np.radians([degrees, 0, 0])), 7)
    upright = Upright().local_pose(pose)
    assert degrees_between(unit_axes(upright), np.eye(3)) == pytest.approx(kept, abs=0.5)
    assert (ANATOMY.size_of(upright), *upright[:3, 3]) == pytest.approx((1.1, 7, 7, 7))
    assert AnyPose().local_pose(pose) is pose
