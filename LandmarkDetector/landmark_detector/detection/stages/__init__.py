"""The steps that a model takes, in order, from a scan to points."""
