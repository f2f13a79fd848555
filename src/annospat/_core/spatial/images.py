"""The cells of a cohort, grouped by image and sorted for the search for pairs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..parallel import spread
from .compiled import kernel

_BATCH_CELLS = 32_768
_SPACING_SAMPLE = 4096
_FLAT = 1e-10  # the ratio of the variances across and along, below which cells lie on a line


@dataclass(frozen=True)
class Images:
    """Positions by image, each image in ascending y. The order doesn't depend on that of the input.

    Attributes
    ----------
    rows
        Per sorted cell, its row in the input.
    starts
        Image `i` is `starts[i]:starts[i + 1]`.
    windows
        Images x (x min, x max, y min, y max).
    flat
        Per image, whether its cells span no area.
    """

    x: np.ndarray
    y: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    windows: np.ndarray
    flat: np.ndarray

    def __len__(self) -> int:
        return len(self.flat)

    def cells(self, image: int) -> slice:
        """Return where an image's cells are."""
        return slice(int(self.starts[image]), int(self.starts[image + 1]))

    def points(self, image: int) -> np.ndarray:
        """Return an image's cells x (x, y)."""
        return np.column_stack([self.x[self.cells(image)], self.y[self.cells(image)]])

    def without(self, skipped: np.ndarray) -> Images:
        """Return the same cells, with the images that are `skipped` marked as having no area."""
        return replace(self, flat=self.flat | skipped)

    def shuffled(self, movable: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return an order of the cells in which the `movable` ones of each image have changed places."""
        order, places = np.arange(len(movable)), np.flatnonzero(movable)
        moved = places.copy()
        for start, stop in pairwise(np.searchsorted(places, self.starts).tolist()):
            rng.shuffle(moved[start:stop])
        order[places] = moved
        return order


def batches(starts: np.ndarray, cells: int, most: int = 64) -> Iterator[range]:
    """Cut images into runs of at most `most` images and `cells` cells; a larger image stands alone."""
    first = 0
    while first < len(starts) - 1:
        fits = int(np.searchsorted(starts, starts[first] + cells, side="right")) - 1
        stop = min(max(fits, first + 1), first + most)
        yield range(first, stop)
        first = stop


def sort_cells(xy: np.ndarray, image: np.ndarray, n_images: int, n_jobs: int | None = None) -> Images:
    """Group cells by their `image` code, none of which may be unused."""
    n = len(xy)
    if n_images == 1:
        rows, starts = np.arange(n), np.array([0, n])
    else:
        rows = np.argsort(image, kind="stable")
        starts = np.searchsorted(image[rows], np.arange(n_images + 1))
    images = Images(np.empty(n), np.empty(n), rows, starts, np.empty((n_images, 4)), np.empty(n_images, bool))

    precision = float(np.finfo(xy.dtype).eps) if xy.dtype.kind == "f" else 0.0

    def sort(batch: range) -> None:
        for index in batch:
            cells = images.cells(index)
            points = np.ascontiguousarray(xy if n_images == 1 else xy.take(rows[cells], 0), np.float64)
            x, y = images.x[cells], images.y[cells]
            images.flat[index] = _survey(points, images.windows[index], y, precision)
            order = np.argsort(y)
            _place(points, order, x, y)
            rows[cells] = order if n_images == 1 else rows[cells].take(order)

    list(spread(sort, [(batch,) for batch in batches(starts, _BATCH_CELLS)], n_jobs=n_jobs))
    return images


@kernel
def _survey(points: np.ndarray, window: np.ndarray, keys: np.ndarray, precision: float) -> bool:
    """Fill in the bounding rectangle and the keys to sort by, and say whether the cells lie on a line."""
    n = len(points)
    x0 = left = right = points[0, 0]
    y0 = bottom = top = points[0, 1]
    sx = sy = sxx = syy = sxy = 0.0
    for i in range(n):
        x, y = points[i, 0], points[i, 1]
        left, right = x if x < left else left, x if x > right else right
        bottom, top = y if y < bottom else bottom, y if y > top else top
        x, y = x - x0, y - y0
        sx, sy, sxx, syy, sxy = sx + x, sy + y, sxx + x * x, syy + y * y, sxy + x * y
    window[0], window[1], window[2], window[3] = left, right, bottom, top
    for i in range(n):
        # x breaks ties in y, which are the rule where positions are whole pixels.
        keys[i] = (points[i, 1] - bottom) + (points[i, 0] - left) * 1e-12
    sxx, syy, sxy = sxx - sx * sx / n, syy - sy * sy / n, sxy - sx * sy / n
    rounding = precision * (abs(x0) + abs(y0)) / 4
    return sxx * syy - sxy * sxy <= (sxx + syy) * (_FLAT * (sxx + syy) + n * rounding * rounding)


@kernel
def _place(points: np.ndarray, order: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    for i in range(len(order)):
        x[i], y[i] = points[order[i], 0], points[order[i], 1]


def cell_spacing(images: Images) -> float:
    """Return the median distance from a cell to the nearest other position, or NaN if no image has area.

    A large cohort is represented by evenly spaced cells of it.
    """
    usable = np.diff(images.starts)[~images.flat].sum()
    if not usable:
        return np.nan
    cells = np.arange(0, len(images.x), -(-usable // _SPACING_SAMPLE))
    image = np.searchsorted(images.starts, cells, side="right") - 1
    cells, image = cells[~images.flat[image]], image[~images.flat[image]]
    squares = np.empty(len(cells))
    _nearest_squares(images.x, images.y, cells, images.starts[image], images.starts[image + 1], squares)
    return float(np.median(np.sqrt(squares)))


@kernel
def _nearest_squares(
    x: np.ndarray, y: np.ndarray, cells: np.ndarray, starts: np.ndarray, stops: np.ndarray, out: np.ndarray
) -> None:
    for k in range(len(cells)):
        i = below = above = cells[k]
        xi, yi = x[i], y[i]
        # Squares order like their bits, and a minimum of integers vectorises. Less 1, a zero sorts last.
        least = np.float64(np.inf).view(np.uint64) - np.uint64(1)
        best = np.inf
        while below > starts[k] or above < stops[k]:
            if above < stops[k]:
                low, high = above, above + 64 if above + 64 < stops[k] else stops[k]
                above, end = high, high - 1
            else:
                low, high = below - 64 if below - 64 > starts[k] else starts[k], below
                below = end = low
            for j in range(np.uint64(low), np.uint64(high)):
                dx, dy = x[j] - xi, y[j] - yi
                bits = np.float64(dx * dx + dy * dy).view(np.uint64) - np.uint64(1)
                least = bits if bits < least else least
            best = np.uint64(least + np.uint64(1)).view(np.float64)
            if (y[end] - yi) * (y[end] - yi) >= best:
                above, below = (stops[k], below) if end >= i else (above, starts[k])
        out[k] = best


def default_reach(images: Images, spacing: float, *, given_windows: bool) -> float:
    """Return the median over images of min(short side / 4, the radius that holds 1,000 cells).

    Stray cells far from the tissue don't count towards its extent, and gaps in the tissue can't stretch
    the result beyond 64 times the `spacing` of cells.
    """
    reaches = []
    for index, (start, stop) in enumerate(pairwise(images.starts.tolist())):
        if images.flat[index]:
            continue
        left, right, bottom, top = images.windows[index].tolist()
        width, height = right - left, top - bottom
        if not given_windows:
            width = _extent(images.x[start:stop], left, right)
            height = _extent(images.y[start:stop], bottom, top)
        reaches.append(min(width / 4, height / 4, (1000 * width * height / (np.pi * (stop - start))) ** 0.5))
    return min(float(np.median(reaches)), 64 * spacing)


def _extent(values: np.ndarray, low: float, high: float) -> float:
    """Return the range of the values, without those far outside their central nine tenths."""
    sample = np.sort(values[:: len(values) // 1024 + 1])
    first, last = sample[len(sample) // 20], sample[-1 - len(sample) // 20]
    floor, ceiling = 2 * first - last, 2 * last - first
    if first == last or (floor <= low and high <= ceiling):
        return high - low
    return float(np.ptp(values[(values >= floor) & (values <= ceiling)]))
