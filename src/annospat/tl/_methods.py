"""The published pseudo-labelling methods, adapted to `annotate`."""

from .._core.annotation.lesson import Lesson
from ._problem import Problem


def teach_kmeans(problem: Problem) -> Lesson:
    """Pseudo-label half of the images by AnnoSpat's constrained k-means."""
    raise NotImplementedError


def teach_astir(problem: Problem) -> Lesson:
    """Pseudo-label a sample of cells by Astir's model."""
    raise NotImplementedError
