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
from .neighborhoods import BIN, BLOCK_CELLS, CELL, SPARE_BINS, Layout, gather, weigh

_RUN_PAIRS = 1 << 22  # single precision holds the sums of this many pairs to better than 1e-4


@intrinsic
def _add_four(typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """Do `target[at : at + 4] += source[start : start + 4]` in one instruction, which numba would not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = ir.VectorType(ir.FloatType(), 4).as_pointer()
        arrays = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2))
        to, of = (
            builder.bitcast(builder.gep(array.data, [index]), four)
            for array, index in zip(arrays, arguments[1::2], strict=True)
        )
        builder.store(builder.fadd(builder.load(to, align=4), builder.load(of, align=4)), to, align=4)

    return types.void(target, types.uint64, source, types.uint64), generate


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
    cells, bins, weights = layout.integers[CELL], layout.integers[BIN], layout.weights
    done = 0
    while block < len(layout.blocks) and done < _RUN_PAIRS + len(table):
        gathered = gather(layout, block)
        count = gathered[0]
        for k in range(count):
            near[k] = offsets[cells[k]]
        for center in range(layout.blocks[block, 1] - layout.blocks[block, 0]):
            weigh(layout, center, gathered)
            row = table[near[center] * n_types :]
            for k in range(np.uint64(center + 1), np.uint64(count)):
                node = bins[k]
                _add_four(row, near[k] + np.uint64(4) * node, weights, np.uint64(4) * k)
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
    cells, bins, weights = layout.integers[CELL], layout.integers[BIN], layout.weights
    first = layout.blocks[block, 0]
    while block < len(layout.blocks) and layout.blocks[block, 1] - first <= len(around):
        gathered = gather(layout, block)
        start = layout.blocks[block, 0]
        for center in range(layout.blocks[block, 1] - start):
            weigh(layout, center, gathered)
            sums = around[start - first + center]
            for k in range(center + 1, gathered[0]):
                node, cell = bins[k], cells[k]
                if node >= layout.n_bins:
                    continue
                counts[node] += 1
                for m in range(marks.shape[1]):
                    if marks[cell, m] != 0:
                        sums[node, 0, m] += weights[4 * k] * marks[cell, m]
                        sums[node + 1, 0, m] += weights[4 * k + 1] * marks[cell, m]
                        sums[node, 1, m] += weights[4 * k + 2] * marks[cell, m]
                        sums[node + 1, 1, m] += weights[4 * k + 3] * marks[cell, m]
        block += 1
    return block
