"""What stands beside each p-value: the patients and images behind it, and notes on how to read it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._core.stats.classic import t_test
from .._core.stats.cohort import run_test
from .._core.stats.design import MIN_PATIENTS, Design, Outcome, adjust
from .._store.comparison import Settings, Tests
from ._measures import Measure
from ._patients import Cohort, Values

# A rival explanation is named on weaker evidence than a finding needs.
_RIVAL_P, _RIVAL_RATIO, _LARGE_RATIO = 0.1, 1.1, 2


@dataclass(frozen=True)
class _Rivals:
    """(Each type's share, then the field's size) x contrasts; `means` is also x (group, reference)."""

    means: np.ndarray
    differs: np.ndarray
    p: np.ndarray

    @classmethod
    def of(cls, measure: Measure, cohort: Cohort) -> _Rivals:
        values, units = cohort.mean(np.column_stack([measure.shares, measure.field])), cohort.units
        design = Design(
            np.sqrt(values),
            np.ones(values.shape),
            units.group,
            cohort.contrasts,
            np.empty((1, len(values), 0)),
        )
        means = np.array([values[units.group == group].mean(axis=0) for group in range(len(cohort.groups))])
        means, p = means.T[:, cohort.contrasts], run_test(t_test, design, units)[0].p
        high, low = means.max(axis=2), means.min(axis=2)
        return cls(means, (high > _RIVAL_RATIO * low) & ~(p > _RIVAL_P) | (high > _LARGE_RATIO * low), p)

    def notes(self, measure: Measure, feature: int, contrast: int, adjusted: bool) -> list[str]:
        """Name what else differs between the groups."""
        means, differs = self.means[:, contrast], self.differs[:, contrast]
        own = {int(measure.a[feature]), int(measure.b[feature])} & set(range(len(means) - 1))
        types = [] if adjusted else [index for index in sorted(own) if differs[index]]
        if not types:
            # Another type can crowd these two, or change the structure that they are part of.
            p = np.nan_to_num(self.p[:-1, contrast])
            clear = differs[:-1] & (p * len(p) < _RIVAL_P)
            types = [index for index in np.argsort(p) if clear[index] and index not in own][:2]
        shares = [f"{measure.names[t]} {means[t, 0]:.3g} against {means[t, 1]:.3g}" for t in types]
        notes = [f"abundance differs too (share of {', '.join(shares)})"] if shares else []
        if differs[-1]:
            sizes = (f"{size:,.0f}" if size >= 100 else f"{size:.3g}" for size in means[-1])
            notes.append(f"field size differs too ({measure.field_unit} {' against '.join(sizes)})")
        return notes


def _why_untested(n: np.ndarray, names: list[str], paired: bool, settings: Settings) -> str:
    if n.min() >= MIN_PATIENTS:
        adjusted = settings.covariates or settings.adjust_shares
        return "not tested: no variation between patients" + (" beyond the covariates" if adjusted else "")
    where = "in both groups" if paired else f"in {names[int(n.argmin())]}"
    found = "one patient has" if n.min() else "no patient has"
    return f"not tested: too few patients ({found} a value {where}, with min_cells={settings.min_cells})"


def describe(
    measure: Measure,
    cohort: Cohort,
    values: Values,
    features: np.ndarray,
    flipped: np.ndarray,
    outcome: Outcome,
    used: np.ndarray,
    settings: Settings,
) -> Tests:
    """Build the table for the chosen `features`. `outcome` and `used` cover those alone."""
    units = cohort.units
    sides = units.group[:, None] == cohort.contrasts[:, None]  # contrasts x units x (group, reference)

    def total(per_unit: np.ndarray | float) -> np.ndarray:
        return np.asarray((np.where(used, per_unit, 0).transpose(0, 2, 1) @ sides).transpose(1, 0, 2))

    n, images = total(1.0).astype(int), total(values.n_images[:, features] * 1.0).astype(int)
    weight = values.weight[:, features]
    mean = total(weight * values.value[:, features]) / np.where(n > 0, total(weight), np.nan)
    rivals = _Rivals.of(measure, cohort)
    shares = np.vstack([rivals.means[:-1], np.full((1, *n.shape[1:]), np.nan)])
    a, b = (
        np.where(flipped, y[features], x[features])
        for x, y in [(measure.a, measure.b), (measure.b, measure.a)]
    )
    share_a, share_b = (shares[side if len(shares) > 1 else side * 0] for side in (a, b))

    paired = [units.matched(contrast) is not None for contrast in cohort.contrasts]
    notes = []
    for (row, contrast), p in np.ndenumerate(outcome.p):
        said = []
        if np.isnan(p):
            names = [cohort.groups[group] for group in cohort.contrasts[contrast]]
            said.append(_why_untested(n[row, contrast], names, paired[contrast], settings))
        elif p <= settings.alpha:
            if settings.test == "curve":
                said.append(_distances(measure, outcome.extras["local_p"][row, contrast] <= settings.alpha))
            said += rivals.notes(measure, features[row], contrast, settings.adjust_shares)
        notes.append("; ".join(said + ["paired by patient"] * (paired[contrast] and not np.isnan(p))))

    assert outcome.omnibus is not None
    low, high = (outcome.extras.get(name, outcome.p * np.nan) for name in ("effect_low", "effect_high"))
    return Tests(
        outcome.effect,
        low,
        high,
        outcome.p,
        adjust(outcome.p, settings.p_adjust),
        np.repeat(outcome.omnibus[:, None], len(paired), axis=1),
        tuple(notes),
        n,
        images,
        np.bincount(units.group[units.of_image])[cohort.contrasts] - images,
        mean,
        share_a,
        share_b,
    )


def _distances(measure: Measure, differs: np.ndarray) -> str:
    assert measure.r is not None
    runs = np.flatnonzero(np.diff(differs, prepend=False, append=False)).reshape(-1, 2)
    spans = " and ".join(f"{measure.r[start]:.4g} to {measure.r[stop - 1]:.4g}" for start, stop in runs)
    return f"differs at r = {spans} {measure.origin.unit}".rstrip()
