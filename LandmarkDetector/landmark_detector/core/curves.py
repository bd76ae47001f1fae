"""Curves through semi-landmarks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Curve:
    name: str
    labels: tuple[str, ...]
    """Of its points, in their order along it."""
    is_closed: bool = False
