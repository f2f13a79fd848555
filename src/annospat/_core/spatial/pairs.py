"""Sum products of marks over pairs of cells, by distance. No list of pairs is ever held.

A pair's weight is shared between the two nodes around its distance, so that smoothing can come afterwards.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .neighborhoods import (
    BIN,
    BLOCK_CELLS,
    CELL,
    FRACTION,
    INWARD,
    OUTWARD,
    SPARE_BINS,
    Layout,
    gather,
    kernel,
    weigh,
)

_ONE = np.float32(1)
_RUN_PAIRS = 1 << 22  # single precision holds the sums of this many pairs to better than 1e-4


@intrinsic
def _add_pair(typing: Any, table: Any, at: Any, fraction: Any, outward: Any, inward: Any) -> Any:
    """Add `(1 - fraction, fraction)` times each of the two weights to `table[at : at + 4]`.

    As one vector instruction, which numba doesn't make of four scalar statements.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, index, share, first, second = arguments
        four = ir.VectorType(ir.FloatType(), 4)

        def pack(*values: Any) -> Any:
            vector = ir.Constant(four, ir.Undefined)
            for lane, value in enumerate(values):
                vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
            return vector

        shares = builder.fmul(
            pack(share, share, share, share), ir.Constant(four, [-1.0, 1.0] * 2), flags=["contract"]
        )
        shares = builder.fadd(shares, ir.Constant(four, [1.0, 0.0] * 2), flags=["contract"])
        added = builder.fmul(shares, pack(first, first, second, second), flags=["contract"])
        data = context.make_array(signature.args[0])(context, builder, array).data
        pointer = builder.bitcast(builder.gep(data, [index]), four.as_pointer())
        builder.store(
            builder.fadd(builder.load(pointer, align=4), added, flags=["contract"]), pointer, align=4
        )

    return types.void(table, types.uint64, types.float32, types.float32, types.float32), generate


def type_sums(layout: Layout, labels: np.ndarray, n_types: int) -> tuple[np.ndarray, np.ndarray]:
    """Return types x types x nodes of summed edge weights, and the unordered pairs per bin."""
    n_bins = layout.n_bins
    sums = np.zeros((n_types, n_types, n_bins + 1))
    counts = np.zeros(n_bins + SPARE_BINS, np.int64)
    table = np.zeros((n_types, n_types, n_bins + SPARE_BINS, 4), np.float32)
    offsets = labels.astype(np.uint32) * np.uint32(table[0, 0].size)
    block = 0
    while block < len(layout.blocks):
        block = _count_types(layout, block, offsets, n_types, table.ravel(), counts, np.empty_like(offsets))
        _fold(table, sums)
    return sums, counts[:n_bins]


@kernel
def _count_types(
    layout: Layout,
    block: int,
    offsets: np.ndarray,
    n_types: int,
    table: np.ndarray,
    counts: np.ndarray,
    near: np.ndarray,
) -> int:
    """Add pairs to the table, from `block` on until it is time to empty it; return the next block."""
    cells, bins = layout.integers[CELL], layout.integers[BIN]
    fractions, outward, inward = layout.floats[FRACTION], layout.floats[OUTWARD], layout.floats[INWARD]
    done = 0
    while block < len(layout.blocks) and done < _RUN_PAIRS + len(table):
        count, near_edge = gather(layout, block)
        for k in range(count):
            near[k] = offsets[cells[k]]
        for center in range(layout.blocks[block, 1] - layout.blocks[block, 0]):
            row = np.uint64(near[center] * n_types)
            if weigh(layout, center, count, near_edge):
                for k in range(count):
                    at = row + near[k] + np.uint64(4) * bins[k]
                    counts[bins[k]] += 1
                    _add_pair(table, at, fractions[k], outward[k], inward[k])
            else:
                for k in range(count):
                    at = row + near[k] + np.uint64(4) * bins[k]
                    counts[bins[k]] += 1
                    _add_pair(table, at, fractions[k], _ONE, _ONE)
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


def mark_sums(layout: Layout, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `type_sums` for cells x marks of any numbers: sum around each cell, then multiply matrices."""
    n_bins, n_marks = layout.n_bins, marks.shape[1]
    sums = np.zeros((n_marks, n_bins + 1, 2, n_marks))
    counts = np.zeros(n_bins + SPARE_BINS, np.int64)
    around = np.empty((4 * BLOCK_CELLS, n_bins + 1, 2, n_marks), np.float32)
    block = 0
    while block < len(layout.blocks):
        start = layout.blocks[block, 0]
        around.fill(0)
        block = _sum_around(layout, block, marks, around, counts)
        stop = layout.blocks[block - 1, 1]
        sums += (marks[start:stop].T @ around[: stop - start].reshape(stop - start, -1)).reshape(sums.shape)
    return sums[:, :, 0].transpose(0, 2, 1) + sums[:, :, 1].transpose(2, 0, 1), counts[:n_bins]


@kernel
def _sum_around(layout: Layout, block: int, marks: np.ndarray, around: np.ndarray, counts: np.ndarray) -> int:
    cells, bins, floats = layout.integers[CELL], layout.integers[BIN], layout.floats
    first = layout.blocks[block, 0]
    while block < len(layout.blocks) and layout.blocks[block, 1] - first <= len(around):
        count, near_edge = gather(layout, block)
        start = layout.blocks[block, 0]
        for center in range(layout.blocks[block, 1] - start):
            weighted = weigh(layout, center, count, near_edge)
            sums = around[start - first + center]
            for k in range(count):
                node, cell, share = bins[k], cells[k], floats[FRACTION, k]
                if node >= layout.n_bins:
                    continue
                counts[node] += 1
                outward, inward = (floats[OUTWARD, k], floats[INWARD, k]) if weighted else (_ONE, _ONE)
                for m in range(marks.shape[1]):
                    if marks[cell, m] != 0:
                        lower, upper = marks[cell, m] * (_ONE - share), marks[cell, m] * share
                        sums[node, 0, m] += outward * lower
                        sums[node, 1, m] += inward * lower
                        sums[node + 1, 0, m] += outward * upper
                        sums[node + 1, 1, m] += inward * upper
        block += 1
    return block
