"""Cut images into tiles, and spread the tiles over threads or a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ..parallel import spread
from .images import Images, batches

if TYPE_CHECKING:
    from distributed import Client

Sums = tuple[np.ndarray, ...]
Keep = Callable[[slice, Any], None]

TILE_CELLS = (4096, 65_536)


@dataclass(frozen=True)
class Tile:
    """Whole images, or a band of one: its own cells in ascending y, then those above that they can reach.

    The cells that image `i` owns are `starts[i]:starts[i + 1]`, and a pair belongs to the tile that owns its
    lower cell. `extra` is what the method asked to have sent along.
    """

    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    windows: np.ndarray
    extra: Any


class Method(Protocol):
    """A statistic made from sums over pairs of cells. It travels to the workers, so it holds no cells."""

    @property
    def batch(self) -> int:
        """The most images in a tile. Threads take turns at Python, so small steps hold them up."""

    def count(self, tile: Tile) -> Sums:
        """Return the tile's share of its images' sums."""

    def finish(self, sums: Sums) -> Any:
        """Turn the sums of whole images into their results."""


class _Span(NamedTuple):
    """The images of a tile, and the sorted cells that it owns."""

    images: slice
    cells: slice
    whole: bool


def _plan(images: Images, most: int, reach: float) -> Iterator[list[_Span]]:
    """Yield the tiles of each task."""
    starts = images.starts
    # Enough tasks to keep workers busy, each long enough to outweigh clearing and adding its tables.
    size = int(np.clip(len(images.x) // 32, *TILE_CELLS))
    for batch in batches(starts, size):
        start, stop = int(starts[batch.start]), int(starts[batch.stop])
        if stop - start <= size:
            usable = np.diff(~images.flat[batch], prepend=False, append=False)
            yield [
                _Span(slice(first, last), slice(starts[first], starts[last]), whole=True)
                for low, high in (np.flatnonzero(usable) + batch.start).reshape(-1, 2).tolist()
                for first, last in pairwise([*range(low, high, most), high])
            ]
        elif not images.flat[batch.start]:
            # The topmost cells have few above them, so the last band gets more cells for the same work.
            y, bands = images.y[start:stop], -((start - stop) // size)
            spared = min(len(y) - int(np.searchsorted(y, y[-1] - 0.4 * reach)), len(y) // bands // 2)
            cuts = [start + (len(y) - spared) * band // bands for band in range(bands)]
            yield from ([_Span(batch, slice(*cut), whole=False)] for cut in pairwise([*cuts, stop]))


def _work(method: Method, spans: list[_Span], tiles: list[Tile], keep: Keep | None) -> list[Any]:
    """Return a band's sums, or the results of whole images unless `keep` takes them."""
    if not spans[0].whole:
        return [method.count(tiles[0])]
    results = (method.finish(method.count(tile)) for tile in tiles)
    if keep is None:
        return list(results)
    for span, result in zip(spans, results, strict=True):
        keep(span.images, result)
    return []


def over_images(
    method: Method,
    images: Images,
    extras: Callable[[int, slice], Any],
    keep: Keep,
    reach: float,
    *,
    n_jobs: int | None,
    client: Client | None,
    description: str,
) -> None:
    """Give `keep` each run of the images that have area, with its results. Tiles don't depend on the workers.

    `extras` gives what a tile carries beside positions, from its first image and its slice of sorted cells.
    """

    def tile(span: _Span) -> Tile:
        start, stop = span.cells.start, span.cells.stop
        starts = images.starts[span.images.start : span.images.stop + 1]
        above = np.searchsorted(images.y[stop : starts[-1]], images.y[stop - 1] + reach * 1.001, "right")
        part = slice(start, stop + int(above))
        return Tile(
            images.x[part],
            images.y[part],
            starts - start if span.whole else np.array([0, stop - start]),
            images.windows[span.images],
            extras(span.images.start, part),
        )

    plan = [spans for spans in _plan(images, method.batch, reach) if spans]
    # Threads store their own results: first touching that memory can cost as much as counting the pairs.
    at_once = keep if client is None else None
    tasks = ((method, spans, [tile(span) for span in spans], at_once) for spans in plan)
    sums: Sums = ()
    for index, results in enumerate(
        spread(_work, tasks, n_jobs=n_jobs, client=client, total=len(plan), description=description)
    ):
        for span, result in zip(plan[index], results, strict=False):
            if span.whole:
                keep(span.images, result)
                continue
            sums = tuple(map(np.add, sums, result)) if sums else result
            if span.cells.stop == images.starts[span.images.stop]:
                keep(span.images, method.finish(sums))
                sums = ()
