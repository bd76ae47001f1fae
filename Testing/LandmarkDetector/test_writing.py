"""Each command with a full disk, a kill, an existing output and a second run beside it."""

import csv
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import landmark_detector as ld
from dicom_files import save, write_series
from landmark_detector.cli import commands, learning
from landmark_detector.cohort import folder
from landmark_detector.core.scan import Frames, Scan
from landmark_detector.io.atomic import staged_files, write_files
from landmark_detector.io.image_writing import WRITTEN_SUFFIXES, frames_as_nrrd, write_image
from landmark_detector.io.locks import locked
from landmark_detector.io.ownership import STATE
from phantoms import BALLS, Recorder, phantom, write_dataset
from released_study import RELEASED

MODEL = RELEASED / "models" / "format1-stack.ldmodel"
POINTS = (
    "--fixed-points {0}/landmarks/subject0.mrk.json --moving-points {0}/landmarks/subject1.mrk.json"
)
# Each command's words for the study in the folder {0}, and one of the files that it writes.
COMMANDS = {
    "detect": ("detect {0}/images/subject0.nrrd --model model --output out", "subject0.png"),
    "train": ("train {0} --output out/model.ldmodel", "model_report/errors.csv"),
    "evaluate": ("evaluate {0} --model model --output out", "summary.csv"),
    "register": (
        f"register {{0}}/images/subject0.nrrd {{0}}/images/subject1.nrrd {POINTS} "
        "--output out/map.tfm --resampled out/moved.nii.gz",
        "moved.nii.gz",
    ),
    "views": (
        "views {0}/images/subject0.nrrd --model model --output out",
        "subject0_mean_pose.tfm",
    ),
    "segment": (
        "segment {0}/images/subject0.nrrd --atlases b --count 1 --fusion majority --model model "
        "--output out",
        "volumes.csv",
    ),
    "measure": ("measure {0} --output out/table.csv", "table.csv"),
    "add": (
        "add out {0}/images/subject0.nrrd {0}/landmarks/subject0.mrk.json --overwrite",
        "images/subject0.nrrd",
    ),
}
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX limits and signals")
each_command = pytest.mark.parametrize("name", COMMANDS)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Two of the same names, but of other patients."""
    root = tmp_path_factory.mktemp("studies")
    for study, first in (("a", 0), ("b", 10)):
        write_dataset(root / study, range(first, first + 2))
        for path in list((root / study).rglob("subject1[01].*")):
            path.rename(path.with_name(path.name.replace("subject1", "subject", 1)))
        about = {"measurements": {"length": {"distance": list(BALLS)[:2]}}}
        (root / study / "dataset.json").write_text(json.dumps(about))
    shutil.copy(MODEL, root / "model")
    return root


@pytest.fixture(autouse=True)
def in_a_study(studies, tmp_path, monkeypatch):
    """Training and plotting are slow and write nothing, so a finished model and no plots serve."""

    def trained(dataset, *_, **__):
        return (model := ld.load_model(MODEL)), ld.evaluate(model, dataset, threads=1)

    monkeypatch.chdir(shutil.copytree(studies, tmp_path / "study"))
    monkeypatch.setattr(learning, "train_and_validate", trained)
    for plot in ("histograms", "cumulative_curves", "poses", "proximity"):
        monkeypatch.setattr(f"landmark_detector.report.plots.{plot}", lambda evaluation: None)


def run(words):
    """Whether it succeeded."""
    try:
        commands(words.split(), standalone_mode=False)
    except (ld.LandmarkError, SystemExit):
        return False
    return True


def command_for(name, study="a"):
    return COMMANDS[name][0].format(study)


def contents(root="out", *, hidden=False):
    paths = (path for path in Path(root).rglob("*") if path.is_file())
    return {p: p.read_bytes() for p in paths if hidden or not any(n[0] == "." for n in p.parts)}


def cases_in(table):
    return {row["case"] for row in csv.DictReader(Path(table).read_text().splitlines())}


@contextmanager
def room_for(size):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def run_killed(words, moves):
    """In a copy of this process, which is killed once it has moved this many files."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    done, replace = count(), Path.replace

    def move(path, target):
        if next(done) == moves:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(path, target)

    Path.replace = move
    signal.alarm(120)  # A copy that hangs fails the test.
    try:
        run(words)
    finally:
        os._exit(0)


@posix_only
@each_command
def test_a_full_disk_leaves_only_whole_files(name, capsys):
    assert run(command_for(name))
    whole = contents()
    shutil.rmtree("out")
    with room_for(max(map(len, whole.values())) - 1):
        assert not run(command_for(name))
    assert contents().items() < whole.items()
    assert run(command_for(name))
    assert contents() == whole


@posix_only
@each_command
def test_a_killed_run_leaves_nothing_in_the_way(name):
    assert run(command_for(name))
    whole = contents(hidden=True)
    shutil.rmtree("out")
    # It dies with its lock held, between two of the files that appear together.
    moves = {"detect": 3, "train": 6, "evaluate": 5}.get(name, 1)
    assert run_killed(command_for(name), moves) == -signal.SIGKILL
    assert contents().items() <= whole.items()
    assert run(command_for(name))
    assert contents(hidden=True) == whole


@each_command
def test_a_rerun_replaces_its_own_output_and_no_other(name):
    assert run(command_for(name))
    assert run(command_for(name))
    path = Path("out", COMMANDS[name][1])
    for text in (path.read_bytes() + b"\r\nmine", b"mine")[name == "add" :]:
        path.write_bytes(text)
        os.utime("a/images/subject0.nrrd")  # or else detect has nothing to do
        assert not run(command_for(name))
        assert path.read_bytes() == text
    shutil.rmtree(path.parent / STATE, ignore_errors=True)
    assert not run(command_for(name))
    assert path.read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["evaluate", "register", "views", "segment", "measure"])
def test_of_two_patients_at_once_one_keeps_the_name_and_the_other_is_refused(name):
    with ThreadPoolExecutor() as pool:
        outcomes = dict(zip("ab", pool.map(run, (command_for(name, s) for s in "ab")), strict=True))
    [winner] = filter(outcomes.get, outcomes)
    written = contents()
    shutil.rmtree("out")
    assert run(command_for(name, winner))
    assert contents() == written


@pytest.mark.parametrize(
    ("name", "other", "table"),
    [
        ("detect", ("subject0", "subject1"), "landmarks.csv"),
        ("segment", ("subject0", "subject1"), "volumes.csv"),
        ("add", ("subject0", "subject1"), None),
        ("train", ("model.ld", "second.ld"), None),
    ],
)
def test_two_runs_into_one_folder_both_finish(name, other, table):
    both = command_for(name), command_for(name).replace(*other)
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(run, both))
    written = contents()
    assert not table or cases_in(f"out/{table}") == set(other)
    shutil.rmtree("out")
    assert all(map(run, both))
    assert contents() == written


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "detect"])
def test_output_without_marks_is_known_by_its_content(name):
    assert run(command_for(name))
    for state in list(Path("out").rglob(STATE)):
        shutil.rmtree(state)
    before = contents()
    if name in ("register", "views", "segment", "measure"):
        assert not run(command_for(name, "b"))
        assert contents() == before
    for path in Path("out").glob("*.tfm"):  # Release 0.1.0 wrote no status.
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert run(command_for(name) + " --within 3" * (name in ("train", "evaluate")))


@pytest.mark.parametrize(
    "words",
    [
        "train a --output a/images/subject0.nrrd",
        "measure a --output a/dataset.json",
        f"register a/images/subject0.nrrd a/images/subject1.nrrd {POINTS.format('a')} "
        "--output b/images/subject0.nrrd",
        "add a a/images/subject0.nrrd a/landmarks/subject0.mrk.json --overwrite",
        "add a b/images/subject0.nrrd b/landmarks/subject0.mrk.json --overwrite",
    ],
)
def test_a_users_files_are_not_replaced(words):
    before = contents(".", hidden=True)
    assert not run(words)
    assert contents(".", hidden=True) == before


@posix_only
@pytest.mark.parametrize("suffix", WRITTEN_SUFFIXES)
def test_an_image_that_is_cut_anywhere_is_noticed(suffix):
    image, path = phantom(0)[0], Path(f"image{suffix}")
    write_image(image, path)
    for size in (0, 100, (whole := path.stat().st_size) // 2, whole - 9, whole - 1):
        with room_for(size), pytest.raises(OSError, match="too large"):
            write_image(image, path)


@posix_only
@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_a_transform_that_is_cut_leaves_the_older_one(suffix):
    field = sitk.DisplacementFieldTransform(sitk.Image((20, 20, 20), sitk.sitkVectorFloat64))
    mapping = sitk.CompositeTransform([sitk.TranslationTransform(3, (1, 2, 3)), field])
    ld.save_transform(mapping, path := Path(f"out/map{suffix}"))
    assert sitk.ReadTransform(path).TransformPoint((5, 5, 5)) == (6, 7, 8)
    before = contents(hidden=True)
    for size in (len(before[path]) // 2, len(before[path]) - 1):
        with room_for(size), pytest.raises(ld.LandmarkError, match="too large"):
            ld.save_transform(mapping, path)
    assert contents(hidden=True) == before


@posix_only
def test_staged_files_have_their_folders_rights():
    with staged_files(Path("out")) as stage:
        assert stage.parent.stat().st_mode == Path("out").stat().st_mode


def test_files_appear_together_or_not_at_all():
    write_files(Path("out"), {"a": b"old", "b/c": b""})
    with pytest.raises(ld.LandmarkError, match="cannot write"):
        write_files(Path("out"), {"a": b"new", "b": b"new"})
    assert Path("out/a").read_bytes() == b"old"


def detect(*scans, **options):
    progress = Recorder()
    summary = ld.detect_cohort(
        MODEL, scans, "out", pictures=False, threads=1, progress=progress, **options
    )
    return summary, progress


def test_a_second_run_is_told_to_wait(monkeypatch):
    monkeypatch.setattr(folder, "_PATIENCE_SECONDS", 0.1)
    with locked(Path("out"), "detect", 0), ThreadPoolExecutor() as pool:
        error = pool.submit(detect, "a/images").exception()
    assert "another run is writing in out; wait" in str(error)


def test_the_rows_of_a_replaced_scan_stay_out_until_it_is_detected():
    detect("a/images")
    shutil.move(path := Path("a/images/subject0.nrrd"), "kept")
    path.write_text("damaged")
    assert list(detect("a/images")[0].failures) == ["subject0"]
    detect("a/images/subject1.nrrd")
    folder.OutputFolder(Path("out")).write_tables()
    assert cases_in("out/landmarks.csv") == {"subject1"}
    shutil.move("kept", path)
    detect("a/images")
    assert cases_in("out/landmarks.csv") == {"subject0", "subject1"}


def test_whatever_looks_like_a_scan_is_a_case_or_is_named():
    named = ["x.vtk", "y.nii.bz2", "z.zip", ".hidden.nii", "alone.img", "deep/p.PAR", "lone/IM1"]
    for name in (*named, "notes.txt", "pair.mhd", "pair.raw", "._x.nii", "T1_maps/t.nii"):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).touch()
    save(Path("in/lone/IM1"), np.zeros((4, 4)))
    Path("empty").mkdir()
    summary, progress = detect("in", "empty")
    assert summary.failures.keys() == {"pair", "t", str(Path("empty").absolute())}
    told = [text.rpartition("): ")[2] for text in progress.warnings if text.startswith("left out")]
    assert set(", ".join(told).split(", ")) == {Path(name).name for name in named}


def test_a_studys_other_series_are_named():
    volumes = np.random.default_rng(0).integers(100, size=(3, 4, 5, 5))
    write_series(Path("study"), volumes, np.eye(4), 1, Modality="MR")
    write_series(Path("study"), volumes[:, :2, :4], np.eye(4), 7, Modality="MR")
    records = []
    detect("study", on_case=records.append)
    [message] = (text for text in records[0].messages if "other series were left out" in text)
    assert "7 (MR, 2 axial slices" in message


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids these names")
def test_no_name_stops_a_cohort():
    Path("in").mkdir()
    for name in ("Case", "case", "x" * 250, "landmarks.csv"):
        shutil.copy("a/images/subject0.nrrd", f"in/{name}.nrrd")
    assert not detect("in")[0].failures
    assert len(cases_in("out/landmarks.csv")) == len(list(Path("in").iterdir()))


@pytest.mark.parametrize("frame_count", [1, 3])
def test_a_placed_scan_keeps_its_shear(frame_count):
    to_lps = np.array([[2, 0, 0.9, 5], [0, 2, 0.4, -7], [0, 0, 3, 1], [0, 0, 0, 1]])
    volumes = np.random.default_rng(0).random((frame_count, 4, 5, 6))
    frames = Frames(tuple(Scan.from_array(volume, to_lps) for volume in volumes))
    Path("placed.nrrd").write_bytes(frames_as_nrrd(frames))
    assert ld.read_frames("placed.nrrd").digest == frames.digest


def test_a_scan_that_slicer_places_apart_is_written_too_and_is_no_new_case(monkeypatch):
    def read_apart(*arguments, **options):
        frames = ld.read_frames(*arguments, **options)
        frames.scans[0].is_placed_apart = True
        return frames

    monkeypatch.setattr("landmark_detector.detection.model.read_frames", read_apart)
    shutil.copytree("a/images", "out")
    records = []
    detect("out", on_case=records.append)
    assert "subject0_placed.nrrd" in records[0].messages[-1]
    assert ld.read_frames("out/subject0_placed.nrrd").digest == records[0].digest
    summary, progress = detect("out")
    assert (summary.cases, summary.skipped, progress.warnings) == (2, 2, [])
