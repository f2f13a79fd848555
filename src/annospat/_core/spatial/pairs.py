"""Sum products of marks over pairs of cells, by distance. No list of pairs is ever held.

A pair's weight is shared between the two nodes around its distance, so that smoothing can come afterwards.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiled import formula, kernel, part
from .neighborhoods import BIN, CELL, SPARE_BINS, Layout, gather, weigh

_ONE = np.float32(1)
_RUN_PAIRS = 1 << 22  # single precision holds the sums of this many pairs to better than 1e-4


@intrinsic
def _add_four(typing: Any, target: Any, at: Any, source: Any, start: Any, scale: Any) -> Any:
    """Do `target.flat[at : at + 4] += scale * source[start : start + 4]` as vectors; numba would not."""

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
    layout: Layout, labels: np.ndarray, n_labels: int, numbers: np.ndarray, enough: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return images x columns x columns x nodes of sums over ordered pairs, and the unordered pairs per bin.

    The columns are the labels, then those of `numbers`, which is cells x numeric marks. Where all bins from
    some distance on have `enough` pairs, only the first of those is counted to the end.
    """
    n_images, n_bins, n_columns = len(layout.windows), layout.n_bins, n_labels + numbers.shape[1]
    sums = np.zeros((n_images, n_columns, n_columns, n_bins + 1), np.float32)
    counts = np.zeros((n_images, n_bins + SPARE_BINS), np.int64)
    table = np.zeros((n_columns, n_columns, n_bins + SPARE_BINS, 4), np.float32)
    row_size, run = table[0, 0].size, _RUN_PAIRS + table.size
    offsets = labels.astype(np.uint32) * np.uint32(row_size)
    _count_types(layout, offsets, run, enough, table, sums, counts, np.empty_like(offsets))
    if numbers.size:
        rows = table.reshape(n_columns, -1)
        _count_numbers(layout, offsets, run, numbers, table, rows, sums, np.empty(row_size, np.float32))
    return sums, counts[:, :n_bins]


@formula
def _ends_image(blocks: np.ndarray, block: int) -> bool:
    return bool(block + 1 == len(blocks) or blocks[block + 1, 3] != blocks[block, 3])


@kernel
def _count_types(
    layout: Layout,
    offsets: np.ndarray,
    run: int,
    enough: int,
    table: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
    near: np.ndarray,
) -> None:
    """Add the pairs of labels to the sums, by way of the table, which is emptied after `run` pairs."""
    cells, bins, weights = layout.integers[CELL], layout.integers[BIN], layout.weights
    done, full = 0, layout.n_bins
    for block in range(len(layout.blocks)):
        gathered, image = gather(layout, block), layout.blocks[block, 3]
        count, counted = gathered[0], counts[image]
        for k in range(count):
            near[k] = offsets[cells[k]]
        while full > 0 and counted[full - 1] >= enough:
            full -= 1
        limit = full + (full < layout.n_bins)
        for center in range(layout.blocks[block, 1] - layout.blocks[block, 0]):
            if weigh(layout, center, gathered) < limit:
                for k in range(np.uint64(center + 1), np.uint64(count)):
                    counted[bins[k]] += 1
            row = np.uint64(near[center]) * np.uint64(len(table))
            for k in range(np.uint64(center + 1), np.uint64(count)):
                _add_four(table, row + near[k] + np.uint64(4) * bins[k], weights, np.uint64(4) * k, _ONE)
            done += count
        if _ends_image(layout.blocks, block) or done > run:
            _fold(table, sums[image])
            done, full = 0, layout.n_bins


@part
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
    offsets: np.ndarray,
    run: int,
    numbers: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    sums: np.ndarray,
    around: np.ndarray,
) -> None:
    """Add the products that have a numeric mark. `rows` is the table with its later axes joined."""
    cells, bins, weights = layout.integers[CELL], layout.integers[BIN], layout.weights
    size, n_numeric = len(around), numbers.shape[1]
    n_labels, done = len(table) - n_numeric, 0
    for block in range(len(layout.blocks)):
        gathered = gather(layout, block)
        for center in range(layout.blocks[block, 1] - layout.blocks[block, 0]):
            weigh(layout, center, gathered)
            own = numbers[cells[center]]
            for mark in range(n_numeric):
                # The centre's number with the others' labels, and the others' numbers by distance.
                row, value = rows[n_labels + mark], own[mark]
                around[:] = 0
                for k in range(np.uint64(center + 1), np.uint64(gathered[0])):
                    cell, at, source = cells[k], np.uint64(4) * bins[k], np.uint64(4) * k
                    _add_four(row, offsets[cell] + at, weights, source, value)
                    _add_four(around, at, weights, source, numbers[cell, mark])
                # Those with the centre's label, and with each of its numbers.
                for other in range(-1, n_numeric):
                    column = offsets[cells[center]] // size if other < 0 else n_labels + other
                    target, scale = (
                        rows[column, (n_labels + mark) * size :],
                        _ONE if other < 0 else own[other],
                    )
                    for place in range(size):
                        target[place] += scale * around[place]
            done += gathered[0]
        if _ends_image(layout.blocks, block) or done > run:
            _fold(table, sums[layout.blocks[block, 3]])
            done = 0
