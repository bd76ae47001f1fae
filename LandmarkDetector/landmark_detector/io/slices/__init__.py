"""Stacks of slices in picture files, which carry no voxel size."""
