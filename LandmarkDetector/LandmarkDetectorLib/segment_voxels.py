"""The voxels of a segmentation node, as they are now."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from landmark_detector.core.geometry import Grid
from landmark_detector.io.statuses import STATUS_KEY
from landmark_detector.segmentation.label_maps import Segmentation, colour_of
from LandmarkDetectorLib.scan_nodes import RAS_TO_LPS
from stratified_forest.arrays import Array

_LABEL_MAP, _GEOMETRY = "Binary labelmap", "Reference image geometry"


def fill(node: Any, found: Segmentation) -> dict[int, str]:
    """Give an empty node these segments. Returns their identifiers, by label value."""
    layer, keys = slicer.vtkOrientedImageData(), {}
    layer.SetDimensions(*found.grid.size)
    layer.SetImageToWorldMatrix(_to_ras(found.grid))
    layer.GetPointData().SetScalars(numpy_to_vtk(found.labels.ravel(), deep=True))
    set_grid(node, found.grid)
    for value, name in found.names.items():
        segment, keys[value] = slicer.vtkSegment(), f"Segment_{value}"
        segment.SetName(name)
        segment.SetColor(*colour_of(value))
        segment.SetLabelValue(value)
        # No margin goes into the tags: in a file saved from the node, it would outlast an edit.
        segment.SetTag(STATUS_KEY, found.status or "")
        segment.AddRepresentation(_LABEL_MAP, layer)
        node.GetSegmentation().AddSegment(segment, keys[value])
    return keys


def set_grid(node: Any, grid: Grid) -> None:
    """The one that Segment Editor paints on."""
    extent = [end for length in grid.size for end in (0, int(length) - 1)]
    text = slicer.vtkSegmentationConverter.SerializeImageGeometry(_to_ras(grid), extent)
    node.GetSegmentation().SetConversionParameter(_GEOMETRY, text)


def grid_of(node: Any) -> Grid:
    """In the node's own frame."""
    reference, matrix = _reference(node), vtk.vtkMatrix4x4()
    reference.GetImageToWorldMatrix(matrix)
    to_lps = RAS_TO_LPS @ slicer.util.arrayFromVTKMatrix(matrix)
    to_lps[:, 3] = to_lps @ (*reference.GetExtent()[::2], 1)
    return Grid(reference.GetDimensions(), to_lps)


def masks_of(node: Any) -> Iterator[tuple[str, Array]]:
    """Each segment's identifier, and its voxels on `grid_of`. Segments may overlap."""
    segmentation, layers = node.GetSegmentation(), {}
    if not segmentation.ContainsRepresentation(_LABEL_MAP):
        segmentation.CreateRepresentation(_LABEL_MAP)
    reference = _reference(node)
    for key in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(key)
        layer = segment.GetRepresentation(_LABEL_MAP)
        if layer not in layers:
            layers[layer] = _sampled(layer, reference)
        yield key, layers[layer] == segment.GetLabelValue()


def volume_ml(mask: Array, grid: Grid) -> float:
    return float(np.count_nonzero(mask) * grid.voxel_ml)


def stamp(node: Any) -> tuple[object, ...]:
    """Changes when a segment does."""
    segmentation = node.GetSegmentation()
    segments = {key: segmentation.GetSegment(key) for key in segmentation.GetSegmentIDs()}
    sources = (
        own.GetRepresentation(segmentation.GetSourceRepresentationName())
        for own in segments.values()
    )
    return (
        *((key, own.GetName(), own.GetLabelValue()) for key, own in segments.items()),
        *(source and source.GetMTime() for source in sources),
    )


def _to_ras(grid: Grid) -> Any:
    return slicer.util.vtkMatrixFromArray(RAS_TO_LPS @ grid.index_to_lps)


def _reference(node: Any) -> Any:
    segmentation, reference = node.GetSegmentation(), slicer.vtkOrientedImageData()
    text = segmentation.GetConversionParameter(_GEOMETRY)
    text = text or segmentation.DetermineCommonLabelmapGeometry()
    slicer.vtkSegmentationConverter.DeserializeImageGeometry(text, reference, False)
    return reference


def _sampled(layer: Any, reference: Any) -> Array:
    shape, sampled = reference.GetDimensions()[::-1], slicer.vtkOrientedImageData()
    if layer is None or layer.IsEmpty():
        return np.zeros(shape, np.uint8)
    resampler = slicer.vtkOrientedImageDataResample
    resampler.ResampleOrientedImageToReferenceOrientedImage(layer, reference, sampled)
    if sampled.IsEmpty():
        return np.zeros(shape, np.uint8)
    return np.array(vtk_to_numpy(sampled.GetPointData().GetScalars())).reshape(shape)
