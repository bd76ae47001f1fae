"""A mesh model on meshes as they come: thinned, doubled, open, and with parts broken off.

python Testing/benchmarks/mesh_damage.py MODEL DATASET [SPECIMENS]
"""

import sys
from collections import Counter, defaultdict

import numpy as np
from few_specimens import turned
from vtkmodules.vtkFiltersCore import vtkQuadricDecimation

import landmark_detector as ld
from landmark_detector.core.surface import Surface, SurfaceScan
from landmark_detector.io.meshes import surface_of

CLEARLY_GONE_MM = 0.3


def without(surface, is_gone):
    return Surface.cleaned(
        surface.vertices_lps_mm, surface.triangles[~is_gone[surface.triangles].any(axis=1)]
    )


def alterations(surface, points, rng):
    vertices, triangles, radius = surface.vertices_lps_mm, surface.triangles, surface.radius_mm
    yield "As they are", surface
    decimation = vtkQuadricDecimation()
    decimation.SetInputData(surface.to_vtk())
    decimation.SetTargetReduction(0.9)
    decimation.Update()
    yield "A tenth of the triangles", surface_of(decimation.GetOutput(), is_ras=False)
    beside = np.vstack([vertices, vertices + 0.002 * radius])
    yield "Doubled", Surface.cleaned(beside, np.vstack([triangles, triangles + len(vertices)]))
    yield "A tenth missing", Surface.cleaned(vertices, triangles[rng.random(len(triangles)) > 0.1])
    centre = vertices.mean(axis=0)
    for _ in range(2):
        outwards = rng.choice(points) - centre
        outwards /= np.linalg.norm(outwards)
        end = (points @ outwards).max() - rng.uniform(0.15, 0.5) * radius
        yield "An end broken off", without(surface, vertices @ outwards > end)
        gaps = np.linalg.norm(vertices - rng.choice(points), axis=1)
        yield "A hole", without(surface, gaps < rng.uniform(0.1, 0.3) * radius)


def main(model_name, folder, count=1000):
    model, rows = ld.load_model(model_name), defaultdict(list)
    for number, case in enumerate(
        ld.load_dataset(folder).relabelled(model.labels).cases[-int(count) :]
    ):
        truth, rng = case.points_in_order(model.labels), np.random.default_rng(number)
        for name, surface in alterations(case.read_scan().surface, truth, rng):
            gaps = np.linalg.norm(surface.nearest(truth) - truth, axis=1)
            scan, points = turned(SurfaceScan(surface), truth, number)
            result = model.detect(scan)
            errors = np.linalg.norm(result.points_lps_mm - points, axis=1)
            rows[name] += zip((p.status for p in result.landmarks), errors, gaps, strict=True)
    for name, row in rows.items():
        there = [(status, error) for status, error, gap in row if gap <= CLEARLY_GONE_MM]
        gone = Counter(status for status, _, gap in row if gap > CLEARLY_GONE_MM)
        print(
            f"{name}: {np.nanmean([error for _, error in there]):.3f} mm, "
            f"{dict(Counter(status for status, _ in there))}; points that are gone: {dict(gone)}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
