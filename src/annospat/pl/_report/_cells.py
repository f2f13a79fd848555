"""The report's parts about cells and their types."""

from __future__ import annotations

import base64
import io
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ..._core.annotation.rules import UNKNOWN
from ..._store import annotation as store
from ..._store.colors import FAINT
from ..._store.columns import categorical, column, positions, unit
from .. import _raster as raster
from .._images import image_rows
from .._profiles import Z_LIMIT, profiles
from .._scales import DIVERGING, diverging
from .._shares import NO_LABEL, counts_by_sample

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

    from ..._core.annotation.rules import Rules

_MOST_MAPS = 6
_MOST_BARS = 200
_PIXELS_PER_RADIUS = 6
_MAP_SIDES = (800, 1800)


def _rule(rules: Rules, index: int) -> str:
    def words(signs: np.ndarray) -> list[str]:
        order = [*np.flatnonzero(signs > 0), *np.flatnonzero(signs < 0)]
        return [rules.markers[marker] + ("+" if signs[marker] > 0 else "−") for marker in order]

    either = [f"({' or '.join(words(clause))})" for clause in rules.any_signs[rules.any_types == index]]
    return ", ".join([*words(rules.signs[index]), *either])


def types(adata: AnnData, key: str, labels: pd.Categorical, colors: dict[str, str]) -> dict[str, Any]:
    """Return a row per type, subtypes under their parents."""
    codes, names = labels.codes.astype(np.intp) + 1, [NO_LABEL, *labels.categories]
    counts = dict(zip(names, np.bincount(codes).tolist(), strict=True))
    rules, listed, sums = store.read_rules(adata, key), {}, {}
    if rules is not None:
        statuses = store.read_table(adata, key)["status"]
        for index, (name, depth) in enumerate(zip(rules.types, rules.lineage.sum(axis=0) - 1, strict=True)):
            listed[name] = {"depth": depth, "rule": _rule(rules, index), "status": statuses[index]}
    if rules is not None and f"{key}_confidence" in adata.obs.columns:
        sums = dict(zip(names, np.bincount(codes, column(adata, f"{key}_confidence")), strict=True))
    rows = []
    for name in dict.fromkeys([*listed, *names[1:], *names[: counts[NO_LABEL] > 0]]):
        count = counts.get(name, 0)
        confidence = f"{sums[name] / count:.2f}" if count and sums and name != UNKNOWN else ""
        row = {"name": name, "color": colors.get(name, FAINT), "count": count, "confidence": confidence}
        rows.append(row | listed.get(name, {"depth": 0, "rule": "", "status": "found"}))
    return {"rows": rows, "listed": rules is not None, "most": max(counts.values())}


def heatmap(adata: AnnData, key: str) -> dict[str, Any]:
    """Return the types' mean z-scores as a table of squares."""
    table = profiles(adata, key, key)
    squares = [
        [
            (diverging(value, Z_LIMIT), f"{value:.1f}", "−" * (sign < 0), sign != 0)
            for value, sign in zip(values, signs, strict=True)
        ]
        for values, signs in zip(table.values.tolist(), table.signs.tolist(), strict=True)
    ]
    scale = {"colors": DIVERGING, "low": f"−{Z_LIMIT}", "high": Z_LIMIT, "label": "mean z-score"}
    return {"rows": table.groups, "columns": table.markers, "squares": squares, "scale": scale}


def maps(
    adata: AnnData,
    labels: pd.Categorical,
    colors: dict[str, str],
    library_key: str | None,
    spatial_key: str,
    groupby: str | None,
) -> dict[str, Any] | None:
    """Return pictures of the images with the most cells, taken from each group in turn."""
    if spatial_key not in adata.obsm:
        return None
    xy, images = positions(adata, spatial_key), image_rows(adata, library_key)
    groups = None if groupby is None else categorical(adata, groupby)
    queues: dict[str, list[str]] = {name: [] for name in (("",) if groups is None else groups.categories)}
    for name in sorted(images, key=lambda image: -len(images[image])):
        queues["" if groups is None else groups[images[name][0]]].append(name)
    turns = zip_longest(*([(group, name) for name in queue] for group, queue in queues.items()))
    chosen = [each for turn in turns for each in turn if each][:_MOST_MAPS]
    palette = ["#ffffff", FAINT, *(colors[name] for name in labels.categories)]
    pictures = []
    for group, name in chosen:
        rows = images[name][raster.fair_order(len(images[name]))]
        picture = _picture(xy.take(rows, 0), labels.codes[rows].astype(np.uint16) + 2, palette, unit(adata))
        pictures.append(picture | {"name": name, "group": group, "n_cells": len(rows)})
    return {"pictures": pictures, "n_images": len(images)}


def _picture(xy: np.ndarray, values: np.ndarray, palette: list[str], unit: str) -> dict[str, Any]:
    radius = raster.cell_radius(xy)
    field = raster.frame(xy, radius)
    extent = np.array([field[3] - field[2], field[1] - field[0]])
    side = np.clip(_PIXELS_PER_RADIUS * extent.max() / radius, *_MAP_SIDES)
    canvas = np.zeros(np.ceil(side * extent / extent.max()).astype(int), np.uint16)
    raster.paint(canvas, xy, values, field, raster.filling(radius, extent.max() / side))
    table = bytes.fromhex("".join(palette).replace("#", ""))
    if len(palette) <= 256:
        picture = Image.fromarray(canvas.astype(np.uint8))
        picture.putpalette(table)
    else:
        picture = Image.fromarray(np.frombuffer(table, np.uint8).reshape(-1, 3)[canvas])
    file = io.BytesIO()
    picture.save(file, "png", compress_level=1)
    length, label = raster.scale_bar(extent[1], unit)
    return {
        "png": base64.b64encode(file.getvalue()).decode(),
        "aspect": extent[1] / extent[0],
        "bar": 100 * length / extent[1],
        "bar_label": label,
    }


def composition(
    adata: AnnData, key: str, colors: dict[str, str], sample_key: str | None, groupby: str | None
) -> dict[str, Any] | None:
    """Return a bar for each sample, by group; `None` for one sample, which the table of types shows."""
    table = counts_by_sample(adata, key, sample_key, groupby)
    if len(table) < 2:
        return None
    n_samples, groups = len(table), dict[str, list[Any]]()
    table = table.iloc[:: -(-n_samples // _MOST_BARS)]
    for (group, sample), counts in zip(table.index, table.to_numpy().tolist(), strict=True):
        parts = [
            (name, colors.get(name, FAINT), n) for name, n in zip(table.columns, counts, strict=True) if n
        ]
        groups.setdefault(group, []).append({"name": sample, "parts": parts, "total": sum(counts)})
    return {"groups": groups, "by": sample_key or groupby, "n_shown": len(table), "n_samples": n_samples}
