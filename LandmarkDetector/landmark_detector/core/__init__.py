"""Geometry, scans, landmarks and what else every layer uses."""
