import io
import json
import pickle
import zipfile

import numpy as np
import pytest

from landmark_detector import LandmarkError, load_model, save_model
from landmark_detector.core.resources import built_in_models, resource
from phantoms import phantom


def entries_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def entries(stack_model_file):
    return entries_of(stack_model_file)


def rewritten(path, entries):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return path


def array_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def test_a_saved_model_gives_the_same_points_and_bytes(stack_model, stack_model_file, tmp_path):
    image, loaded = phantom(100)[0], load_model(stack_model_file)
    assert loaded.detect(image).landmarks == stack_model.detect(image).landmarks
    save_model(loaded, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == stack_model_file.read_bytes()


def test_a_model_names_no_case_and_no_path(entries, stack_dataset):
    assert b'"validation"' in entries["model.json"]
    assert b"subject1" not in b"".join(entries.values())
    assert stack_dataset.name.encode() not in entries["model.json"]


def test_foreign_files_are_refused(entries, tmp_path):
    path = tmp_path / "model"
    for data in (b"", b"hello", pickle.dumps({"trees": []})):
        path.write_bytes(data)
        with pytest.raises(LandmarkError, match="not a LandmarkDetector model"):
            load_model(path)
    for foreign in (
        {"weights.npy": b""},
        {"model.json": b"[]"},
        {"model.json": b'{"format": "x"}'},
    ):
        with pytest.raises(LandmarkError, match="not a LandmarkDetector model"):
            load_model(rewritten(path, foreign))
    newer = json.dumps(json.loads(entries["model.json"]) | {"version": 2})
    with pytest.raises(LandmarkError, match=r"version 2 .* upgrade"):
        load_model(rewritten(path, entries | {"model.json": newer}))


def test_a_pickled_array_is_never_unpickled(entries, tmp_path):
    entries[list(entries)[1]] = array_bytes(np.array([print], object))
    with pytest.raises(LandmarkError, match="plain numbers"):
        load_model(rewritten(tmp_path / "model", entries))


def test_cut_and_corrupted_files_are_refused(stack_model_file, tmp_path):
    whole, path = stack_model_file.read_bytes(), tmp_path / "model"
    for at in np.random.default_rng(0).integers(100, len(whole) * 0.9, 10):
        for damaged in (whole[:at], whole[:at] + b"\xa5" * 200 + whole[at + 200 :]):
            path.write_bytes(damaged)
            with pytest.raises(LandmarkError, match="damaged"):
                load_model(path)


def places(record):
    for key, value in record.items() if isinstance(record, dict) else enumerate(record):
        yield record, key
        if isinstance(value, dict | list) and key != "training":
            yield from places(value)


@pytest.mark.native
@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("model", ["cardiac-sax", "neck-ct"])
def test_a_mutated_model_is_refused_or_harmless(model, seed, tmp_path):
    rng, entries = np.random.default_rng(seed), entries_of(built_in_models()[model])
    if seed % 2:
        document = json.loads(entries["model.json"])
        options = list(places(document["model"]))
        record, key = options[rng.integers(len(options))]
        record[key] = [None, -1, 0, 3, 1e30, 10**30, "x", [], {}, True][rng.integers(10)]
        entries["model.json"] = json.dumps(document)
    else:
        name = list(entries)[rng.integers(1, len(entries))]
        array = np.load(io.BytesIO(entries[name])).astype(np.int32 if seed % 4 else np.float64)
        if array.size and rng.random() < 0.8:
            array.flat[rng.integers(array.size)] = rng.choice([-30_000, -1, 0, 14, 60, 30_000])
        else:
            array = array[1:]
        entries[name] = array_bytes(array)

    try:
        result = load_model(rewritten(tmp_path / "model", entries)).detect(
            resource("Demo", f"{model}.nii.gz")
        )
    except LandmarkError as error:
        assert "\n" not in str(error)
    else:
        assert len(result.landmarks) == len(json.loads(entries["model.json"])["model"]["labels"])
