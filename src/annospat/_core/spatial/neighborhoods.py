"""Find the pairs within reach, and give each its distance bin and edge weights.

Cells are sorted into horizontal strips, and each strip is cut into blocks of about a dozen cells. A block
copies the later cells that it can reach into one buffer. Each of its cells then runs over that buffer in
loops without branches, which the compiler turns into vector instructions. Every unordered pair is met once.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from .tiles import Tile

CORRECTIONS = ("isotropic", "translate", "none")
SPARE_BINS = 4  # take the candidates that are no pair, in turns, so that their sums don't wait on each other
BLOCK_CELLS = 32

# Rows of the buffer of floats, and of that of integers.
X, Y, EDGE_X, EDGE_Y, DISTANCE, FRACTION, OUTWARD, INWARD = range(8)
CELL, BIN = range(2)

_ISOTROPIC, _TRANSLATE = 0, 1
_LANES = 16
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_LEAST_SHARE = np.float32(0.01)  # edge weights stop at 100
# A least-squares fit of arccos(t) / (pi sqrt(1 - t)) on 0..1.
_C0, _C1, _C2, _C3, _C4, _C5 = np.array(
    [0.4999996, -0.06827901, 0.0279525, -0.01425625, 0.0060967, -0.00135568], np.float32
)

# "contract" only allows fused multiply-add: NaN and infinity keep their meaning.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
part = njit(
    nogil=True, error_model="numpy", fastmath={"contract"}, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class Layout(NamedTuple):
    """A tile in the order of strips, with the buffers to search it."""

    x: np.ndarray
    y: np.ndarray
    strips: np.ndarray  # where each strip starts
    floors: np.ndarray  # per strip, its lowest y
    blocks: np.ndarray  # per block of own cells: start, stop, strip
    window: np.ndarray
    reach: float
    n_bins: int
    correction: int
    floats: np.ndarray
    integers: np.ndarray


@dataclass(frozen=True)
class Search:
    """How far to look for pairs, and how to bin and weigh them. `spacing` only affects the speed."""

    reach: float
    n_bins: int
    correction: str
    spacing: float

    def arrange(self, tile: Tile) -> tuple[Layout, np.ndarray]:
        """Return the tile's layout, and per cell of it the place in the tile."""
        side = min(max(5.5 * self.spacing, self.reach / 32), self.reach)
        n = len(tile.x)
        strips, floors, keys = np.empty(n + 1, np.int64), np.empty(n), np.empty(n)
        n_strips = _cut_strips(tile.x, tile.y, tile.n_own, tile.window, side, strips, floors, keys)
        order = np.argsort(keys)
        x, blocks = tile.x.take(order), np.empty((tile.n_own, 3), np.int64)
        n_blocks = _cut_blocks(x, tile.n_own, strips, 1.3 * side, blocks)
        room = (n // _LANES + 2 | 1) * _LANES
        layout = Layout(
            x,
            tile.y.take(order),
            strips[: n_strips + 1],
            floors[:n_strips],
            blocks[:n_blocks],
            np.array(tile.window),
            float(self.reach),
            self.n_bins,
            CORRECTIONS.index(self.correction),
            np.zeros((8, room), np.float32),
            np.zeros((2, room), np.uint32),
        )
        return layout, order


@kernel
def _cut_strips(
    x: np.ndarray,
    y: np.ndarray,
    n_own: int,
    window: np.ndarray,
    side: float,
    strips: np.ndarray,
    floors: np.ndarray,
    keys: np.ndarray,
) -> int:
    count = 0
    scale = 0.5 / (window[1] - window[0])
    for i in range(len(x)):
        if i == 0 or i == n_own or y[i] > floors[count - 1] + side:
            strips[count], floors[count] = i, y[i]
            count += 1
        keys[i] = count + (x[i] - window[0]) * scale
    strips[count] = len(x)
    return count


@kernel
def _cut_blocks(x: np.ndarray, n_own: int, strips: np.ndarray, side: float, blocks: np.ndarray) -> int:
    count = strip = start = 0
    for i in range(1, n_own + 1):
        if i == strips[strip + 1] or i - start == BLOCK_CELLS or x[i] > x[start] + side:
            blocks[count, 0], blocks[count, 1], blocks[count, 2] = start, i, strip
            count, start = count + 1, i
            strip += i == strips[strip + 1]
    return count


@part
def gather(layout: Layout, block: int) -> tuple[int, bool]:
    """Copy a block's cells, then the later ones in its reach, into the buffer.

    Returns their number, and whether any of them is within reach of the window's edge.
    """
    x, y, strips, floors, window = layout.x, layout.y, layout.strips, layout.floors, layout.window
    floats, cells = layout.floats, layout.integers[CELL]
    start, stop, strip = layout.blocks[block, 0], layout.blocks[block, 1], layout.blocks[block, 2]
    left, right, top = x[start], x[stop - 1], y[start]
    for i in range(start, stop):
        top = y[i] if y[i] > top else top
    square = layout.reach * layout.reach * 1.0001
    count = 0
    for s in range(strip, len(floors)):
        gap = floors[s] - top if floors[s] > top else 0.0
        if gap * gap > square:
            break
        half = np.sqrt(square - gap * gap)
        low, high = (start, start) if s == strip else (strips[s], strips[s + 1])
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if x[middle] < left - half else (low, middle)
        for j in range(np.uint64(low), np.uint64(strips[s + 1])):
            if x[j] > right + half:
                break
            dx = abs(x[j] - (left + right) / 2) - (right - left) / 2
            dx, dy = (dx + abs(dx)) / 2, (y[j] - top + abs(y[j] - top)) / 2
            cells[np.uint64(count)] = j
            count += dx * dx + dy * dy <= square
    x_min, x_max, y_min, y_max, reach = window[0], window[1], window[2], window[3], layout.reach
    near_edge = False
    for k in range(count):
        xj, yj = x[cells[k]], y[cells[k]]
        # Relative to the block, single precision is as good in any part of the slide.
        floats[X, k], floats[Y, k] = xj - left, yj - top
        edge_x = xj - x_min if xj - x_min < x_max - xj else x_max - xj
        edge_y = yj - y_min if yj - y_min < y_max - yj else y_max - yj
        floats[EDGE_X, k], floats[EDGE_Y, k] = edge_x, edge_y
        near_edge |= (edge_x < reach) | (edge_y < reach)
    return count, near_edge


@part
def _cut_off(edge: np.float32, distance: np.float32, inverse: np.float32) -> np.float32:
    """Return the share of a circle that lies beyond a straight edge."""
    t = edge * inverse
    share = np.sqrt((distance - edge) * inverse) * (
        _C0 + t * (_C1 + t * (_C2 + t * (_C3 + t * (_C4 + t * _C5))))
    )
    return share if edge < distance else _ZERO


@part
def _overlap(first: np.float32, second: np.float32) -> np.float32:
    """Return the share of a circle that lies beyond both edges of a corner."""
    both = (first + second - _HALF) * _HALF
    return both if both > _ZERO else _ZERO


@part
def _weight(share: np.float32) -> np.float32:
    return _ONE / (share if share > _LEAST_SHARE else _LEAST_SHARE)


@part
def weigh(layout: Layout, center: int, count: int, near_edge: bool) -> bool:
    """Pair the buffer's cell `center` with those after it: fill in `BIN` and `FRACTION`.

    Where it returns True, `OUTWARD` holds the edge weights seen from the centre and `INWARD` those seen
    from the other cell. Otherwise all weights are 1.
    """
    floats, bins, n_bins = layout.floats, layout.integers[BIN], np.int32(layout.n_bins)
    xs, ys, distances, fractions = floats[X], floats[Y], floats[DISTANCE], floats[FRACTION]
    outward, inward, edges_x, edges_y = floats[OUTWARD], floats[INWARD], floats[EDGE_X], floats[EDGE_Y]
    count = (count + _LANES - 1) // _LANES * _LANES
    x, y = xs[center], ys[center]
    square, scale = np.float32(layout.reach * layout.reach), np.float32(n_bins * (1 - 1e-6) / layout.reach)
    for k in range(count):
        dx, dy = xs[k] - x, ys[k] - y
        d2 = dx * dx + dy * dy
        distances[k] = distance = np.sqrt(d2)
        place = distance * scale if d2 <= square else np.float32(n_bins + (np.int32(k) & (SPARE_BINS - 1)))
        whole = np.int32(place)
        bins[k], fractions[k] = whole, place - np.float32(whole)
    # Drop the self-pair by index: two cells can share a centroid.
    for k in range(center + 1):
        bins[k] = n_bins

    width = np.float32(layout.window[1] - layout.window[0])
    height = np.float32(layout.window[3] - layout.window[2])
    if layout.correction == _TRANSLATE:
        for k in range(count):
            overlap = (width - abs(xs[k] - x)) * (height - abs(ys[k] - y))
            outward[k] = inward[k] = _weight(overlap / (width * height))
        return True
    if layout.correction != _ISOTROPIC or not near_edge:
        return False
    edge_x, edge_y = edges_x[center], edges_y[center]
    if 2 * layout.reach <= width and 2 * layout.reach <= height:
        for k in range(count):
            d = distances[k]
            inverse = _ONE / d
            a, b = _cut_off(edge_x, d, inverse), _cut_off(edge_y, d, inverse)
            outward[k] = _weight(_ONE - a - b + _overlap(a, b))
            a, b = _cut_off(edges_x[k], d, inverse), _cut_off(edges_y[k], d, inverse)
            inward[k] = _weight(_ONE - a - b + _overlap(a, b))
        return True
    # In a narrow window a circle can cross opposite edges too.
    for row in (OUTWARD, INWARD):
        weights = floats[row]
        for k in range(count):
            d = distances[k]
            inverse = _ONE / d
            ex, ey = (edge_x, edge_y) if row == OUTWARD else (edges_x[k], edges_y[k])
            a, b = _cut_off(ex, d, inverse), _cut_off(ey, d, inverse)
            c, e = _cut_off(width - ex, d, inverse), _cut_off(height - ey, d, inverse)
            corners = _overlap(a, b) + _overlap(a, e) + _overlap(c, b) + _overlap(c, e)
            weights[k] = _weight(_ONE - a - b - c - e + corners)
    return True
