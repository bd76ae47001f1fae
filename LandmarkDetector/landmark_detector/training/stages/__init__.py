"""Each stage's settings and training."""
