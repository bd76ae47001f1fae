"""Many scans into one folder, which a rerun resumes and a person reviews."""
