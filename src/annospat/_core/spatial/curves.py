"""Mark cross-correlation curves from sums over pairs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from .images import Images
from .neighborhoods import Search
from .pairs import mark_sums, type_sums
from .summaries import SUMMARIES, summarize
from .tiles import Sums, Tile, over_images

if TYPE_CHECKING:
    from distributed import Client

ESTIMATORS = ("unbiased", "spatstat")
MIN_PAIRS = 10
BINS_PER_BANDWIDTH = 6
_KERNEL_REACH = 6  # bandwidths


@dataclass(frozen=True)
class Grid:
    """The settings that all images share.

    `bandwidth` is NaN where each image has its own. Summaries span `r_low` to `r_high`.
    """

    r_max: float
    n_steps: int
    bandwidth: float
    correction: str
    estimator: str
    spacing: float
    r_low: float
    r_high: float

    @property
    def r(self) -> np.ndarray:
        """The distances at which curves are given."""
        return np.arange(self.n_steps) / (self.n_steps - 1) * self.r_max

    @property
    def steps(self) -> slice:
        """The steps that summaries span."""
        slack = 1e-9 * self.r_max
        start, stop = np.searchsorted(self.r, [self.r_low - slack, self.r_high + slack]).tolist()
        return slice(start, stop)

    @property
    def search(self) -> Search:
        """The search for pairs, with bins fine enough for the bandwidth."""
        own = np.isnan(self.bandwidth)
        n_bins = 1024 if own else max(64, int(np.ceil(BINS_PER_BANDWIDTH * self.r_max / self.bandwidth)))
        return Search(self.r_max, n_bins, self.correction, self.spacing)

    def smoother(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return nodes x steps of the kernel, the steps with enough pairs, and the bandwidth of an image."""
        edges = np.arange(len(counts) + 1) * (self.r_max / len(counts))
        bandwidth = _nrd0(counts, edges) if np.isnan(self.bandwidth) else self.bandwidth
        below, r = np.concatenate([[0], counts.cumsum()]), self.r
        nearby = np.interp(r + bandwidth, edges, below) - np.interp(r - bandwidth, edges, below)
        return (
            _gaussian(len(counts), self.n_steps, bandwidth / self.r_max),
            nearby > MIN_PAIRS - 0.5,
            bandwidth,
        )


@lru_cache(maxsize=2)
def _gaussian(n_bins: int, n_steps: int, width: float) -> np.ndarray:
    # Sharing a pair between two nodes has already spread it by a sixth of a bin's square, on average.
    variance = max(width**2 - 1 / (6 * n_bins**2), width**2 / 2)
    nodes, steps = (
        np.linspace(0, 1, n_bins + 1, dtype=np.float32),
        np.linspace(0, 1, n_steps, dtype=np.float32),
    )
    squares = np.square(nodes[:, None] - steps) / np.float32(variance)
    limit = np.float32(_KERNEL_REACH**2)
    return np.exp(np.minimum(squares, limit) / -2) * (squares < limit) * np.float32(width / variance**0.5)


def _nrd0(counts: np.ndarray, edges: np.ndarray) -> float:
    """Return Silverman's rule of thumb for the distances of all ordered pairs, from their histogram."""
    n = 2 * counts.sum()
    if n == 0:
        return float(edges[1])
    middles = (edges[:-1] + edges[1:]) / 2
    deviation = np.sqrt(2 * counts @ (middles - 2 * counts @ middles / n) ** 2 / (n - 1))
    ranks = np.array([0.25, 0.75]) * (n - 1)
    lower, upper = (
        middles[np.searchsorted(2 * counts.cumsum(), at, "right")] for at in (ranks // 1, -(-ranks // 1))
    )
    first, third = lower + (upper - lower) * (ranks % 1)
    return float(max(0.9 * (min(deviation, (third - first) / 1.34) or deviation) * n**-0.2, edges[1]))


@dataclass(frozen=True)
class Marks:
    """How the reported marks are made from the cells' labels and numbers.

    Attributes
    ----------
    members
        Type marks x labels, bool. The numeric marks follow these.
    inside
        Per label, whether it belongs to the population within which labels count as exchangeable.
    """

    members: np.ndarray
    inside: np.ndarray
    n_numeric: int

    def __len__(self) -> int:
        return len(self.members) + self.n_numeric

    @property
    def loadings(self) -> np.ndarray:
        """Marks x (labels, then numbers)."""
        n_types, n_labels = self.members.shape
        loadings = np.zeros((len(self), n_labels + self.n_numeric), np.float32)
        loadings[:n_types, :n_labels] = self.members
        loadings[n_types:, n_labels:] = np.eye(self.n_numeric)
        return loadings

    @property
    def fixed(self) -> np.ndarray:
        """Per mark, whether exchanging labels within a parent population leaves it as it is."""
        part = self.members[:, self.inside]
        same = (part.all(axis=1) | ~part.any(axis=1)) & ~self.inside.all()
        return np.concatenate([same, np.zeros(self.n_numeric, bool)])

    def neighbor_shares(self, shares: np.ndarray) -> np.ndarray:
        """Return what turns k into a share of neighbours. Against a parent population nothing does."""
        return shares if self.inside.all() else shares * np.nan


@dataclass(frozen=True)
class Curves:
    """The results of one image, or with a leading axis those of all."""

    k: np.ndarray  # marks x marks x steps
    summaries: np.ndarray  # marks x marks x SUMMARIES
    covered: np.ndarray  # per step, whether the image has enough pairs there
    bandwidth: np.ndarray
    n_cells: np.ndarray  # per mark, the cells in which it is above zero
    shares: np.ndarray  # per mark, its mean over all cells


def _pool(left: np.ndarray, table: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Combine the first two axes of a table."""
    return np.asarray(right @ (left @ table.reshape(len(table), -1)).reshape(len(left), *table.shape[1:]))


@dataclass(frozen=True)
class _CrossCorrelation:
    grid: Grid
    marks: Marks

    def count(self, tile: Tile) -> Sums:
        labels, numbers = tile.extra
        n_labels = len(self.marks.inside)
        layout, order = self.grid.search.arrange(tile)
        if not self.marks.n_numeric:
            totals = np.bincount(labels[: tile.n_own], minlength=n_labels).astype(float)
            return *type_sums(layout, labels.take(order), n_labels), totals, np.diag(totals)
        columns = np.hstack([labels[:, None] == np.arange(n_labels), numbers], dtype=np.float32)
        own = columns[: tile.n_own].astype(float)
        return *mark_sums(layout, columns.take(order, 0)), own.sum(axis=0), own.T @ own

    def finish(self, sums: Sums) -> tuple[np.ndarray, ...]:
        table, counts, totals, products = sums
        kernel, covered, bandwidth = self.grid.smoother(counts)
        table = (table.reshape(-1, len(kernel)).astype(np.float32) @ kernel).reshape(*table.shape[:2], -1)
        loadings = self.marks.loadings
        with np.errstate(divide="ignore", invalid="ignore"):
            k = _pool(loadings, table, loadings) / self._expected(table, loadings, totals, products)
        k[:, :, ~covered] = np.nan
        shares = self.marks.neighbor_shares(loadings @ totals / totals[: len(self.marks.inside)].sum())
        return k, summarize(k, self.grid.r, self.grid.steps, covered, shares), covered, np.asarray(bandwidth)

    def _expected(
        self, table: np.ndarray, loadings: np.ndarray, totals: np.ndarray, products: np.ndarray
    ) -> np.ndarray:
        """Return the smoothed sums that random labelling gives on average, NaN where there can be none."""
        inside = self.marks.inside
        parent = np.concatenate([inside, np.zeros(self.marks.n_numeric)], dtype=np.float32)[None]
        moving = loadings * np.concatenate([inside, np.ones(self.marks.n_numeric)])
        n, sums = parent[0] @ totals, moving @ totals
        all_pairs = np.outer(sums, sums)
        distinct = all_pairs - moving @ products @ moving.T
        possible = distinct > 1e-9 * all_pairs
        chance = possible * (
            distinct / max(n * (n - 1), 1)
            if self.grid.estimator == "unbiased"
            else all_pairs / max(n, 1) ** 2
        )
        among = _pool(parent, table, parent)
        if inside.all():
            return np.where(possible, chance, np.nan).astype(np.float32)[:, :, None] * among
        still, means = (loadings - moving).astype(np.float32), (sums / max(n, 1)).astype(np.float32)
        base = _pool(still, table, still)
        outward, inward = _pool(parent, table, still), _pool(still, table, parent)
        expected = (
            base
            + means[:, None, None] * outward
            + means[:, None] * inward
            + chance.astype(np.float32)[:, :, None] * among
        )
        # The ratio needs a pair of the parent population within about two bandwidths.
        has = sums > 0
        support = base + has[:, None, None] * outward + has[:, None] * inward + possible[:, :, None] * among
        expected[(support < 0.1) | np.outer(self.marks.fixed, self.marks.fixed)[:, :, None]] = np.nan
        return np.asarray(expected)


def _abundance(
    images: Images, labels: np.ndarray, numbers: np.ndarray, marks: Marks
) -> tuple[np.ndarray, np.ndarray]:
    per_label = [
        np.bincount(labels[images.cells(i)], minlength=len(marks.inside)) for i in range(len(images))
    ]
    counts = np.array(per_label) @ marks.members.T
    present = np.add.reduceat(numbers > 0, images.starts[:-1], dtype=np.int64)
    sums = np.add.reduceat(numbers, images.starts[:-1], dtype=float)
    return np.hstack([counts, present]), np.hstack([counts, sums]) / np.diff(images.starts)[:, None]


def cross_correlate(
    images: Images,
    labels: np.ndarray,
    numbers: np.ndarray,
    marks: Marks,
    grid: Grid,
    *,
    n_jobs: int | None = None,
    client: Client | None = None,
) -> Curves:
    """Return every image's curves. `labels` and `numbers` (cells x numeric marks) follow the sorted cells."""
    shape = (len(images), len(marks), len(marks))
    curves = Curves(
        np.empty((*shape, grid.n_steps), np.float32),
        np.full((*shape, len(SUMMARIES)), np.nan, np.float32),
        np.zeros((len(images), grid.n_steps), bool),
        np.full(len(images), grid.bandwidth),
        *_abundance(images, labels, numbers, marks),
    )
    curves.k[images.flat] = np.nan
    for image, result in over_images(
        _CrossCorrelation(grid, marks),
        images,
        lambda _, cells: (labels[cells], numbers[cells]),
        grid.r_max,
        n_jobs=n_jobs,
        client=client,
        description="Curves",
    ):
        curves.k[image], curves.summaries[image], curves.covered[image], curves.bandwidth[image] = result
    return curves
