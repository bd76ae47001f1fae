"""Aligning two scans by their landmarks, and then by intensity."""
