"""Weighted linear models whose variances are moderated across features (Smyth 2004)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from .design import MIN_PATIENTS, Design, Outcome

_MIN_FOR_PRIOR, _MIN_FOR_TREND = 5, 15
# Bounds how far a feature that is noisier than its likes can be talked down, and so its rate of false hits.
_MAX_PRIOR_DF = 6
_ROUNDING = 1e-6  # values come from single precision


class _Fit(NamedTuple):
    coefficients: np.ndarray
    covariance: np.ndarray  # for a residual variance of 1
    projector: np.ndarray  # onto what the data can estimate
    squares: np.ndarray
    rank: np.ndarray


def _fit(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> _Fit:
    """Fit each feature: `x` is features x patients x terms, the others are features x patients."""
    weighted = (x * weights[:, :, None]).transpose(0, 2, 1)
    scales, axes = np.linalg.eigh(weighted @ x)
    kept = scales > 1e-10 * scales[:, -1:]
    covariance = (axes * (kept / np.where(kept, scales, 1))[:, None]) @ axes.transpose(0, 2, 1)
    coefficients = covariance @ (weighted @ y[:, :, None])
    squares = (weights * (y - (x @ coefficients)[:, :, 0]) ** 2).sum(axis=1)
    projector = (axes * kept[:, None]) @ axes.transpose(0, 2, 1)
    return _Fit(coefficients[:, :, 0], covariance, projector, squares, kept.sum(axis=1))


def moderate(variances: np.ndarray, df: np.ndarray, trend: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return variances shrunk towards a prior that is log-linear in `trend`, and their degrees of freedom.

    The prior is a scaled inverse chi-square, fitted by the moments of the log variances. The more the
    features differ, the less it counts. With few features there is none.
    """
    usable = (df > 0) & (variances > 0)
    if usable.sum() < _MIN_FOR_PRIOR:
        return np.where(usable, variances, np.nan), df
    half = df[usable] / 2
    logs = np.log(variances[usable]) - special.digamma(half) + np.log(half)
    terms = np.column_stack([np.ones(len(df)), trend])[:, : None if usable.sum() >= _MIN_FOR_TREND else 1]
    slopes, _, rank, _ = np.linalg.lstsq(terms[usable], logs)
    excess = (
        np.sum((logs - terms[usable] @ slopes) ** 2) / (len(logs) - rank) - special.polygamma(1, half).mean()
    )
    candidates = np.geomspace(0.01, _MAX_PRIOR_DF / 2, 200)
    prior_half = np.interp(-excess, -special.polygamma(1, candidates), candidates)
    prior = np.exp(terms @ slopes + special.digamma(prior_half) - np.log(prior_half))
    total = df + 2 * prior_half
    return np.where(df > 0, (df * variances + 2 * prior_half * prior) / total, np.nan), total


def linear_test(design: Design, trend: np.ndarray) -> Outcome:
    """Test each contrast by a moderated t, and all groups by a moderated F. `extras` has a 95% interval."""
    members = design.members
    enough = (design.weights > 0).T @ members >= MIN_PATIENTS
    weights, y = design.weights.T * enough[:, design.group], design.values.T
    covariates = np.broadcast_to(design.covariates, (*y.shape, design.covariates.shape[2]))
    groups = np.broadcast_to(members, (len(y), *members.shape))
    full = _fit(np.concatenate([groups, covariates], axis=2), y, weights)
    df = (weights > 0).sum(axis=1) - full.rank
    noise = _ROUNDING**2 * (weights * (1 + y**2)).sum(axis=1)
    variances, df = moderate(np.where(full.squares > noise, full.squares, 0) / np.maximum(df, 1), df, trend)

    baseline = np.full((*y.shape, 1), float(not design.paired))
    reduced = _fit(np.concatenate([baseline, covariates], axis=2), y, weights)
    variances = np.where(reduced.squares > noise, variances, np.nan)
    contrasts = np.pad(design.differences, [(0, 0), (0, covariates.shape[2])])
    estimable = design.testable & (np.abs(contrasts @ full.projector - contrasts).max(axis=2) < 1e-6)
    effect = np.where(estimable, full.coefficients @ contrasts.T, np.nan)
    spread = ((contrasts @ full.covariance) * contrasts).sum(axis=2)
    error = np.sqrt(np.where(estimable, spread, np.nan) * variances[:, None])
    p = 2 * special.stdtr(df[:, None], -np.abs(effect / error))
    margin = special.stdtrit(df, 0.975)[:, None] * error

    between = np.where(full.rank > reduced.rank, full.rank - reduced.rank, np.nan)
    omnibus = special.fdtrc(between, df, np.maximum(reduced.squares - full.squares, 0) / between / variances)
    return Outcome(effect, p, p * 0, omnibus, {"effect_low": effect - margin, "effect_high": effect + margin})


def slopes(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit a line to each column, leaving out NaN; return the points used, the slope, its error and its p."""
    known = ~np.isnan(x + y).T
    terms = np.dstack([known, np.where(known, x.T, 0)])
    fit, n = _fit(terms, np.where(known, y.T, 0), known * 1.0), known.sum(axis=1)
    df = np.where((fit.rank == 2) & (n > 2), n - 2, np.nan)
    slope, error = fit.coefficients[:, 1] + 0 * df, np.sqrt(fit.squares / df * fit.covariance[:, 1, 1])
    varies = fit.squares > _ROUNDING**2 * np.nansum(y**2, axis=0)
    return n, slope, error, 2 * special.stdtr(df, -np.abs(slope) / np.where(varies, error, np.nan))
