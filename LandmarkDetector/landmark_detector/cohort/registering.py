"""The files of `register`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from landmark_detector.cohort.outputs import is_resampled
from landmark_detector.core.geometry import Grid
from landmark_detector.core.landmark import Status
from landmark_detector.core.scan import Frames
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.atomic import writing_in
from landmark_detector.io.image_writing import WRITTEN_SUFFIXES, write_image
from landmark_detector.io.meshes import write_mesh
from landmark_detector.io.ownership import Outputs
from landmark_detector.io.scans import itk_path
from landmark_detector.registration.points import Registration
from landmark_detector.registration.sides import Side
from landmark_detector.registration.transforms import (
    resample_onto,
    transform_files,
    write_transform_files,
)

_SAME_MM = 0.01
_FIELD_DIMENSION = 3


class RegistrationFiles:
    """They belong to their two scans or, where a side has none, to its markups file."""

    def __init__(
        self,
        output: Path,
        resampled: Path | None,
        sides: Sequence[tuple[Path, Side]],
        inputs: Sequence[Path],
    ) -> None:
        self._output, self._resampled, self._inputs = output, resampled, inputs
        self._fixed, self._moving = (side for _, side in sides)
        self._about = [Frames((side.scan,)).digest if side.scan else path for path, side in sides]
        self._by_points = sitk.Transform()
        self._knots: list[list[float]] = []
        self._moved: tuple[Surface, Status] | None = None

    def check(self, registration: Registration, by_points: sitk.Transform) -> None:
        """A file without a mark is ours if it holds what these points give."""
        self._by_points, self._knots = by_points, registration.knots[0].tolist()
        self._outputs(self._output, self._holds_mapping).check(*transform_files(self._output))
        if self._resampled:
            if isinstance(scan := self._moving.image, SurfaceScan):
                vertices = registration.map_back(scan.surface.vertices_lps_mm)
                self._moved = Surface(vertices, scan.surface.triangles), registration.status
            self._outputs(self._resampled, self._shows_moving).check(self._resampled.name)

    def save(self, mapping: sitk.Transform, grid: Grid) -> None:
        """Nothing is replaced until both have been written."""
        wanted = {self._output: self._holds_mapping}
        wanted |= {self._resampled: self._shows_moving} if self._resampled else {}
        with ExitStack() as stack:
            # In one order, so that two runs never wait for each other.
            for folder in sorted(path.parent.resolve() for path in wanted):
                stack.enter_context(writing_in(folder))
            for path, recognises in wanted.items():
                stage = stack.enter_context(self._outputs(path, recognises).staged())
                if path == self._output:
                    write_transform_files(mapping, stage / path.name, grid)
                elif self._moved:
                    write_mesh(self._moved[0], stage / path.name, self._moved[1])
                else:
                    image = resample_onto(self._fixed.image, self._moving.image, mapping)
                    write_image(image, stage / path.name)

    def _outputs(self, path: Path, recognises: Callable[[Path], bool]) -> Outputs:
        return Outputs(path.parent, ("register", *self._about), self._inputs, recognises)

    def _shows_moving(self, path: Path) -> bool:
        return not self._moved and is_resampled(path, self._moving.image, self._by_points)

    def _holds_mapping(self, path: Path) -> bool:
        if path.name.endswith(WRITTEN_SUFFIXES):
            field = sitk.ReadImage(itk_path(path), sitk.sitkVectorFloat64)
            if field.GetNumberOfComponentsPerPixel() != _FIELD_DIMENSION:
                return False
            there = sitk.DisplacementFieldTransform(field)
        else:
            there = sitk.ReadTransform(itk_path(path))
        theirs, ours = (
            [m.TransformPoint(k) for k in self._knots] for m in (there, self._by_points)
        )
        return np.allclose(theirs, ours, rtol=0, atol=_SAME_MM)
