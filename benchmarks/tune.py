"""Fit the weights of the default annotator's network. `docs/contributing.md` has the commands."""

import argparse
from itertools import count
from pathlib import Path

import numpy as np
import torch

from . import sets, tasks
from .objective import Growing, differentiable, loss

BATCH, POOL = 4, 3000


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
                tasks.distorted(real[rng.integers(len(real))], rng)
                if is_real
                else tasks.simulated(next(seeds))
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
    parser.add_argument("--decay", type=float, default=0.1)
    parser.add_argument("--real", type=float, default=0, help="the share of tasks on real tissues")
    parser.add_argument("--leave-out", nargs="+", default=[], help="real sets, by the start of their names")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    real = [*sets.labelled_sets(), sets.breast_image()] if options.real else []
    real = [tissue for tissue in real if not tissue.name.startswith(tuple(options.leave_out))]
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
