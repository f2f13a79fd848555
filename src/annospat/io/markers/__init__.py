"""Marker lists: reading them, and matching them to a panel."""

from ._list import Markers
from ._names import find_marker
from ._read import FORMATS, MarkersLike, as_markers, read_markers

__all__ = ["FORMATS", "Markers", "MarkersLike", "as_markers", "find_marker", "read_markers"]
