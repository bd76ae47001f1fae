"""A model, its stages and its file, and the results that it gives."""
