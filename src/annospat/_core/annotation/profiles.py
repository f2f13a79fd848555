"""What the mixture's components look like, given each cell's share in them."""

from __future__ import annotations

from typing import Any

import numpy as np

from .evidence import Evidence
from .layers import relu, row_sums

_PRIOR = 3e-4  # every component is taken to hold this share of average cells besides its own


class Profiles:
    """The components' statistics, from components x cells of `members`.

    Attributes
    ----------
    sizes
        Per component, as a column: its share of the cells.
    counts, log_histograms
        Components x markers x knots: shares of all cells, and the log shares of the component's.
    means, lit
        Components x markers: the mean less that of all cells, and the share of cells above the gate.
    overlap, fit
        Components x components: the mean membership of the first's cells in the second, where that is
        another; and how well they fit the second's markers.
    """

    def __init__(self, evidence: Evidence, members: Any, *, exclusive: bool) -> None:
        weighted = members * evidence.shares
        sizes = row_sums(weighted)
        sums = (weighted @ evidence.hinges.T).reshape(*evidence.positive.shape, -1)
        self.counts = relu(sums @ evidence.bends + sizes[:, :, None] * evidence.first_knot)
        self.sizes = sizes + _PRIOR
        histograms = (self.counts + _PRIOR * evidence.histograms) / self.sizes[:, :, None]
        self.log_histograms = np.log(histograms + 0.01)
        self.means = (histograms - evidence.histograms) @ evidence.knots
        self.lit = histograms[:, :, len(evidence.knots) // 2 :].sum(axis=2)
        together = weighted @ members.T
        self.overlap = (together - np.diag(np.diag(together))) / self.sizes
        self.fit = weighted @ evidence.seeds.T / self.sizes
        # Seeds overlap, so they don't split the variance into a part within and a part between.
        self.covariance = evidence.covariance - exclusive * (self.means * self.sizes).T @ self.means

    def slopes(self, ridge: Any) -> Any:
        """Return components x markers: the log normal density's slopes, under the shared covariance."""
        return np.linalg.solve(self.covariance + np.diag(ridge), self.means.T).T
