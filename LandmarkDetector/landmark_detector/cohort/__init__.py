"""Detecting in many scans, into one folder that a rerun resumes and a person reviews."""
