"""A scan in world space."""

from itertools import permutations

import numpy as np
import SimpleITK as sitk

from landmark_detector.errors import LandmarkError
from landmark_detector.geometry import Grid, affine, unit_axes
from stratified_forest import resample, shrink
from stratified_forest.arrays import Array

_THICK_SLICE_RATIO = 1.3
_LARGEST_VALUE = 1e30
_AIR_HOUNSFIELD, _FAT_HOUNSFIELD = -900, -100


class Scan:
    """Single-precision voxels as [k, j, i], and the grid on which they lie."""

    def __init__(self, voxels: Array, index_to_lps: Array, stored_grid: Grid | None = None) -> None:
        self.voxels = np.ascontiguousarray(voxels, np.float32)
        self.grid = Grid(voxels.shape[::-1], index_to_lps)
        self.stored_grid = stored_grid or self.grid
        """The grid in the order in which the user stored it."""
        self._shrunk: dict[tuple[int, ...], Scan] = {}

    @classmethod
    def from_array(cls, voxels: Array, index_to_lps: Array) -> "Scan":
        """Check a user's volume, and put it in one storage order so that its own plays no part."""
        check_shape(voxels.shape[::-1])
        if voxels.dtype.kind not in "buif":
            raise LandmarkError("the scan's values are not real numbers")
        if not -_LARGEST_VALUE < float(voxels.min()) <= float(voxels.max()) < _LARGEST_VALUE:
            raise LandmarkError("the scan has values that are not finite (NaN or infinity)")
        if not np.isfinite(index_to_lps).all() or np.linalg.matrix_rank(index_to_lps[:3, :3]) < 3:
            raise LandmarkError("the scan's spacing, origin or direction is not valid")
        stored = Grid(voxels.shape[::-1], index_to_lps)
        axes = unit_axes(index_to_lps)
        order = list(max(permutations(range(3)), key=lambda o: np.abs(axes[range(3), o]).sum()))
        reverse = axes[range(3), order] < 0
        new_to_old = affine(np.eye(3)[:, order] * np.where(reverse, -1, 1))
        new_to_old[order, 3] = np.where(reverse, np.array(stored.size)[order] - 1, 0)
        voxels = np.flip(voxels.T.transpose(order), tuple(np.flatnonzero(reverse))).T
        return cls(voxels, index_to_lps @ new_to_old, stored)

    @classmethod
    def from_image(cls, image: sitk.Image) -> "Scan":
        check_shape(image.GetSize(), image.GetNumberOfComponentsPerPixel())
        voxels = sitk.GetArrayFromImage(image)
        return cls.from_array(voxels.reshape(voxels.shape[-3:]), index_to_lps_of(image))

    @property
    def is_blank(self) -> bool:
        """Whether all voxels are equal. The middle slice nearly always settles it."""
        return not np.ptp(self.voxels[len(self.voxels) // 2]) and not np.ptp(self.voxels)

    @property
    def is_ct(self) -> bool:
        """Whether the values are Hounsfield units, as air and tissue show them to be."""
        return bool(self.voxels.min() < _AIR_HOUNSFIELD < _FAT_HOUNSFIELD < self.voxels.max())

    @property
    def slice_axis(self) -> int:
        """The thick axis of a stack or, once it has been resampled, the short one."""
        spacing = self.grid.spacing_mm
        if spacing.max() > _THICK_SLICE_RATIO * np.median(spacing):
            return int(spacing.argmax())
        return int(np.argmin(spacing * self.grid.size))

    def shrunk(self, spacing_mm: float, threads: int = 1) -> "Scan":
        """Averaged in blocks of about this size, so that coarse sampling does not alias."""
        factors = np.clip(np.floor(spacing_mm / self.grid.spacing_mm + 0.3), 1, self.grid.size)
        key = tuple(factors.astype(int).tolist())
        if key == (1, 1, 1):
            return self
        if key not in self._shrunk:
            self._shrunk[key] = Scan(
                shrink(self.voxels, key, threads=threads),
                self.grid.index_to_lps @ affine(np.diag(factors), (factors - 1) / 2),
            )
        return self._shrunk[key]

    def sample(self, grid: Grid, *, nearest: bool = False, threads: int = 1) -> Array:
        """Values on another grid; NaN outside the scan."""
        to_own = grid.index_map_to(self.grid)
        return resample(self.voxels, to_own, grid.size, nearest=nearest, threads=threads)


def check_shape(size: tuple[int, ...], components: int = 1) -> None:
    """Require one 3D volume with one value per voxel."""
    shown = " x ".join(map(str, size))
    if 0 in size:
        raise LandmarkError("the scan is empty")
    if len(size) < 3 or 1 in size[:3]:
        raise LandmarkError(f"the scan is 2D ({shown}); a 3D volume is needed")
    if np.prod(size[3:]) > 1:
        raise LandmarkError(f"the scan has several frames ({shown}); one 3D volume is needed")
    if components != 1:
        raise LandmarkError(f"the scan has {components} values per voxel; one is needed")


def index_to_lps_of(image: sitk.Image | sitk.ImageFileReader) -> Array:
    dimension = image.GetDimension()
    direction = np.reshape(image.GetDirection(), (dimension, dimension))[:3, :3]
    return affine(direction * image.GetSpacing()[:3], np.array(image.GetOrigin()[:3]))


def to_image(voxels: Array, grid: Grid) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetOrigin(grid.index_to_lps[:3, 3].tolist())
    image.SetDirection(unit_axes(grid.index_to_lps).ravel().tolist())
    return image
