"""Multi-atlas segmentation, started from landmarks."""
