"""Writing ITK's transform files."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import SimpleITK as sitk

from landmark_detector.io.atomic import write_failure
from landmark_detector.io.scans import itk_path

_WRITE_AND_READ_BACK = """
import os, pickle, sys
sys.path, path, mapping = pickle.load(sys.stdin.buffer)
import SimpleITK as sitk
try:
    sitk.WriteTransform(pickle.loads(mapping), path)
    sitk.ReadTransform(path)
except RuntimeError:
    os._exit(1)
"""


def write_transform(mapping: sitk.Transform, path: Path) -> None:
    """In the format that the name asks for. A short file is an OSError."""
    try:
        is_whole = (_write_hdf5 if path.suffix == ".h5" else _write_text)(mapping, path)
    except RuntimeError:
        is_whole = False
    if not is_whole:
        raise write_failure(path)


def _write_hdf5(mapping: sitk.Transform, path: Path) -> bool:
    """In a process of its own, since HDF5 crashes on a full disk."""
    return not subprocess.run(
        [shutil.which("PythonSlicer") or sys.executable, "-P", "-c", _WRITE_AND_READ_BACK],
        input=pickle.dumps((sys.path, itk_path(path), pickle.dumps(mapping))),
        capture_output=True,
        check=False,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ).returncode


def _write_text(mapping: sitk.Transform, path: Path) -> bool:
    """Each transform in the file ends with a line of fixed parameters."""
    sitk.WriteTransform(mapping, itk_path(path))
    text = path.read_bytes()
    parts = mapping.GetNumberOfTransforms() if isinstance(mapping, sitk.CompositeTransform) else 1
    return text.endswith(b"\n") and text.count(b"\nFixedParameters:") >= parts
