import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner

import landmark_detector as ld
from landmark_detector.cli.applying import views
from landmark_detector.cli.terminal import Terminal
from landmark_detector.core.resources import resource
from landmark_detector.core.scan import Frames, Scan, to_image
from landmark_detector.io.markups import read_markups
from phantoms import Recorder, beating, phantom, write_cine, write_dataset, write_heart_atlases
from still_frames import KINDS, still_frames

HEART = read_markups(resource("Demo", "cardiac-sax.mrk.json"))


def shifted(labels):
    labels.SetOrigin(np.add(labels.GetOrigin(), (5, 0, 0)).tolist())
    return labels


def of_another_patient(labels):
    other = phantom(50)[1]
    other.CopyInformation(labels)
    return other


def with_label_map(folder, change):
    path = write_dataset(folder, range(4)) / "labels" / "subject2.nii.gz"
    sitk.WriteImage(change(sitk.ReadImage(path)), path)
    return ld.load_dataset(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (shifted, "5 mm away"),
        (lambda labels: sitk.GetImageFromArray(sitk.GetArrayFromImage(labels)), "lost its header"),
        (of_another_patient, "another patient's"),
    ],
)
def test_a_label_map_that_does_not_belong_stops_checks_and_atlases(
    change, cause, cardiac_model, tmp_path
):
    dataset = with_label_map(tmp_path, change)
    for use in (ld.check_dataset, lambda cases: ld.Atlases(cases, cardiac_model)):
        with pytest.raises(ld.LandmarkError, match=f"case subject2: .*{cause}"):
            use(dataset)


@pytest.mark.parametrize(
    "change",
    [
        lambda labels: labels[8:-8, 6:-6, 1:],
        lambda labels: sitk.Expand(labels, (2, 2, 3), sitk.sitkNearestNeighbor),
        lambda labels: sitk.Flip(labels, (True, False, True)),
    ],
)
def test_a_label_map_on_another_grid_passes(change, tmp_path):
    progress = Recorder()
    ld.check_dataset(with_label_map(tmp_path, change), progress=progress)
    assert not [warning for warning in progress.warnings if "label map" in warning]


@pytest.mark.parametrize("kind", KINDS)
def test_frames_that_do_not_beat_get_no_phases(kind, cardiac_model, demo_image):
    scan = Scan.from_image(demo_image)
    blood = scan.voxels > np.percentile(scan.voxels, 90)
    frames = still_frames(kind, scan.voxels, blood, 3, np.random.default_rng(0))
    cine = ld.detect_cine(
        cardiac_model, Frames(tuple(Scan(f, scan.grid.index_to_lps) for f in frames))
    )
    assert not cine.phases
    assert "phases" in cine.messages[0]
    with pytest.raises(ld.LandmarkError, match="no phases"):
        cine.key_frame("ES")


def test_views_does_either_phase_with_that_phases_labels(demo_image, tmp_path):
    grid = Scan.from_image(demo_image).stored_grid
    labels = write_heart_atlases(tmp_path / "set", demo_image, HEART, 1).astype(np.uint8)
    # The demo scan is an average, and lacks the sharp wall that one person's heart has.
    voxels = sitk.GetArrayFromImage(demo_image)
    sharp = to_image(voxels * np.where(labels == 2, 0.7, 1), grid)
    cine = write_cine(tmp_path / "c.nrrd", beating(sharp, HEART, 2)[0], grid)
    sitk.WriteImage(to_image(labels, grid), tmp_path / "ed.nrrd")

    def run(*words):
        given = (cine, "--model", "cardiac-sax", "--output", tmp_path, *words)
        return CliRunner().invoke(views, list(map(str, given)), obj=Terminal())

    assert run("--phase", "es").exit_code == 0
    assert (tmp_path / "c_ES_four_chamber.nrrd").exists()
    assert run("--labels", tmp_path / "ed.nrrd").exit_code == 0
    assert (tmp_path / "c_ED_aha.seg.nrrd").exists()
    refusal = run("--phase", "ES", "--labels", tmp_path / "ed.nrrd").exception
    assert "another phase's" in str(refusal)
