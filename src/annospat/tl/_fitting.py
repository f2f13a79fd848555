"""Fit an annotation model: remove batch effects, pseudo-label a sample, train the classifier."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .._core.annotation import anchored
from .._core.annotation.batches import Batches, Reference, first_guess
from .._core.annotation.model import Covariates, Model
from .._core.annotation.scales import Scale
from .._core.annotation.training import train
from .._core.annotation.transform import Transform, fit_transform
from ._labelling import align, sample_batches
from ._methods import teach_astir, teach_kmeans
from ._problem import Problem

if TYPE_CHECKING:
    from .._core.annotation.lesson import Lesson

_DESCRIBED_CELLS = 25_000
_BATCH_ROUNDS = 3


def teach_anchored(problem: Problem) -> Lesson:
    """Pseudo-label a sample of cells by the anchored mixture."""
    features = problem.transform(problem.scanned)
    return anchored.fit(
        features, problem.rules, gates=problem.fixed_gates, pins=problem.pins, rng=problem.rng
    )


@dataclass(frozen=True)
class Method:
    """A way to pseudo-label, its defaults, and the keywords of `annotate` that only it takes."""

    teach: Callable[[Problem], Lesson]
    transform: str
    min_confidence: float
    keywords: tuple[str, ...]


METHODS = {
    "anchored": Method(teach_anchored, "robust", 0.0, ("seed_key",)),
    "kmeans": Method(teach_kmeans, "log_unit", 0.0, ("q_high", "q_max", "q_low", "max_iter")),
    "astir": Method(teach_astir, "arcsinh", 0.7, ("covariates", "n_init", "max_iter")),
}


@dataclass(frozen=True)
class Recipe:
    """What to fit. `transform` is a method's name, or a transform that `pp.normalize` has fitted."""

    teach: Callable[[Problem], Lesson]
    transform: str | Transform
    cofactor: float
    classifier: str
    n_units: int | None
    min_confidence: float
    covariates: Covariates


def fit_model(problem: Problem, recipe: Recipe) -> Model:
    """Fit to `problem.scanned`. The problem's own transform is replaced."""
    x, rules = problem.scanned, problem.rules
    transform = recipe.transform
    if isinstance(transform, str):
        transform = fit_transform(x, transform, cofactor=recipe.cofactor)
    transform.checked(rules.markers, x)
    problem = replace(problem, transform=transform)
    lesson = recipe.teach(problem)
    trained = train(
        lesson, recipe.classifier, problem.rng, n_units=recipe.n_units, n_jobs=problem.cells.n_jobs
    )

    described = x[:: -(-len(x) // _DESCRIBED_CELLS)]
    scale, n_classes = Scale.of(described), len(rules.types) + 1
    floor = scale.quantiles[0] if problem.batch is None else problem.batches.common_floor
    levels = np.full((3, x.shape[1]), np.nan) if lesson.levels is None else lesson.levels
    model = Model(
        rules=rules,
        transform=transform,
        network=trained.network,
        pooling=trained.pooling,
        centroids=trained.centroids,
        levels=transform.invert(levels),
        learned_gates=levels[1],
        fixed_gates=problem.fixed_gates,
        trust=np.ones(n_classes, np.float32) if lesson.trust is None else lesson.trust,
        seeds=lesson.seeds[:-1],
        notes=lesson.notes or ("",) * len(rules.types),
        min_confidence=recipe.min_confidence,
        scale=scale,
        reference=Reference(floor, np.maximum(scale.quantiles[-1], floor), *np.empty((3, 0))),
        batches=problem.batches,
        covariates=recipe.covariates,
        effects=np.zeros((0, x.shape[1]), np.float32)
        if lesson.effects is None
        else lesson.effects.astype(np.float32),
    )
    labels = model.probabilities(described).argmax(axis=0)
    return replace(model, reference=Reference.of(described, labels, n_classes, floor, model.reference.top))


def without_batch_effects(
    problem: Problem, recipe: Recipe, names: tuple[str, ...], rows: np.ndarray
) -> Problem:
    """Return the problem with its batches' gains, found by the default method. `rows` are those scanned."""
    if problem.batch is None:
        return problem
    x, batch = sample_batches(problem.cells, problem.batch, len(names), problem.rng)
    scanned_batch = problem.batch[rows]
    recipe = replace(recipe, teach=teach_anchored, transform="robust", classifier="elm", n_units=None)

    def corrected(batches: Batches) -> Problem:
        return replace(problem, batches=batches, scanned=batches.correct(problem.scanned, scanned_batch))

    batches = first_guess(names, x, batch)
    for _ in range(_BATCH_ROUNDS if len(names) > 1 else 0):
        batches = align(batches, x, batch, fit_model(corrected(batches), recipe), n_steps=2)
    return corrected(batches)
