"""Simulated data with known answers."""

from ._pancreas import pancreas
from ._panel import pancreas_markers

__all__ = ["pancreas", "pancreas_markers"]
