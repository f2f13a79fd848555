"""Sum products of marks over pairs of cells, by distance. No list of pairs is ever held.

A pair's weight is shared between the two nodes around its distance, so that smoothing can come afterwards.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiled import kernel
from .neighborhoods import BIN, CELL, SPARE_BINS, Layout, gather, weigh

_ONE = np.float32(1)
_RUN_PAIRS = 1 << 22  # single precision holds the sums of this many pairs to better than 1e-4


@intrinsic
def _add_four(typing: Any, target: Any, at: Any, source: Any, start: Any, scale: Any) -> Any:
    """Do `target[at : at + 4] += scale * source[start : start + 4]` as vectors, which numba would not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = ir.VectorType(ir.FloatType(), 4)

        def pointer(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.bitcast(builder.gep(data, [arguments[array + 1]]), four.as_pointer())

        scales = four(ir.Undefined)
        for lane in range(4):
            scales = builder.insert_element(scales, arguments[4], ir.IntType(32)(lane))
        to, added = pointer(0), builder.fmul(builder.load(pointer(2), align=4), scales)
        builder.store(builder.fadd(builder.load(to, align=4), added), to, align=4)

    return types.void(target, types.uint64, source, types.uint64, types.float32), generate


def pair_sums(
    layout: Layout, labels: np.ndarray, n_labels: int, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return columns x columns x nodes of the sums over ordered pairs, and the unordered pairs per bin.

    The columns are the labels, then those of `numbers`, which is cells x numeric marks.
    """
    n_bins, n_columns = layout.n_bins, n_labels + numbers.shape[1]
    sums = np.zeros((n_columns, n_columns, n_bins + 1))
    counts = np.zeros(n_bins + SPARE_BINS, np.int64)
    table = np.zeros((n_columns, n_columns, n_bins + SPARE_BINS, 4), np.float32)
    row_size = table[0, 0].size
    offsets = labels.astype(np.uint32) * np.uint32(row_size)
    block = 0
    while block < len(layout.blocks):
        stop = _count_types(layout, block, offsets, n_columns, table.ravel(), counts, np.empty_like(offsets))
        if numbers.size:
            _count_numbers(
                layout,
                block,
                stop,
                offsets,
                numbers,
                table.reshape(n_columns, -1),
                np.empty(row_size, np.float32),
            )
        _fold(table, sums)
        block = stop
    return sums, counts[:n_bins]


@kernel
def _count_types(
    layout: Layout,
    block: int,
    offsets: np.ndarray,
    n_columns: int,
    table: np.ndarray,
    counts: np.ndarray,
    near: np.ndarray,
) -> int:
    """Add pairs to the table, from `block` on until it is time to empty it; return the next block."""
    cells, bins, weights = layout.integers[CELL], layout.integers[BIN], layout.weights
    done = 0
    while block < len(layout.blocks) and done < _RUN_PAIRS + len(table):
        gathered = gather(layout, block)
        count = gathered[0]
        for k in range(count):
            near[k] = offsets[cells[k]]
        for center in range(layout.blocks[block, 1] - layout.blocks[block, 0]):
            weigh(layout, center, gathered)
            row = table[near[center] * n_columns :]
            for k in range(np.uint64(center + 1), np.uint64(count)):
                node = bins[k]
                _add_four(row, near[k] + np.uint64(4) * node, weights, np.uint64(4) * k, _ONE)
                counts[node] += 1
            done += count
        block += 1
    return block


@kernel
def _fold(table: np.ndarray, sums: np.ndarray) -> None:
    """Empty the table of unordered pairs into the sums over ordered ones."""
    for a in range(len(sums)):
        for b in range(len(sums)):
            row, there, back = table[a, b], sums[a, b], sums[b, a]
            outward = inward = np.float32(0)
            for k in range(len(there) - 1):
                there[k] += row[k, 0] + outward
                back[k] += row[k, 2] + inward
                outward, inward = row[k, 1], row[k, 3]
                row[k, 0] = row[k, 1] = row[k, 2] = row[k, 3] = 0
            there[-1] += outward
            back[-1] += inward


@kernel
def _count_numbers(
    layout: Layout,
    start: int,
    stop: int,
    offsets: np.ndarray,
    numbers: np.ndarray,
    table: np.ndarray,
    around: np.ndarray,
) -> None:
    """Add the products that have a numeric mark, for the blocks from `start` to `stop`."""
    cells, bins, weights = layout.integers[CELL], layout.integers[BIN], layout.weights
    size, n_numeric = len(around), numbers.shape[1]
    n_labels = len(table) - n_numeric
    for block in range(start, stop):
        gathered = gather(layout, block)
        for center in range(layout.blocks[block, 1] - layout.blocks[block, 0]):
            weigh(layout, center, gathered)
            own = numbers[cells[center]]
            for mark in range(n_numeric):
                # The centre's number with the others' labels, and the others' numbers by distance.
                row, value = table[n_labels + mark], own[mark]
                around[:] = 0
                for k in range(np.uint64(center + 1), np.uint64(gathered[0])):
                    cell, at, source = cells[k], np.uint64(4) * bins[k], np.uint64(4) * k
                    _add_four(row, offsets[cell] + at, weights, source, value)
                    _add_four(around, at, weights, source, numbers[cell, mark])
                # Those with the centre's label, and with each of its numbers.
                for other in range(-1, n_numeric):
                    column = offsets[cells[center]] // size if other < 0 else n_labels + other
                    target, scale = (
                        table[column, (n_labels + mark) * size :],
                        _ONE if other < 0 else own[other],
                    )
                    for place in range(size):
                        target[place] += scale * around[place]
