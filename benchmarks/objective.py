"""The default annotator's mixture on PyTorch's tensors, and the loss of its labels on a task."""

from contextlib import ExitStack
from unittest import mock

import numpy as np
import torch
from torch.nn import functional

from annospat._core.annotation import advisor, layers, mixture, profiles
from annospat._core.annotation.evidence import Evidence
from annospat._core.annotation.stains import KNOTS

PAIR, VECTOR = 24, 48  # the numbers that the network keeps for a pair, and for a component or a marker
OUTPUTS = {
    "out_pair": len(KNOTS),
    "out_marker": 2,
    "out_overall": 2,
    "out_judgement": 2,
    "adopter": 16,
    "adopted": 16,
}
COSTS = {
    "entropy": 0.3,
    "early": 0.05,
    "recall": 0.1,
    "short": 0.4,
    "absent": 0.12,
    "unlisted": 0.35,
    "absence": 0.03,
    "trust": 0.1,
}


class Growing(layers.Layers):
    """Layers that are made when they are first used. The outputs start at 0, which is the usual strength."""

    def __call__(self, name, *inputs):
        x = torch.cat(inputs, dim=-1) if len(inputs) > 1 else inputs[0]
        if name not in self.arrays:
            is_output = name.startswith("out_")
            width = OUTPUTS.get(name, 1 if is_output else PAIR if name.endswith(("pair", "say")) else VECTOR)
            weights = torch.randn(width, x.shape[-1]) * (not is_output) * 0.9 / x.shape[-1] ** 0.5
            self.arrays[name] = weights.requires_grad_(), torch.zeros(width, requires_grad=True)
        return functional.linear(x, *self.arrays[name])

    @classmethod
    def load(cls, path):
        with np.load(path) as arrays:
            return cls(
                {
                    name: tuple(tensor(part).requires_grad_() for part in (a[:, :-1], a[:, -1]))
                    for name, a in arrays.items()
                }
            )

    def as_arrays(self):
        return {name: torch.column_stack(parts).detach().numpy() for name, parts in self.arrays.items()}


def tensor(values):
    return torch.from_numpy(np.ascontiguousarray(values, np.float32))


def differentiable():
    """Return a context in which the mixture runs on tensors, with PyTorch's forms of `layers.py`."""
    parts = {
        "np": torch,
        "relu": torch.relu,
        "sigmoid": torch.sigmoid,
        "softmax": lambda x: torch.softmax(x, 0),
        "normalized": lambda x: functional.rms_norm(x, x.shape[-1:], eps=0.01),
    }
    stack = ExitStack()
    for module in (advisor, mixture, profiles):
        stack.enter_context(
            mock.patch.multiple(module, **{name: parts[name] for name in parts if hasattr(module, name)})
        )
    return stack


def fits(task, network):
    evidence = Evidence(task.stains, task.signs, np.zeros(task.signs.shape[1], bool))
    vars(evidence).update(
        {name: tensor(value) for name, value in vars(evidence).items() if isinstance(value, np.ndarray)}
    )
    return list(mixture.mixture_steps(evidence, network))


def by_class(logits, adoption):
    """Return classes x cells of probabilities."""
    members, n_types = torch.softmax(logits, 0), len(adoption) - 1
    return adoption @ members[n_types:] + functional.pad(members[:n_types], (0, 0, 0, 1))


def loss(task, network):
    """Return a smooth F1, with costs for wrong probabilities, and for naming absent or unlisted types."""
    *_, fit = mixtures = fits(task, network)
    steps = [by_class(step.logits, step.adoption) for step in mixtures]
    n_types, shares = len(task.signs), task.stains.shares * (task.truth >= 0)
    shares = shares / (shares.sum() + 1e-9)
    true = np.arange(n_types + 1)[:, None] == task.truth
    sizes = true @ shares
    # A type that nobody looked for is as right as Unknown.
    unsought = np.append(~task.sought, False)
    right, balanced = tensor(true | unsought[:, None] & true[-1]), shares * ((sizes + 0.002) ** -0.5 @ true)
    macro = task.scored / max(task.scored.sum(), 1)
    weighted = task.scored * sizes[:-1] / (task.scored @ sizes[:-1] + 1e-9)
    balanced, unlisted = (tensor(values / (values.sum() + 1e-9)) for values in (balanced, task.unlisted))
    hits = tensor(true[:-1] * shares)
    shares, sizes, macro, weighted, absent = map(tensor, (shares, sizes[:-1], macro, weighted, task.absent))

    def surprise(probabilities):
        return -torch.log((probabilities * right).sum(0) + 0.003) @ balanced

    def lost(probabilities):
        """The cost of low recall, whose slope stays when a type has no cells left."""
        return -torch.log((probabilities[:-1] * hits).sum(1) / (sizes + 1e-9) + 1e-7) @ macro

    called = steps[-1] ** 3 / (steps[-1] ** 3).sum(0)
    named, found = called[:-1] @ shares, (called[:-1] * hits).sum(1)
    best, labels = by_class(mixture.SHARPNESS * fit.logits.detach(), fit.adoption.detach()).max(0)
    rare = task.sought & ~task.scored
    confidence = (fit.trust[labels] * (best - 1 / (n_types + 1)) + 1 / (n_types + 1)).clamp(1e-4, 1 - 1e-4)
    costs = {
        "entropy": surprise(steps[-1]),
        "early": sum(map(surprise, steps[:-1])),
        "recall": lost(steps[-2]) + lost(steps[-1]),
        "short": -(found / (named + 0.1 * sizes + 1e-6)) @ macro * task.is_short,
        "absent": torch.log1p((named - found) / 0.005) @ tensor(rare) / max(rare.sum(), 1) ** 0.5,
        "unlisted": -called[-1] @ unlisted,
        "absence": 2 * absent @ functional.softplus(-fit.absence)
        + 0.5 * tensor(task.scored) @ functional.softplus(fit.absence),
        "trust": functional.binary_cross_entropy(
            confidence, right.gather(0, labels[None])[0], reduction="none"
        )
        @ shares,
    }
    f1 = 2 * found / (named + sizes + 1e-6)
    return sum(COSTS[name] * cost for name, cost in costs.items()) - f1 @ (macro + 0.5 * weighted)
