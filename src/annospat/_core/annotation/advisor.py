"""A small network that reads the mixture's state, and says how strictly to hold each type to each marker.

It keeps a vector for each component, each marker and each pair of the two, and passes averages between them.
So it takes any panel and any list, in any order, and never sees a name or a single cell.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .evidence import Evidence
from .layers import Layers, normalized, relu, row_sums, sigmoid, softmax
from .profiles import Profiles


@dataclass(frozen=True)
class Advice:
    """The strengths of one step. Most are logs, on which 0 is the usual strength.

    Attributes
    ----------
    strictness
        Components x markers x steps between knots: how fast the rule's score changes there.
    ridge, histogram
        Per marker: the variance added to the shared covariance, and the weight of its histograms.
    profile, abundance
        The weights of the normal density and of the log abundance.
    bias
        Per component, as a column.
    """

    strictness: Any
    ridge: Any
    histogram: Any
    profile: Any
    abundance: Any
    bias: Any


class Advisor:
    """The network, with what it remembers from step to step."""

    def __init__(self, evidence: Evidence, layers: Layers) -> None:
        self.evidence, self.layers = evidence, layers
        self.stated = (
            layers("stated_pair", evidence.pairs),
            layers("stated_component", evidence.components),
            layers("stated_marker", evidence.markers),
        )
        self.pairs, self.components, self.markers = (0 * start for start in self.stated)

    def advise(self, profiles: Profiles, step: int) -> Advice:
        """Read the components as they now are."""
        self._read(profiles, step)
        self._confer(profiles)
        layers, components, markers = self.layers, normalized(self.components), normalized(self.markers)
        steps, by_marker = layers("out_pair", normalized(self.pairs)), layers("out_marker", markers)
        overall = layers(
            "out_overall", components[: self.evidence.n_types].mean(axis=0), markers.mean(axis=0)
        )
        return Advice(
            strictness=steps[:, :, :-1] + steps[:, :, -1:],
            ridge=by_marker[:, 0],
            histogram=by_marker[:, 1],
            profile=overall[0],
            abundance=overall[1],
            bias=3 * layers("out_component", components),
        )

    def _read(self, profiles: Profiles, step: int) -> None:
        evidence, sizes = self.evidence, profiles.sizes
        slopes = profiles.slopes(0.02 + 0 * evidence.histograms[:, 0])
        distance = row_sums(slopes * profiles.means) + 1
        # At which level of a marker do cells look like the component in their other markers?
        likeness = ((slopes / distance) @ evidence.companions.T).reshape(profiles.counts.shape)
        by_pair = self.layers(
            "read_pair",
            0.6 * profiles.log_histograms + 1.7,
            3 * profiles.counts / (evidence.histograms + 3e-4),
            3 * likeness,
            np.stack([4 * profiles.means, 0.6 * slopes / np.sqrt(distance), 3 * profiles.lit - 1], axis=2),
        )
        by_component = self.layers(
            f"read_component_{step}",
            np.log(sizes) / 2 + 2,
            np.log(row_sums(profiles.overlap) + 0.02) + 1,
            np.log(distance) - 2,
            3 * np.diag(profiles.fit)[:, None] - 1,
            2 * row_sums(profiles.fit[:, : evidence.n_types]).clip(max=2) - 1,
        )
        self.pairs = self.pairs / 2 + self.stated[0] + by_pair
        self.components = self.components / 2 + self.stated[1] + by_component
        self.markers = self.markers / 2 + self.stated[2]

    def _confer(self, profiles: Profiles) -> None:
        """Let components hear from their markers and rivals, markers from components, and pairs from both."""
        evidence, layers, sizes = self.evidence, self.layers, profiles.sizes
        n_components, n_markers = evidence.positive.shape
        rivals = profiles.overlap / (row_sums(profiles.overlap) + 0.01)
        shown = profiles.lit / (row_sums(profiles.lit) + 0.5)
        over_markers = np.concatenate([evidence.over_markers, shown[:, None]], axis=1)
        bright, roots = profiles.counts[:, :, -4:].sum(axis=2).T, np.sqrt(sizes).T
        over_components = np.stack(
            [evidence.over_components, bright / (row_sums(bright) + 3e-4), 0 * bright + roots / roots.sum()],
            axis=1,
        )

        said = relu(layers("say", normalized(self.pairs)))
        components, markers = normalized(self.components), normalized(self.markers)
        tissue = (
            components[: evidence.n_types].mean(axis=0),
            (sizes * components).sum(axis=0) / sizes.sum(),
            markers.mean(axis=0),
        )
        heard = layers(
            "hear_component", components, (over_markers @ said).reshape(n_components, -1), rivals @ components
        )
        self.components = self.components + layers(
            "think_component", relu(heard + layers("tissue_component", *tissue))
        )
        heard = layers(
            "hear_marker",
            markers,
            (over_components @ said.swapaxes(0, 1)).reshape(n_markers, -1),
            evidence.related @ markers,
        )
        self.markers = self.markers + layers("think_marker", relu(heard + layers("tissue_marker", *tissue)))
        heard = (
            layers("hear_pair", said, (rivals @ said.reshape(n_components, -1)).reshape(said.shape))
            + layers("component_pair", normalized(self.components))[:, None]
            + layers("marker_pair", normalized(self.markers))
        )
        self.pairs = self.pairs + layers("think_pair", relu(heard))

    def adoption(self, profiles: Profiles) -> Any:
        """Return classes x free components: the chance that one is only a state or a dim part of a type."""
        layers, n_types, components = self.layers, self.evidence.n_types, normalized(self.components)
        overlap, fit = profiles.overlap[n_types:, :n_types].T, profiles.fit[n_types:, :n_types].T
        closeness = np.stack([np.log(overlap + 0.01) / 2 + 1, 3 * fit, np.log(fit + 0.01) / 2 + 1], axis=2)
        odds = (
            layers("adopter", components[:n_types]) @ layers("adopted", components[n_types:]).T / 8
            + 2 * layers("out_closeness", closeness)[:, :, 0]
            - 4
        )
        return softmax(np.concatenate([odds, layers("out_unknown", components[n_types:]).T]))

    def judgement(self) -> tuple[Any, Any]:
        """Return the log odds that the tissue lacks each type, and the trust in each class's calls."""
        n_types = self.evidence.n_types
        judged = self.layers("out_judgement", normalized(self.components[: n_types + 1]))
        return 2 * judged[:n_types, 0] - 1.5, sigmoid(2 * judged[:, 1] + 3)
