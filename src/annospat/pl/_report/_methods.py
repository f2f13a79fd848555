"""A methods paragraph from the stored settings."""

from __future__ import annotations

import platform
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import __version__
from ..._store import annotation as store
from .._scales import counted, statistic_label

if TYPE_CHECKING:
    from anndata import AnnData

    from ..._store.comparison import StoredComparison
    from ..._store.curves import StoredCurves

_LIBRARIES = ("anndata", "numpy", "scipy", "pandas", "numba", "statsmodels")
_WORDS = {
    "anchored": "a mixture model held to the marker rules",
    "kmeans": "the constrained k-means of the AnnoSpat paper",
    "astir": "the probabilistic model of the Astir paper",
    "elm": "an extreme learning machine",
    "centroid": "a nearest-centroid classifier",
    "isotropic": "Ripley's isotropic edge correction",
    "translate": "the translation edge correction",
    "none": "no edge correction",
    "linear": "a weighted linear model with moderated variances",
    "rank": "rank tests",
    "curve": "a permutation test of the whole curve",
    "t": "Student's t-test",
    "chi2": "a chi-square test",
    "fdr_bh": "the Benjamini-Hochberg method",
    "fdr_by": "the Benjamini-Yekutieli method",
    "holm": "Holm's method",
    "bonferroni": "Bonferroni's method",
}


def _words(setting: object) -> str:
    return _WORDS.get(str(setting), str(setting))


def _annotation(adata: AnnData, key: str) -> str:
    rules = store.read_rules(adata, key)
    if rules is None:
        return f"Cell types were taken from the column “{key}”."
    params = store.read_params(adata, key)
    text = (
        f"Cells were assigned to {counted(len(rules.types), 'listed type')}, defined by "
        f"{counted(rules.stated.any(axis=0).sum(), 'marker')}."
    )
    if params.get("method") and params.get("classifier"):
        text += (
            f" A sample of cells was labelled by {_words(params['method'])}, and "
            f"{_words(params['classifier'])} trained on that sample labelled all cells."
        )
    if params.get("batch_key"):
        text += f" Intensities were aligned between the batches of “{params['batch_key']}”."
    return f"{text} Cells that fitted no type, or several, were called Unknown."


def _curves(curves: StoredCurves) -> str:
    grid, unit = curves.grid, f" {curves.origin.unit or 'units'}"
    bandwidth = "chosen for each image" if np.isnan(grid.bandwidth) else f"{grid.bandwidth:.3g}{unit}"
    images = counted(len(curves.origin.images), "image")
    baseline = f", against random labels within {curves.within}" if curves.within else ""
    return (
        f"The mark cross-correlation k(r) of each pair was estimated in {images}"
        f"{baseline}, at {grid.n_steps} distances up to {grid.r_max:.4g}{unit} (Gaussian kernel, bandwidth "
        f"{bandwidth}; {_words(grid.correction)}; {grid.estimator} normaliser), and summarised from "
        f"{grid.r_low:.3g} to {grid.r_high:.4g}{unit}."
    )


def _comparison(stored: StoredComparison) -> str:
    settings = stored.settings
    what = "curve" if settings.test == "curve" else statistic_label(settings.statistic, "")
    terms = [*settings.covariates, *["the shares of both types"] * settings.adjust_shares]
    adjusted = f", adjusted for {' and '.join(terms)}" if terms else ""
    return (
        f"The {what} was averaged over the images of each of {len(set(stored.patients.sample)):,} samples "
        f"(“{settings.sample_key}”), leaving out images with fewer than {settings.min_cells} of the cells "
        f"concerned, and compared between the groups of “{settings.groupby}” ({', '.join(stored.groups)}) by "
        f"{_words(settings.test)}{adjusted}. P-values were corrected over "
        f"{counted(np.isfinite(stored.tests.p).sum(), 'test')} by {_words(settings.p_adjust)}."
    )


def methods(
    adata: AnnData, key: str | None, curves: StoredCurves | None, comparisons: list[StoredComparison]
) -> dict[str, Any]:
    """Return the paragraph, and the annotation's keywords."""
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    sentences = [
        *([] if key is None else [_annotation(adata, key)]),
        *([] if curves is None else [_curves(curves)]),
        *map(_comparison, comparisons),
        f"The report was made with annospat {__version__} (Python {platform.python_version()}, {libraries}).",
    ]
    params = store.read_params(adata, key) if key and key in store.model_keys(adata) else {}
    plain = {name: np.asarray(value).tolist() for name, value in params.items()}
    keywords = ", ".join(f"{name}={value!r}" for name, value in plain.items() if value not in ("", []))
    return {"text": " ".join(sentences), "keywords": keywords}
