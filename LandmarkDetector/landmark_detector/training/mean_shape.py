"""The anatomy's axes and mean shape, from the training landmarks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from landmark_detector.core.geometry import untransform
from landmark_detector.detection.anatomy import Anatomy
from landmark_detector.training.examples import Example
from stratified_forest.arrays import Array

_ALIGNMENT_ROUNDS = 4


def learn_mean_shape(anatomy: Anatomy, examples: Sequence[Example]) -> Anatomy:
    """Generalised Procrustes analysis, turned and sized as the examples are on average."""
    fullest = max(examples, key=lambda example: np.isfinite(example.points_lps_mm).sum())
    start = untransform(anatomy.pose_model.scan_pose(fullest.scan), fullest.points_lps_mm)
    anatomy = replace(anatomy, mean_shape_mm=np.nan_to_num(start - np.nanmean(start, axis=0)))
    for _ in range(_ALIGNMENT_ROUNDS):
        poses = [anatomy.true_pose(e.points_lps_mm, e.scan) for e in examples]
        if np.median(np.linalg.det(poses)) < 0:
            # The case that we started from is the one whose header mirrors it.
            mirroring = min(anatomy.pose_model.header_errors, key=np.linalg.det)
            anatomy = replace(anatomy, mean_shape_mm=anatomy.mean_shape_mm @ mirroring)
            poses = [anatomy.true_pose(e.points_lps_mm, e.scan) for e in examples]
        pairs = zip(poses, examples, strict=True)
        shape = _mean_shape(poses, examples)
        typical = [
            anatomy.describe_pose(pose, anatomy.pose_model.scan_pose(e.scan)) for pose, e in pairs
        ]
        mean_pose = anatomy.described_pose(np.mean(typical, axis=0), np.eye(4), np.zeros(3))
        anatomy = replace(anatomy, mean_shape_mm=(shape - shape.mean(axis=0)) @ mean_pose[:3, :3].T)
    return anatomy


def averaged_over(anatomy: Anatomy, examples: Sequence[Example]) -> Anatomy:
    """Along the same axes, with the mean shape of these examples."""
    poses = [anatomy.true_pose(e.points_lps_mm, e.scan) for e in examples]
    return replace(anatomy, mean_shape_mm=_mean_shape(poses, examples))


def _mean_shape(poses: Sequence[Array], examples: Sequence[Example]) -> Array:
    pairs = zip(poses, examples, strict=True)
    return np.nanmean([untransform(pose, e.points_lps_mm) for pose, e in pairs], axis=0)


def along_own_axes(anatomy: Anatomy) -> Anatomy:
    """Turned the short way onto its principal axes, where the box around it is about least."""
    shape = anatomy.mean_shape_mm
    principal = np.linalg.eigh(shape.T @ shape)[1]
    turns = [principal[:, order] for order in permutations(range(3))]
    # The greatest trace is never a mirroring's.
    turns = [turn * np.copysign(1, turn.diagonal()) for turn in turns]
    return replace(anatomy, mean_shape_mm=shape @ max(turns, key=np.trace))
