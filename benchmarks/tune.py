"""Fit the weights of the default annotator's network. It needs PyTorch.

First `--steps 40000 --save simulated.npz` fits them to simulated tissues alone. Then `--start simulated.npz
--real 0.2 --steps 1500 --rate 0.002 --save FILE` goes on with real tissues among them, and `--leave-out NAME`
does so without one real set, which estimates the accuracy on a new tissue.
"""

import argparse
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch.nn import functional

from annospat._core.annotation import advisor, layers, mixture, profiles
from annospat._core.annotation.evidence import Evidence
from annospat._core.annotation.stains import KNOTS

from . import sets, tasks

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
    "absent": 0.06,
    "unlisted": 0.2,
    "absence": 0.03,
    "trust": 0.1,
}
BATCH, POOL = 4, 3000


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
    """Return a context in which the mixture runs on tensors, with PyTorch's forms of the parts in `layers.py`."""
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
    """Return each step's classes x cells of probabilities, and the last step's mixture."""
    evidence = Evidence(task.stains, task.signs, np.zeros(task.signs.shape[1], bool))
    vars(evidence).update(
        {name: tensor(value) for name, value in vars(evidence).items() if isinstance(value, np.ndarray)}
    )
    steps, n_types = [], len(task.signs)
    for fit in mixture.mixture_steps(evidence, [network]):
        members = torch.softmax(fit.logits, 0)
        steps.append(fit.adoption @ members[n_types:] + functional.pad(members[:n_types], (0, 0, 0, 1)))
    return steps, fit


def loss(task, network):
    """Return a smooth F1, with costs for wrong probabilities, absent types and unlisted cells that are named."""
    steps, fit = fits(task, network)
    n_types, shares = len(task.signs), task.stains.shares * (task.truth >= 0)
    shares = shares / (shares.sum() + 1e-9)
    true = np.arange(n_types + 1)[:, None] == task.truth
    sizes = true @ shares
    # A type that nobody looked for is as right as Unknown.
    unsought = np.append((sizes[:-1] * task.n_cells < 3) & ~task.absent, False)
    right, balanced = tensor(true | unsought[:, None] & true[-1]), shares * ((sizes + 0.002) ** -0.5 @ true)
    macro = task.scored / max(task.scored.sum(), 1)
    weighted = task.scored * sizes[:-1] / (task.scored @ sizes[:-1] + 1e-9)
    unlisted = shares * task.unlisted
    balanced, unlisted = (tensor(values / (values.sum() + 1e-9)) for values in (balanced, unlisted))
    hits = tensor(true[:-1] * shares)
    shares, sizes, macro, weighted, absent = map(tensor, (shares, sizes[:-1], macro, weighted, task.absent))

    def surprise(probabilities):
        return -torch.log((probabilities * right).sum(0) + 0.003) @ balanced

    def lost(probabilities):
        """The cost of low recall, whose slope stays when a type has no cells left."""
        return -torch.log((probabilities[:-1] * hits).sum(1) / (sizes + 1e-9) + 1e-7) @ macro

    called = steps[-1] ** 3 / (steps[-1] ** 3).sum(0)
    named, found = called[:-1] @ shares, (called[:-1] * hits).sum(1)
    best, labels = steps[-1].detach().max(0)
    confidence = (fit.trust[labels] * (best - 1 / (n_types + 1)) + 1 / (n_types + 1)).clamp(1e-4, 1 - 1e-4)
    costs = {
        "entropy": surprise(steps[-1]),
        "early": sum(map(surprise, steps[:-1])),
        "recall": lost(steps[-2]) + lost(steps[-1]),
        "short": -(found / (named + 0.1 * sizes + 1e-6)) @ macro * task.is_short,
        "absent": torch.log1p(named / 0.005) @ absent / max(task.absent.sum(), 1) ** 0.5,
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


def orthogonal(matrix):
    """Bring a matrix's singular values near 1, by the Newton-Schulz steps of the Muon optimiser."""
    x = (matrix.T if len(matrix) > matrix.shape[1] else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        square = x @ x.T
        x = torch.addmm(x, torch.addmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T * (len(matrix) / matrix.shape[1]) ** 0.5 if len(matrix) > matrix.shape[1] else x


def descend(network, stream, n_steps, rate, *, decay):
    """Take Muon steps on the inner layers and Adam steps on the rest. Yield after each, with its loss."""
    loss(next(stream), network)
    every = [part for parts in network.arrays.values() for part in parts]
    inner = {
        weights: torch.zeros_like(weights)
        for name, (weights, _) in network.arrays.items()
        if not name.startswith("out_")
    }
    adam, usual = (
        torch.optim.Adam([part for part in every if part not in inner], 1.0, (0.9, 0.98), fused=True),
        np.inf,
    )
    for step in range(n_steps):
        total = sum(loss(next(stream), network) for _ in range(BATCH))
        total.backward()
        size = torch.nn.utils.clip_grad_norm_(every, 1.5 * usual).item()
        if np.isfinite(size):
            usual = 0.98 * usual + 0.02 * min(size, 3 * usual) if step else size
            now = rate * min((step + 1) / 50, 1, (1.005 - step / n_steps) / 0.8)
            adam.param_groups[0]["lr"] = 0.2 * now
            adam.step()
            with torch.no_grad():
                for weights, momentum in inner.items():
                    direction = weights.grad.lerp(momentum.lerp_(weights.grad, 0.06), 0.94)
                    weights.mul_(1 - decay * now).sub_(orthogonal(direction), alpha=now)
        for part in every:
            part.grad = None
        yield total.item() / BATCH


def stream_of_tasks(real, real_share, rng):
    """Yield tasks without end. Every twelfth has a new tissue; the others reuse recent ones."""
    pools, seeds = ([], []), count(int(rng.integers(10**9)))
    for number in count():
        is_real = rng.random() < real_share
        pool = pools[is_real]
        if len(pool) < 150 or number % 12 == 0:
            pool.append(
                tasks.distorted(real[rng.integers(len(real))], rng) if is_real else tasks.simulated(next(seeds))
            )
            yield tasks.varied(pool[-1], rng)
            del pool[: len(pool) > POOL]
        else:
            yield tasks.varied(pool[rng.integers(len(pool))], rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument(
        "--save", type=Path, required=True, help="an .npz file, like the package's advisor.npz"
    )
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--rate", type=float, default=0.005)
    parser.add_argument("--decay", type=float, default=0.03)
    parser.add_argument("--real", type=float, default=0, help="the share of tasks on real tissues")
    parser.add_argument("--leave-out", nargs="+", default=[], help="real sets, by the start of their names")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    real = (
        [t for t in sets.labelled_sets() if not t.name.startswith(tuple(options.leave_out))]
        if options.real
        else []
    )
    network, losses = Growing.load(options.start) if options.start else Growing({}), []
    stream = stream_of_tasks(real, options.real, np.random.default_rng(options.seed))
    with differentiable():
        for step, value in enumerate(
            descend(network, stream, options.steps, options.rate, decay=options.decay), 1
        ):
            losses.append(value)
            if step % 1000 == 0 or step == options.steps:
                print(f"step {step}: loss {np.nanmean(losses[-1000:]):.3f}", flush=True)
                np.savez(
                    options.save,
                    **{name: array.astype(np.float16) for name, array in network.as_arrays().items()},
                )


if __name__ == "__main__":
    main()
