import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from landmark_detector import LandmarkError, load_model, save_model
from landmark_detector.detection.model_file import FORMAT_VERSION
from landmark_detector.io.records import TYPES, field_types
from phantoms import phantom

RELEASED = Path(__file__).parents[1] / "released" / "models"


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
    document = json.loads(entries["model.json"])
    newer = json.dumps(document | {"version": FORMAT_VERSION + 1})
    with pytest.raises(LandmarkError, match=rf"version {FORMAT_VERSION + 1} .* upgrade"):
        load_model(rewritten(path, entries | {"model.json": newer}))
    document["model"]["stages"][-1]["type"] = "a later stage"
    with pytest.raises(LandmarkError, match="'a later stage'; upgrade"):
        load_model(rewritten(path, entries | {"model.json": json.dumps(document)}))


def test_stored_fields_change_only_with_the_format_version():
    """To change one: add a migration, and keep the new version's fields and a model of it."""
    kept = json.loads((RELEASED / f"format{FORMAT_VERSION}-fields.json").read_text())
    assert len(kept) >= 29
    assert {tag: list(field_types(TYPES[tag])) for tag in kept} == kept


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


@pytest.fixture(scope="module", params=["stack", "pictorial", "specimen"])
def victim(request, tmp_path_factory):
    """A model's entries in format 1 and in the current one, and a scan for it."""
    old, new = RELEASED / f"format1-{request.param}.ldmodel", tmp_path_factory.mktemp("new") / "m"
    save_model(load_model(old), new)
    return entries_of(old), entries_of(new), phantom(100, stack=request.param == "stack")[0]


@pytest.mark.native
@pytest.mark.parametrize("seed", range(60))
def test_a_mutated_model_is_refused_or_harmless(victim, seed, tmp_path):
    rng, entries = np.random.default_rng(seed), dict(victim[seed % 3 > 0])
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
        result = load_model(rewritten(tmp_path / "model", entries)).detect(victim[2])
    except LandmarkError as error:
        assert "\n" not in str(error)
    else:
        assert len(result.landmarks) == len(json.loads(entries["model.json"])["model"]["labels"])
