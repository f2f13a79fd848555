"""The way in for marker lists."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ._list import Markers
from ._nested import from_mapping, load_yaml

MarkersLike: TypeAlias = Markers | Mapping[str, Any] | str | os.PathLike[str]
FORMATS = ("annospat", "astir")


def read_markers(path: str | os.PathLike[str], *, format: str | None = None) -> Markers:
    """Read a marker list."""
    return from_mapping(load_yaml(Path(path)), Path(path).name)


def as_markers(markers: MarkersLike) -> Markers:
    """Return a `Markers` for one, for a path, or for a dict laid out like our YAML or Astir's."""
    if isinstance(markers, Markers):
        return markers
    if isinstance(markers, str | os.PathLike):
        return read_markers(markers)
    return from_mapping(markers, "The marker list")
