"""What an evaluation says of shape, in the terminal and on its page."""

from typing import Any

from landmark_detector.core.procrustes import LEAST_CASES


def shape_text(summary: dict[str, Any]) -> str:
    if not (shape := summary.get("shape")):
        return (
            f"The effect on shape could not be measured: that needs {LEAST_CASES} subjects of "
            "differing shape, each with at least three of the landmarks and half of them."
        )
    correlation = shape["distance_correlation"]
    distances = "have no correlation" if correlation is None else f"correlate at {correlation:.2f}"
    return (
        f"The reported points hold {shape['variance_ratio']:.0%} of the reference points' shape "
        f"variance; the Procrustes distances between {shape['cases']} scans {distances}."
    )
