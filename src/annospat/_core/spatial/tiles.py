"""Cut images into tiles, and spread the tiles over threads or a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..parallel import spread
from .images import Images, batches

if TYPE_CHECKING:
    from distributed import Client

Sums = tuple[np.ndarray, ...]

TILE_CELLS = (4096, 65_536)


@dataclass(frozen=True)
class Tile:
    """A band of an image: `n_own` cells in ascending y, then those above that they can reach.

    A pair belongs to the tile that owns its lower cell. `extra` is what the method asked to have sent along.
    """

    x: np.ndarray
    y: np.ndarray
    n_own: int
    window: np.ndarray
    extra: Any


class Method(Protocol):
    """A statistic made from sums over pairs of cells. It travels to the workers, so it holds no cells."""

    def count(self, tile: Tile) -> Sums:
        """Return the tile's share of the sums."""

    @property
    def batch(self) -> int:
        """How many images to finish at once. Threads take turns at Python, so small steps hold them up."""

    def finish(self, images: list[Sums]) -> Iterable[Any]:
        """Turn the sums of whole images into their results."""


def _work(method: Method, tiles: list[Tile], whole: bool) -> Any:
    if not whole:
        return method.count(tiles[0])
    results: list[Any] = []
    for start in range(0, len(tiles), method.batch):
        results += method.finish([method.count(tile) for tile in tiles[start : start + method.batch]])
    return results


def over_images(
    method: Method,
    images: Images,
    extras: Callable[[int, slice], Any],
    reach: float,
    *,
    n_jobs: int | None,
    client: Client | None,
    description: str,
) -> Iterator[tuple[int, Any]]:
    """Yield the index and result of each image that has area. Tiles don't depend on the workers.

    `extras` gives what a tile carries beside positions, from the image and the slice of sorted cells.
    """
    # Enough tasks to keep workers busy, each long enough to outweigh clearing and adding its tables.
    size = int(np.clip(len(images.x) // 32, *TILE_CELLS))
    plan: list[list[tuple[int, int, int]]] = []
    for batch in batches(images.starts, size):
        spans = [(i, int(images.starts[i]), int(images.starts[i + 1])) for i in batch if not images.flat[i]]
        if len(spans) == 1:
            image, start, stop = spans[0]
            cuts = np.linspace(start, stop, -((start - stop) // size) + 1).astype(int).tolist()
            plan.extend([(image, *cut)] for cut in pairwise(cuts))
        elif spans:
            plan.append(spans)

    def tile(image: int, start: int, stop: int) -> Tile:
        cells = images.cells(image)
        above = np.searchsorted(images.y[stop : cells.stop], images.y[stop - 1] + reach * 1.001, "right")
        part = slice(start, stop + int(above))
        return Tile(
            images.x[part],
            images.y[part],
            stop - start,
            images.windows[image],
            extras(image, part),
        )

    def is_whole(spans: list[tuple[int, int, int]]) -> bool:
        return slice(*spans[0][1:]) == images.cells(spans[0][0])

    tasks = ((method, [tile(*span) for span in spans], is_whole(spans)) for spans in plan)
    results = spread(_work, tasks, n_jobs=n_jobs, client=client, total=len(plan), description=description)
    sums: Sums = ()
    for spans, result in zip(plan, results, strict=True):
        image, _, stop = spans[0]
        if is_whole(spans):
            yield from zip([span[0] for span in spans], result, strict=True)
            continue
        sums = tuple(map(np.add, sums, result)) if sums else result
        if stop == images.starts[image + 1]:
            yield from zip([image], method.finish([sums]), strict=True)
            sums = ()
