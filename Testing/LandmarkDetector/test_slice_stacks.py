import json
import shutil
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import landmark_detector as ld
from dicom_files import write_series
from landmark_detector.cohort.folder import OutputFolder
from landmark_detector.cohort.left_out import left_out
from landmark_detector.cohort.review import frames_of
from landmark_detector.cohort.sources import find_sources, stamp_of
from landmark_detector.core.geometry import transform
from landmark_detector.io.slices import stacks
from phantoms import write_points

VOXELS = np.random.default_rng(0).integers(256, size=(12, 9, 10), dtype=np.uint8)


def write_slices(folder, name="s{}.png", voxels=VOXELS, convert=lambda image: image, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, values in enumerate(voxels, 1):
        convert(Image.fromarray(values)).save(folder / name.format(number), **options)
    return folder


def write_pages(path, voxels=VOXELS, **options):
    first, *others = map(Image.fromarray, voxels)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def refusal(path, spacing_mm=1):
    with pytest.raises(ld.LandmarkError) as raised:
        ld.read_scan(path, spacing_mm=spacing_mm)
    assert "\n" not in str(raised.value)
    return str(raised.value).removeprefix(str(path))


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "TIFF"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_slices_lie_as_itk_places_them_whatever_their_colours_and_dpi(suffix, mode, tmp_path):
    write_slices(tmp_path, f"s{{}}.{suffix}", convert=lambda s: s.convert(mode), dpi=(300, 300))
    scan = ld.read_scan(tmp_path, spacing_mm=(0.1, 0.2, 0.5))
    np.testing.assert_array_equal(scan.grid.index_to_lps, np.diag([0.1, 0.2, 0.5, 1]))
    # A TIFF's palette has 16 bits.
    np.testing.assert_allclose(scan.voxels * 255 / scan.voxels.max(), VOXELS, atol=1e-3)
    assert not scan.notes


@pytest.mark.parametrize("name", ["m2_{:04}.png", "z{}_ch0.tif", "{0}_at_{0}0um.tif"])
def test_sixteen_bits_and_any_numbering(name, tmp_path):
    deep = VOXELS.astype(np.uint16) * 200
    np.testing.assert_array_equal(
        ld.read_scan(write_slices(tmp_path, name, deep), spacing_mm=1).voxels, deep
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "tiff_lzw"}, {"compression": "tiff_adobe_deflate"}, {"big_tiff": True}],
)
@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.float32])
def test_a_multi_page_tiff(options, kind, tmp_path, capfd):
    path = write_pages(tmp_path / "a.tif", VOXELS.astype(kind), tiffinfo={50839: b"IJ"}, **options)
    np.testing.assert_array_equal(ld.read_scan(path, spacing_mm=1).voxels, VOXELS)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_pages_in_colour(mode, tmp_path):
    first, *others = (Image.fromarray(values).convert(mode) for values in VOXELS)
    first.save(tmp_path / "a.tif", save_all=True, append_images=others)
    voxels = ld.read_scan(tmp_path / "a.tif", spacing_mm=1).voxels
    np.testing.assert_allclose(voxels * 255 / voxels.max(), VOXELS, atol=1e-3)


def test_imagejs_large_tiff_lists_only_its_first_page(tmp_path):
    text = b"ImageJ=1.54\nimages=12\nslices=12\n\0"
    tags = [
        (256, 4, 1, 10),
        (257, 4, 1, 9),
        (258, 4, 1, 16),
        (262, 4, 1, 1),
        (270, 2, len(text), 100),
    ]
    tags += [(273, 4, 1, 200), (279, 4, 1, 180)]
    head = b"MM\0*\0\0\0\x08\0\x07" + b"".join(struct.pack(">HHII", *tag) for tag in tags)
    content = (head.ljust(100, b"\0") + text).ljust(200, b"\0") + VOXELS.astype(">u2").tobytes()
    (path := tmp_path / "a.tif").write_bytes(content)
    np.testing.assert_array_equal(ld.read_scan(path, spacing_mm=1).voxels, VOXELS)
    assert find_sources([tmp_path], tmp_path / "out") == [path]
    path.write_bytes(content[:-1])
    assert "truncated" in refusal(path)
    path.write_bytes(content.replace(b"slices=12\n", b"channels=2"))
    assert "several channels" in refusal(path)


def test_a_scanners_folder(tmp_path):
    write_slices(tmp_path, "m1_rec{:08}.bmp")
    write_slices(tmp_path, "m1_{:04}.tif", np.zeros((20, 4, 4), np.uint16))
    Image.new("RGB", (5, 5)).save(tmp_path / "m1_rec_spr.bmp")
    for name in ("Thumbs.db", "._m1_rec00000001.bmp"):
        (tmp_path / name).write_text("junk")
    (tmp_path / "m1_rec.log").write_text("Camera Pixel Size (um)=11\nPixel Size (um)=8.87\n")
    scan = ld.read_scan(tmp_path, spacing_mm=0.00887)
    np.testing.assert_array_equal(scan.voxels, VOXELS)
    assert scan.notes[0].startswith("Not taken as slices")
    assert "--spacing" in refusal(tmp_path, None)
    assert "m1_rec.log says 0.00887 mm" in refusal(tmp_path, None)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_faults_are_named_before_a_pixel_is_read(suffix, tmp_path, monkeypatch, capfd):
    monkeypatch.delattr(sitk.ImageFileReader, "Execute")
    path = write_slices(tmp_path, f"s{{}}.{suffix}") / f"s7.{suffix}"
    whole = path.read_bytes()
    for length in (0, *np.random.default_rng(0).integers(len(whole) - 20, size=10)):
        path.write_bytes(whole[:length])
        assert f"{path.name} is truncated or damaged" in refusal(tmp_path)
    Image.new("L", (10, 8)).save(path)
    assert f"mixed sizes: {path.name} is 10 x 8, and most are 10 x 9" in refusal(tmp_path)
    copy = shutil.copy(path, tmp_path / f"s07.{suffix}")
    assert "the same number" in refusal(tmp_path)
    for file in (path, copy):
        file.unlink()
    assert "gap in the slices' numbers: 7 is missing" in refusal(tmp_path)
    assert "several series" in refusal(write_slices(tmp_path, f"t{{}}.{suffix}"))
    assert capfd.readouterr() == ("", "")


def test_faults_of_a_multi_page_tiff(tmp_path):
    whole = write_pages(path := tmp_path / "a.tif").read_bytes()
    for length in np.random.default_rng(0).integers(len(whole) - 20, size=20):
        path.write_bytes(whole[:length])
        assert "truncated" in refusal(path)
    assert "page 13 is 3 x 3" in refusal(write_pages(path, [*VOXELS, VOXELS[0, :3, :3]]))
    with pytest.raises(ld.LandmarkError, match=r"2D image.*give their folder"):
        ld.load_model("cardiac-sax").detect(write_pages(path, VOXELS[:1]))


def test_a_stack_past_the_limit_is_refused_by_its_first_header(tmp_path):
    first = write_slices(tmp_path, "s{}.tif") / "s1.tif"
    Image.new("1", (8193, 8192)).save(first, compression="group4")
    assert "pixels in a slice" in refusal(tmp_path)


@pytest.mark.parametrize(
    "given", [0, -1, "nan", "0,05", (1, 2), "9um", True, {"x": 1}, [[1, 2, 3]] * 3]
)
def test_what_is_no_spacing(given, tmp_path):
    assert "a spacing is one positive number" in refusal(write_slices(tmp_path), given)


@pytest.mark.parametrize("seed", range(6))
def test_reducing_keeps_the_centre_of_mass_in_place(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(stacks, "MOST_KEPT_VOXELS", 9000)
    rng = np.random.default_rng(seed)
    shape, spacing = rng.integers(50, 64, 3), rng.uniform(0.1, 0.2, 3)
    centre = shape / 2 + rng.uniform(-3, 3, 3)
    squares = np.sum((np.moveaxis(np.indices(shape), 0, -1) - centre) ** 2, axis=-1)
    path = write_pages(tmp_path / "a.tif", np.exp(-squares / 40).astype(np.float32))
    scan = ld.read_scan(path, spacing_mm=spacing)
    assert 3000 < scan.voxels.size <= 9000
    assert "reduced" in scan.notes[0]
    mean = np.average(np.indices(scan.voxels.shape).reshape(3, -1), 1, scan.voxels.ravel())
    np.testing.assert_allclose(
        transform(scan.grid.index_to_lps, mean[::-1]), centre[::-1] * spacing, atol=2e-3
    )


def test_a_data_set_takes_its_spacing_from_the_case_the_caller_or_its_description(tmp_path):
    write_slices(tmp_path / "images/a")
    write_pages(tmp_path / "images/b.tif")
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / "images/c.nrrd")
    (tmp_path / "landmarks").mkdir()
    for name in "abc":
        write_points(tmp_path / f"landmarks/{name}.mrk.json", {"tip": np.ones(3)})

    def spacings(described, **given):
        (tmp_path / "dataset.json").write_text(json.dumps({"spacing_mm": described}))
        cases = ld.load_dataset(tmp_path, **given).cases
        return [case.read_scan().grid.spacing_mm[2] for case in cases]

    assert spacings(2) == [2, 2, 1]
    assert spacings([1, 1, 0.5]) == [0.5, 0.5, 1]
    assert spacings(2, spacing_mm=3) == [3, 3, 1]
    assert spacings({"B.tif": [1, 1, 4]}, spacing_mm=3) == [3, 4, 1]
    with pytest.raises(ld.LandmarkError, match="no voxel size"):
        spacings({"a": 2})


def test_a_case_added_from_a_stack_needs_no_spacing(command, tmp_path):
    write_slices(tmp_path / "mouse")
    write_points(tmp_path / "p.mrk.json", {"tip": np.ones(3)})
    assert command("add", "set", "mouse", "p.mrk.json", "--spacing", "0,5").returncode == 2
    assert not command("add", "set", "mouse", "p.mrk.json", "--spacing", "0.5,0.5,2").returncode
    [case] = ld.load_dataset(tmp_path / "set").cases
    assert case.read_scan().grid.spacing_mm.tolist() == [0.5, 0.5, 2]


def test_a_cohort_tells_stacks_from_other_pictures(tmp_path):
    wanted = [write_slices(tmp_path / "a"), write_slices(tmp_path / "b/b_Rec", "b_rec{}.bmp")]
    wanted += [write_pages(tmp_path / f"m{number}.tif") for number in range(6)]
    write_slices(tmp_path / "b", "b{}.tif")
    write_slices(tmp_path / "figures", voxels=VOXELS[:3])
    for picture in write_slices(tmp_path / "results").glob("*.png"):
        picture.with_suffix(".mrk.json").touch()
    write_series(tmp_path / "study", np.zeros((1, 4, 4, 4)), np.eye(4))
    wanted.append(write_slices(tmp_path / "study"))
    sources = find_sources([tmp_path], tmp_path / "out")
    assert sorted(sources) == sorted(wanted)
    [told] = left_out([tmp_path], sources)
    assert "pictures that make no stack): b1.tif" in told
    before = stamp_of(wanted[0])
    (wanted[0] / "s12.png").unlink()
    assert stamp_of(wanted[0]) != before


def test_a_results_folder_remembers_the_spacing(demo_image, tmp_path):
    voxels = sitk.GetArrayFromImage(demo_image).astype(np.float32)
    stack, spacing = write_slices(tmp_path / "in/a", "{}.tif", voxels), demo_image.GetSpacing()
    sitk.WriteImage(demo_image, tmp_path / "in/b.nrrd")

    def detect(**given):
        return ld.detect_cohort(
            "cardiac-sax", [stack.parent], tmp_path / "in/out", threads=1, **given
        )

    assert "no voxel size" in detect().failures["a"]
    assert [detect(spacing_mm=spacing).skipped, detect().skipped] == [1, 2]
    stack.rename(stack.with_name("moved"))
    assert not detect().failures
    record, other = OutputFolder(tmp_path / "in/out").records()
    assert (record.statuses, other.spacing_mm) == ({"found": 6}, None)
    np.testing.assert_allclose(frames_of(record).only().grid.spacing_mm, spacing)
    assert detect(spacing_mm=np.multiply(spacing, 1.1)).skipped == 1
