import json
import struct

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import uid

import landmark_detector as ld
from dicom_files import PATIENT
from films import write_picture, write_radiograph
from landmark_detector.core.errors import NoPixelSizeError
from landmark_detector.core.geometry import transform
from landmark_detector.core.scan import Scan
from phantoms import write_points

PIXELS = np.random.default_rng(0).integers(0, 255, (40, 30), np.uint8)
PICTURES = [".png", ".jpg", ".tif", ".bmp"]


def assert_lies_as_itk_has_it(scan, pixels, spacing, atol=0):
    np.testing.assert_allclose(scan.voxels, pixels[None], atol=atol)
    np.testing.assert_allclose(scan.grid.index_to_lps, np.diag([*spacing, 1, 1]), atol=1e-6)


@pytest.mark.parametrize("suffix", PICTURES)
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_picture_has_the_pixels_of_itk_and_never_its_dots_per_inch(suffix, mode, tmp_path):
    Image.fromarray(PIXELS).convert(mode).save(path := tmp_path / f"a{suffix}", dpi=(300, 300))
    expected = np.atleast_3d(sitk.GetArrayFromImage(sitk.ReadImage(path)))[..., 0]
    assert_lies_as_itk_has_it(ld.read_scan(path, spacing_mm="0.1,0.2"), expected, (0.1, 0.2), 1)
    with pytest.raises(NoPixelSizeError, match="--spacing"):
        ld.read_scan(path)


@pytest.mark.parametrize("name", ["LA.png", "RGBA.png", "RGBA.tif", "RGBA.bmp", "P.png", "P.bmp"])
def test_alpha_and_palettes_give_the_same_grey(name, tmp_path):
    image = Image.fromarray(PIXELS).convert(mode := name.partition(".")[0])
    if mode == "P":
        image = Image.fromarray(255 - PIXELS).convert("P")
        image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.save(tmp_path / name)
    assert_lies_as_itk_has_it(ld.read_scan(tmp_path / name, spacing_mm=2), PIXELS, (2, 2))


@pytest.mark.parametrize("suffix", [".png", ".TIFF"])
def test_sixteen_bits_are_kept(suffix, tmp_path):
    Image.fromarray(deep := PIXELS * np.uint16(251)).save(path := tmp_path / f"a{suffix}")
    assert_lies_as_itk_has_it(ld.read_scan(path, spacing_mm=1), deep, (1, 1))


def test_a_picture_under_another_suffix_is_read(tmp_path):
    path = write_picture(tmp_path / "a.png", PIXELS).rename(tmp_path / "a.JPG")
    assert_lies_as_itk_has_it(ld.read_scan(path, spacing_mm=1), PIXELS, (1, 1))


@pytest.mark.parametrize("endian", "<>")
def test_an_exif_orientation_is_named_and_not_applied(endian, tmp_path):
    def read(orientation):
        exif = Image.Exif()
        exif.endian, exif[0x0112] = endian, orientation
        Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif)
        return ld.read_scan(tmp_path / "a.jpg", spacing_mm=1)

    upright, turned = read(1), read(6)
    np.testing.assert_array_equal(upright.voxels, turned.voxels)
    assert (upright.notes, "EXIF" in turned.notes[0]) == ((), True)


@pytest.mark.parametrize("suffix", PICTURES)
def test_a_cut_picture_is_refused_without_other_output(suffix, tmp_path, capfd):
    whole = write_picture(path := tmp_path / f"a{suffix}", PIXELS).read_bytes()
    for length in np.random.default_rng(1).integers(len(whole) - 30, size=25):
        path.write_bytes(whole[:length])
        with pytest.raises(ld.LandmarkError, match="truncated"):
            ld.read_scan(path, spacing_mm=1)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_picture_that_lost_its_middle_is_refused(suffix, tmp_path, capfd):
    whole = write_picture(path := tmp_path / f"a{suffix}", PIXELS).read_bytes()
    path.write_bytes(whole[:600] + whole[900:])
    with pytest.raises(ld.LandmarkError, match="damaged"):
        ld.read_scan(path, spacing_mm=1)
    assert capfd.readouterr() == ("", "")


def test_a_huge_picture_is_refused_by_its_header(tmp_path):
    whole = write_picture(path := tmp_path / "a.png", PIXELS).read_bytes()
    path.write_bytes(whole[:16] + struct.pack(">II", 9000, 9000) + whole[24:])
    with pytest.raises(ld.LandmarkError, match="more than 67,108,864 pixels"):
        ld.read_scan(path, spacing_mm=1)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ""])
@pytest.mark.parametrize("form", ["2D", "one slice", "colour", "deep colour"])
def test_a_2d_image_with_a_header_lies_where_itk_puts_it(suffix, form, tmp_path):
    rng = np.random.default_rng(len(suffix))
    colours = np.dstack([PIXELS] * 3)
    forms = {"2D": PIXELS, "one slice": PIXELS[None], "colour": colours}
    image = sitk.GetImageFromArray(forms.get(form, colours.astype(np.int16)), "colour" in form)
    count, (cos, sin) = image.GetDimension(), (np.cos(2), np.sin(2))
    image.SetSpacing(rng.uniform(0.1, 3, count))
    image.SetOrigin(rng.uniform(-50, 50, count))
    image.SetDirection(
        (cos, -sin, sin, cos) if count == 2 else (0, 0, 1, cos, -sin, 0, sin, cos, 0)
    )
    if suffix:
        sitk.WriteImage(image, tmp_path / f"a{suffix}")
    scan = ld.read_scan(tmp_path / f"a{suffix}", spacing_mm=7) if suffix else Scan.from_image(image)
    place = (*image.TransformIndexToPhysicalPoint((7, 31, 0)[:count]), 0)[:3]
    assert scan.is_flat
    assert not scan.notes
    assert scan.values_at(np.array([[place]])) == pytest.approx(PIXELS[31, 7], abs=0.1)
    assert scan.grid.spacing_mm[scan.slice_axis] == pytest.approx(1)


def test_a_2d_header_without_a_pixel_size_needs_one(tmp_path):
    header = b"NRRD0004\ntype: uchar\ndimension: 2\nsizes: 30 40\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + PIXELS.tobytes())
    sitk.WriteImage(sitk.GetImageFromArray(PIXELS), tmp_path / "a.nii")
    nifti = bytearray((tmp_path / "a.nii").read_bytes())
    nifti[80:92], nifti[252:256] = bytes(12), bytes(4)  # pixdim, and the codes of both forms
    (tmp_path / "a.nii").write_bytes(nifti)
    for path in tmp_path.iterdir():
        assert_lies_as_itk_has_it(ld.read_scan(path, spacing_mm=0.3), PIXELS, (0.3, 0.3))
        with pytest.raises(NoPixelSizeError):
            ld.read_scan(path)


@pytest.mark.parametrize(
    ("tags", "spacing", "words"),
    [
        ({"ImagerPixelSpacing": [0.2, 0.1]}, (0.1, 0.2), "ImagerPixelSpacing, which holds at the"),
        ({"PixelSpacing": [0.2, 0.1]}, (0.1, 0.2), "file's PixelSpacing, which may or may not"),
        ({"PixelSpacing": [0.09] * 2, "ImagerPixelSpacing": [0.1] * 2}, (0.09, 0.09), "corrected"),
        ({"PixelSpacing": [0, 0], "ImagerPixelSpacing": [0.1] * 2}, (0.1, 0.1), "file's Imager"),
    ],
)
@pytest.mark.parametrize("name", ["IM0001", "a.dcm"])
def test_a_radiograph_names_the_tag_of_its_pixel_size(name, tags, spacing, words, tmp_path):
    scan = ld.read_scan(write_radiograph(tmp_path / name, PIXELS, **tags), spacing_mm=5)
    assert_lies_as_itk_has_it(scan, PIXELS, spacing)
    assert words in scan.notes[0]
    assert PATIENT not in str(scan.notes)


@pytest.mark.parametrize(
    "tags",
    [
        {"PhotometricInterpretation": "MONOCHROME1"},
        {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        {"PresentationLUTShape": "INVERSE"},
    ],
)
@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.RLELossless])
def test_an_inverted_radiograph_is_turned_back_once(tags, syntax, tmp_path):
    stored = 4095 - PIXELS.astype(int)
    path = write_radiograph(
        tmp_path / "a", stored, syntax=syntax, BitsStored=12, HighBit=11, **tags
    )
    assert_lies_as_itk_has_it(ld.read_scan(path, spacing_mm=0.5), PIXELS, (0.5, 0.5))
    with pytest.raises(NoPixelSizeError):
        ld.read_scan(path)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
def test_a_scanned_film_in_colour_is_grey(syntax, tmp_path):
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB", "PlanarConfiguration": 0}
    colour |= {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "Modality": "OT"}
    colour["PixelData"] = np.dstack([PIXELS] * 3).tobytes()
    path = write_radiograph(tmp_path / "a", PIXELS, syntax=syntax, **colour)
    assert_lies_as_itk_has_it(ld.read_scan(path, spacing_mm=1), PIXELS, (1, 1))


def test_a_cut_radiograph_is_refused_and_names_nobody(tmp_path):
    whole = write_radiograph(path := tmp_path / "a.dcm", PIXELS, PixelSpacing=[1, 1]).read_bytes()
    for length in np.random.default_rng(2).integers(140, len(whole) - 2, size=40):
        path.write_bytes(whole[:length])
        with pytest.raises(ld.LandmarkError, match="damaged") as raised:
            ld.read_scan(path)
        assert PATIENT not in str(raised.value)


def test_a_folder_is_one_radiograph_only_if_it_holds_one(tmp_path):
    write_radiograph(tmp_path / "a", PIXELS, PixelSpacing=[1, 1])
    assert ld.read_scan(tmp_path).is_flat
    write_radiograph(tmp_path / "b", PIXELS, PixelSpacing=[1, 1])
    with pytest.raises(ld.LandmarkError, match="2 radiographs"):
        ld.read_scan(tmp_path)


def test_a_decimal_comma_is_not_taken_for_two_sizes(tmp_path):
    with pytest.raises(ld.LandmarkError, match="a spacing is"):
        ld.read_scan(write_picture(tmp_path / "a.png", PIXELS), spacing_mm="1,5")


@pytest.fixture
def scan():
    return Scan.from_array(PIXELS[None], np.diag([0.25, 0.25, 1, 1]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "label,x_px,y_px\n1,4,8\n2,20,30"),
        ("a.csv", "Name;X (pixels);Y (pixels)\n1;4,0;8,0\n2;20;30"),
        ("a.csv", "label,x,y\n1,4,8\n2,20,30"),
        ("a.csv", "label,x (cm),y (cm)\n1,0.1,0.2\n2,0.5,0.75"),
        ("a.csv", "label,l,p\n1,1,2\n2,5,7.5"),
        ("a.csv", "id,x1,y1,x2,y2\na,4,8,20,30"),
        ("a.txt", "4,8\r\n20,30\r\n"),
        ("a.tps", "LM=2\n4 31\n20 9\nIMAGE=a.jpg\nSCALE=0.025"),
        ("a.tps", "LM=2\n4 31\n20 9"),
    ],
)
def test_two_coordinates_land_on_their_pixels(name, text, scan, tmp_path):
    (tmp_path / name).write_text(text)
    points = ld.read_landmarks(tmp_path / name, grid=scan)
    assert [point.label for point in points] == ["1", "2"]
    np.testing.assert_allclose([p.position_lps_mm for p in points], [(1, 2, 0), (5, 7.5, 0)])
    with pytest.raises(ld.LandmarkError, match="in a 3D scan 3 are needed"):
        ld.read_landmarks(tmp_path / name, grid=Scan.from_array(np.ones((9, 9, 9)), np.eye(4)))


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.csv", "label,x,y\n1,1,2\n2,5,7.5", "could be pixels or millimetres"),
        ("a.csv", "label,x,y\n1,100,2", "outside the image"),
        ("a.csv", "label,x_px,y_mm\n1,1,2", "unknown unit"),
        ("a.tps", "LM=1\n4 31\nSCALE=0.1", "SCALE is 0.1"),
        ("a.tps", "LM=2\n4 31\n1 2 3", "line 3: the point has 3 coordinates"),
    ],
)
def test_two_coordinates_are_never_guessed_at(name, text, complaint, scan, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ld.LandmarkError, match=complaint):
        ld.read_landmarks(tmp_path / name, grid=scan)


def test_pixels_are_counted_as_the_image_is_stored(tmp_path):
    to_lps = np.array([[0, 0, 1, 5], [-0.5, 0, 0, 6], [0, -0.4, 0, 7], [0, 0, 0, 1]])
    (tmp_path / "a.csv").write_text("label,x_px,y_px\na,7,31")
    [point] = ld.read_landmarks(tmp_path / "a.csv", grid=Scan.from_array(PIXELS[None], to_lps))
    np.testing.assert_allclose(point.position_lps_mm, transform(to_lps, np.array([7, 31, 0])))


def test_a_data_set_mixes_kinds_of_2d_files_and_names_points_in_pixels(tmp_path):
    (tmp_path / "landmarks").mkdir()
    for number in range(6):
        write_picture(tmp_path / f"images/{number}.png", PIXELS)
        write_points(tmp_path / f"landmarks/{number}.mrk.json", {"a": (20.0, 30.0, 0.0)})
    write_radiograph(tmp_path / "images/IM1", PIXELS, PixelSpacing=[0.5, 0.5])
    (tmp_path / "landmarks/IM1.csv").write_text("label,x_px,y_px\na,4,8")
    (tmp_path / "dataset.json").write_text(json.dumps({"spacing_mm": [0.25, 0.2]}))
    first = ld.load_dataset(tmp_path).cases[0].read_unchecked()
    ld.add_case(tmp_path, "new", first, [ld.Landmark("a", "corrected", (1, 1, 0))])
    cases = {case.name: case for case in ld.load_dataset(tmp_path).cases}
    assert list(cases) == [*"012345", "IM1", "new"]
    assert cases["IM1"].points_lps_mm["a"].tolist() == [2, 4, 0]
    assert_lies_as_itk_has_it(cases["new"].read_scan(), PIXELS, (0.25, 0.2))
    with pytest.raises(ld.LandmarkError, match="may be in pixels"):
        cases["0"].read_scan()


def test_pictures_beside_volumes_are_no_cases(tmp_path):
    sitk.WriteImage(sitk.Image([8, 8, 8], sitk.sitkInt16), tmp_path / "a.nrrd")
    write_picture(tmp_path / "screenshot.png", PIXELS)
    assert [case.name for case in ld.load_dataset(tmp_path, needs_points=False).cases] == ["a"]
