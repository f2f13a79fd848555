"""What `read` took from the files."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from anndata import AnnData

KEY = "cell_table"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Source:
    """How a cell table was read.

    Attributes
    ----------
    format
        The format's name, as `read` takes it.
    files
        The files' names, without their folders.
    markers, marker_columns
        The markers, and the column that each came from.
    obs_columns
        The columns that went to `obs`, under their names there.
    skipped_columns
        The columns that were left out: empty ones, and other statistics or compartments of a marker.
    image_columns
        What names the images. Empty if the files' names do.
    position_columns
        What gave x and y. Empty if there are no positions.
    id_columns
        The columns of `obs` that identify a cell in the files.
    """

    format: str
    files: tuple[str, ...]
    markers: tuple[str, ...]
    marker_columns: tuple[str, ...]
    obs_columns: tuple[str, ...]
    skipped_columns: tuple[str, ...] = ()
    image_columns: tuple[str, ...] = ()
    position_columns: tuple[str, ...] = ()
    id_columns: tuple[str, ...] = ()


def write_source(adata: AnnData, source: Source) -> None:
    """Record how the cells were read."""
    lists = {
        key: np.array(names, object) for key, names in asdict(source).items() if key != "format" and names
    }
    adata.uns[KEY] = {"format_version": FORMAT_VERSION, "format": source.format, **lists}


def read_source(adata: AnnData) -> Source | None:
    """Return how the cells were read, or None if they did not come through `read`."""
    stored = adata.uns.get(KEY)
    if not isinstance(stored, dict) or stored.get("format_version") != FORMAT_VERSION:
        return None
    names = [field.name for field in fields(Source) if field.name != "format"]
    return Source(str(stored["format"]), **{name: tuple(map(str, stored.get(name, ()))) for name in names})
