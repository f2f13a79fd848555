"""Mark cross-correlation curves from sums over pairs."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from .images import Images, batches
from .neighborhoods import Search
from .pairs import pair_sums
from .summaries import SUMMARIES, summarize
from .tiles import Sums, Tile, over_images

if TYPE_CHECKING:
    from distributed import Client

ESTIMATORS = ("unbiased", "spatstat")
MIN_PAIRS = 10
BINS_PER_BANDWIDTH = 6
_KERNEL_REACH = 6  # bandwidths
_BATCH_VALUES = 1_000_000  # in each of the tables of a tile's images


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

    @cached_property
    def search(self) -> Search:
        """The search for pairs, with bins fine enough for the bandwidth."""
        needed = np.ceil(BINS_PER_BANDWIDTH * self.r_max / self.bandwidth)
        n_bins = int(np.fmax(needed, 1024 if self.estimator == "spatstat" else 64))
        return Search(self.r_max, n_bins, self.correction, self.spacing)

    def _width(self, bandwidth: float) -> float:
        """Return the kernel's standard deviation as a share of `r_max`."""
        width = bandwidth / self.r_max
        if self.estimator != "spatstat":
            return width
        # R's density() widens its kernel a little: it stretches it by half a node, bins, and interpolates.
        nodes = 2 ** np.ceil(np.log2(max(self.n_steps, 512)))
        return float(np.hypot(width * (1 + 0.5 / nodes), (1 + 8 * width) / (nodes - 1) / 3**0.5))

    def smoother(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the kernel, the steps with enough pairs, and the bandwidths, from images x bins of pairs.

        The kernel is images x nodes x steps; its first axis has length 1 if all images share it.
        """
        n_bins, bandwidths = counts.shape[1], np.full(len(counts), self.bandwidth)
        if np.isnan(self.bandwidth):
            bandwidths[:] = [_nrd0(row, np.linspace(0, self.r_max, n_bins + 1)) for row in counts]
            kernels = np.array([_gaussian(n_bins, self.n_steps, self._width(own)) for own in bandwidths])
        else:
            kernels = _gaussian(n_bins, self.n_steps, self._width(self.bandwidth))[None]
        ends = np.clip(
            (self.r + np.multiply.outer([-1, 1], bandwidths[:, None])) * (n_bins / self.r_max), 0, n_bins
        )
        rows, bins = np.arange(len(counts))[:, None], np.minimum(ends.astype(int), n_bins - 1)
        below = counts.cumsum(axis=1)[rows, bins] - counts[rows, bins] * (bins + 1 - ends)
        return kernels, below[1] - below[0] > MIN_PAIRS - 0.5, bandwidths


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
    """Combine the middle axes of images x columns x columns x steps."""
    rows = left @ table.reshape(*table.shape[:2], -1)
    return np.asarray(right @ rows.reshape(len(table), len(left), *table.shape[2:]))


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.asarray(left[:, :, None] * right[:, None])


def _by_label(
    starts: np.ndarray, labels: np.ndarray, n_labels: int, values: np.ndarray | None = None
) -> np.ndarray:
    """Return images x labels: the number of cells, or the sum of their `values`."""
    places = np.repeat(np.arange(len(starts) - 1) * n_labels, np.diff(starts))
    places += labels
    return np.bincount(places, values, (len(starts) - 1) * n_labels).reshape(-1, n_labels)


@dataclass(frozen=True)
class _CrossCorrelation:
    grid: Grid
    marks: Marks

    def count(self, tile: Tile) -> Sums:
        labels, numbers = tile.extra
        n_labels = len(self.marks.inside)
        layout, order = self.grid.search.arrange(tile)
        # A bandwidth of the image's own needs every count. Otherwise they only tell where pairs are few.
        enough = sys.maxsize if np.isnan(self.grid.bandwidth) else MIN_PAIRS
        tables, counts = pair_sums(layout, labels.take(order), n_labels, numbers.take(order, 0), enough)
        # The columns' sums, and their products within a cell: what the baseline needs.
        starts, own = tile.starts, slice(tile.starts[-1])
        totals, products = np.zeros(tables.shape[:2]), np.zeros(tables.shape[:3])
        totals[:, :n_labels] = _by_label(starts, labels[own], n_labels)
        products[:, range(n_labels), range(n_labels)] = totals[:, :n_labels]
        for index, values in enumerate(numbers[own].T.astype(float), start=n_labels):
            by_label = _by_label(starts, labels[own], n_labels, values)
            by_number = np.add.reduceat(values[:, None] * numbers[own], starts[:-1])
            products[:, index] = products[:, :, index] = np.hstack([by_label, by_number])
            totals[:, index] = by_label.sum(axis=1)
        return tables, counts, totals, products

    @property
    def batch(self) -> int:
        columns = max(len(self.marks), len(self.marks.inside) + self.marks.n_numeric)
        n_steps, n_bins = self.grid.n_steps, self.grid.search.n_bins
        return 1 + _BATCH_VALUES // (max(columns**2, n_steps) * max(n_steps, n_bins))

    def finish(self, sums: Sums) -> tuple[np.ndarray, ...]:
        tables, counts, totals, products = sums
        kernels, covered, bandwidths = self.grid.smoother(counts)
        table = tables.reshape(len(tables), -1, tables.shape[3]) @ kernels
        table, loadings = table.reshape(*tables.shape[:3], -1), self.marks.loadings
        k = _pool(loadings, table, loadings)
        with np.errstate(divide="ignore", invalid="ignore"):
            k /= self._expected(table, loadings, totals, products, covered)
        n_cells = totals[:, : len(self.marks.inside)].sum(axis=1, keepdims=True)
        shares = self.marks.neighbor_shares(totals @ loadings.T / n_cells)
        return k, summarize(k, self.grid.r, self.grid.steps, covered, shares), covered, bandwidths

    def _expected(
        self,
        table: np.ndarray,
        loadings: np.ndarray,
        totals: np.ndarray,
        products: np.ndarray,
        covered: np.ndarray,
    ) -> np.ndarray:
        """Return the smoothed sums that random labelling gives on average, NaN where k is undefined."""
        inside = self.marks.inside
        parent = np.concatenate([inside, np.zeros(self.marks.n_numeric)], dtype=np.float32)[None]
        moving = loadings * np.concatenate([inside, np.ones(self.marks.n_numeric)])
        n, sums = totals @ parent.T, totals @ moving.T
        means = sums / np.maximum(n, 1)
        distinct = _outer(sums, sums) - moving @ products @ moving.T
        possible = distinct > 1e-9 * _outer(sums, sums)
        unbiased = self.grid.estimator == "unbiased"
        chance = distinct / np.maximum(n * (n - 1), 1)[:, None] if unbiased else _outer(means, means)
        among = np.where(covered[:, None, None], _pool(parent, table, parent), np.float32(np.nan))
        if inside.all():
            return np.where(possible, chance, np.nan).astype(np.float32)[..., None] * among

        # Pairs have none, one or both of their cells in the parent population.
        still = (loadings - moving).astype(np.float32)
        neither, first, second = (
            _pool(still, table, still),
            _pool(parent, table, still),
            _pool(still, table, parent),
        )

        def total(one: np.ndarray, both: np.ndarray) -> np.ndarray:
            return np.asarray(
                neither
                + one[:, :, None, None] * first
                + one[:, None, :, None] * second
                + both[..., None] * among
            )

        # The ratio needs a pair of the baseline within about two bandwidths.
        undefined = (total(sums > 0, possible) < 0.1) | np.outer(self.marks.fixed, self.marks.fixed)[
            :, :, None
        ]
        return np.where(undefined, np.nan, total(means, chance * possible))


def _abundance(
    images: Images, labels: np.ndarray, numbers: np.ndarray, marks: Marks
) -> tuple[np.ndarray, np.ndarray]:
    per_label = [
        _by_label(starts, labels[starts[0] : starts[-1]], len(marks.inside))
        for run in batches(images.starts, 1 << 16)
        for starts in [images.starts[run.start : run.stop + 1]]
    ]
    counts = np.vstack(per_label) @ marks.members.T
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

    def keep(run: slice, result: tuple[np.ndarray, ...]) -> None:
        curves.k[run], curves.summaries[run], curves.covered[run], curves.bandwidth[run] = result

    over_images(
        _CrossCorrelation(grid, marks),
        images,
        lambda _, cells: (labels[cells], numbers[cells]),
        keep,
        grid.r_max,
        n_jobs=n_jobs,
        client=client,
        description="Curves",
    )
    return curves
