"""Making a model from annotated scans."""
