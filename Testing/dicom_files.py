"""Small DICOM files, written as scanners write them."""

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from scipy.spatial.transform import Rotation

from landmark_detector.core.geometry import affine
from landmark_detector.core.scan import Scan

PATIENT = "Identifiable^Name"
SPACING = (1.5, 1.25, 8)
SHORT_AXIS = affine(
    Rotation.align_vectors([[0.7, -0.55, -0.45]], [[0, 0, 1]])[0].as_matrix() * SPACING, 20
)
LONG_AXIS = affine(SHORT_AXIS[:3, [1, 2, 0]] / np.roll(SPACING, -1) * SPACING)


def voxels(frames=1, slices=7, seed=0):
    return np.random.default_rng(seed).integers(-900, 900, (frames, slices, 10, 12))


def assert_holds(frames, values, index_to_lps):
    assert len(frames.scans) == len(values)
    for scan, volume in zip(frames.scans, values, strict=True):
        expected = Scan.from_array(volume, index_to_lps)
        np.testing.assert_allclose(scan.grid.index_to_lps, expected.grid.index_to_lps, atol=2e-3)
        np.testing.assert_allclose(scan.voxels, expected.voxels, atol=1e-3)


def item(**fields):
    dataset = Dataset()
    for name, value in fields.items():
        setattr(dataset, name, value)
    return dataset


def decimals(values, digits=6):
    return [f"{value:.{digits}f}" for value in values]


def save(path, pixels, syntax=uid.ExplicitVRLittleEndian, **fields):
    fields = {
        "SOPClassUID": uid.MRImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": "2.25.7",
        "SeriesInstanceUID": f"2.25.7.{fields.get('SeriesNumber', 1)}",
        "SeriesNumber": 1,
        "Modality": "MR",
        "PatientName": PATIENT,
        "PatientID": PATIENT,
        "SeriesDescription": PATIENT,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "PixelData": pixels.astype("<i2").tobytes(),
    } | fields
    dataset = item(**fields)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = (
        uid.ExplicitVRLittleEndian if syntax.is_compressed else syntax
    )
    options = {"enforce_file_format": True}
    if pydicom.__version__.startswith("2."):
        dataset.is_little_endian = True
        dataset.is_implicit_VR = syntax == uid.ImplicitVRLittleEndian
        options = {"write_like_original": False}
    if syntax.is_compressed:
        dataset.compress(syntax)
    path.parent.mkdir(parents=True, exist_ok=True)
    pydicom.dcmwrite(path, dataset, **options)
    return path


def geometry(index_to_lps, k):
    spacing = np.linalg.norm(index_to_lps[:3, :2], axis=0)
    return {
        "ImagePositionPatient": decimals((index_to_lps @ (0, 0, k, 1))[:3], 3),
        "ImageOrientationPatient": decimals((index_to_lps[:3, :2] / spacing).T.ravel()),
        "PixelSpacing": decimals(spacing[::-1]),
    }


def write_series(folder, frames, index_to_lps, number=1, per_slice=False, **fields):
    """`frames` is [frame, k, j, i]. Returns the paths as [frame][k]; their names tell nothing."""
    names = np.random.default_rng(number).permutation(10_000)
    paths = []
    for frame, volume in enumerate(frames):
        paths.append([])
        for k, pixels in enumerate(volume):
            instance = k * len(frames) + frame
            own = {"SeriesNumber": number + k * per_slice, "InstanceNumber": instance}
            if len(frames) > 1:
                own["TriggerTime"] = f"{frame * (40 + k % 3 - 1):.1f}"
            path = folder / f"s{own['SeriesNumber']}" / f"IM{names[instance]}"
            paths[-1].append(save(path, pixels, **own | geometry(index_to_lps, k) | fields))
    return paths


def write_enhanced(path, frames, index_to_lps, **fields):
    """All frames in one file, shuffled, each with an intercept of its own."""
    places = np.random.default_rng(0).permutation(list(np.ndindex(frames.shape[:2]))).tolist()
    common = geometry(index_to_lps, 0)
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=common["ImageOrientationPatient"])],
        PixelMeasuresSequence=[item(PixelSpacing=common["PixelSpacing"])],
    )
    own = [
        item(
            PlanePositionSequence=[
                item(ImagePositionPatient=geometry(index_to_lps, k)["ImagePositionPatient"])
            ],
            CardiacSynchronizationSequence=[item(NominalCardiacTriggerDelayTime=40.0 * frame)],
            PixelValueTransformationSequence=[item(RescaleSlope=0.5, RescaleIntercept=k - 9)],
        )
        for frame, k in places
    ]
    return save(
        path,
        np.array([2 * (frames[frame, k] - (k - 9)) for frame, k in places]),
        SOPClassUID=uid.EnhancedMRImageStorage,
        NumberOfFrames=len(places),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=own,
        **fields,
    )
