"""Name every cell from a marker list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.annotation import anchored
from .._core.annotation.model import QUANTILES, Batches, Model
from .._core.annotation.training import CLASSIFIERS, train
from .._core.annotation.transform import fit_transform, negative_error
from .._core.messages import check_choice
from .._core.parallel import serial_blas
from .._store import annotation as store
from .._store.columns import categorical
from .._store.covariates import describe, design_matrix
from .._store.intensities import Intensities
from ..io.markers import as_markers
from ._labelling import label_cells
from ._methods import teach_astir, teach_kmeans
from ._problem import Problem, sample_rows

if TYPE_CHECKING:
    from anndata import AnnData
    from distributed import Client


def _tmp(p):
    t = p.features(sample_rows(p.cells.n_cells, 100000, p.rng))
    return anchored.fit(t, p.rules, gates=np.full(t.shape[1], np.nan), pins=np.full(len(t), -1), rng=p.rng)


_METHODS: dict[str, Any] = {
    "anchored": (
        lambda p: _tmp(p),
        "robust",
        0.0,
    ),
    "kmeans": (teach_kmeans, "log_unit", 0.0),
    "astir": (teach_astir, "arcsinh", 0.7),
}


def annotate(
    adata: AnnData,
    markers: Any,
    *,
    method: str = "anchored",
    classifier: str = "elm",
    layer: str | None = None,
    library_key: str | None = None,
    batch_key: str | None = None,
    condition_key: str | None = None,
    missing: str = "error",
    min_confidence: float | None = None,
    gates: Mapping[str, float] | None = None,
    seed_key: str | None = None,
    transform: str | None = None,
    cofactor: float = 5.0,
    covariates: Sequence[str] = (),
    q_high: float | Sequence[float] | Mapping[str, float] | None = None,
    q_max: float | None = None,
    q_low: float | None = None,
    n_init: int | None = None,
    max_iter: int | None = None,
    n_units: int = 1000,
    key_added: str = "cell_type",
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    client: Client | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name every cell from a marker list."""
    check_choice("method", method, list(_METHODS))
    check_choice("classifier", classifier, CLASSIFIERS)
    teach, usual_transform, usual_confidence = _METHODS[method]
    cells = Intensities.of(adata, layer, n_jobs=n_jobs, client=client)
    rules = as_markers(markers).match(cells.markers, missing=missing)
    generator = np.random.default_rng(rng)
    images, conditions = (
        None if key is None else categorical(adata, key).codes for key in (library_key, condition_key)
    )
    described = describe(adata, covariates)
    design = design_matrix(adata, described)
    with serial_blas:
        sample = cells.take(sample_rows(cells.n_cells, 50000, generator))
        fitted = fit_transform(sample, transform or usual_transform, cofactor=cofactor)
        if fitted.needs_nonnegative and sample.min() < 0:
            raise negative_error(sample, cells.markers, "The log transform")
        problem = Problem(
            cells,
            rules,
            fitted,
            generator,
            images,
            conditions,
            design,
            q_high,
            q_max,
            q_low,
            n_init,
            max_iter,
        )
        lesson = teach(problem)
        network, taught, centroids = train(lesson, classifier, generator, n_units=n_units, n_jobs=n_jobs)
    none = np.zeros((0, len(cells.markers)), np.float32)
    model = Model(
        rules,
        fitted,
        network,
        taught,
        centroids,
        np.full((3, len(cells.markers)), np.nan) if lesson.levels is None else fitted.invert(lesson.levels),
        np.quantile(sample, QUANTILES, axis=0),
        lesson.seeds[:-1],
        lesson.notes or ("",) * len(rules.types),
        usual_confidence if min_confidence is None else min_confidence,
        Batches((), none, none),
        described,
        none if lesson.effects is None else lesson.effects.astype(np.float32),
    )
    labels = label_cells(cells, model, None, design)
    adata = adata.copy() if copy else adata
    params = {
        "method": method,
        "classifier": classifier,
        "layer": layer,
        "library_key": library_key,
        "batch_key": batch_key,
    }
    store.write_annotation(adata, key_added, model, labels, params)
    return adata if copy else None
