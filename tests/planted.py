"""Small tissues with a planted truth, for the annotation tests."""

import anndata
import numpy as np
import pandas as pd

import annospat as asp


def planted(populations, *, blank=(), seed=0):
    """Build raw intensities from `{name: (cells, [bright markers])}`. `obs["truth"]` holds the names."""
    rng = np.random.default_rng(seed)
    panel = list(dict.fromkeys([*(marker for _, own in populations.values() for marker in own), *blank]))
    sizes = [size for size, _ in populations.values()]
    bright = np.repeat([np.isin(panel, own) for _, own in populations.values()], sizes, axis=0)
    x = rng.gamma(2, 0.5, bright.shape) + bright * rng.lognormal(3.5, 0.35, bright.shape)
    obs = pd.DataFrame({"truth": np.repeat(list(populations), sizes)}).rename(index=str)
    return anndata.AnnData(x.astype(np.float32), obs, pd.DataFrame(index=panel))


def labels(adata, markers, **options):
    return asp.tl.annotate(adata, markers, copy=True, **options).obs["cell_type"].astype(str)


def recall(adata, called, name, key="truth"):
    return (called[adata.obs[key] == name] == name).mean()


def f1(truth, called, name):
    true, said = np.asarray(truth == name), np.asarray(called == name)
    return 2 * (true & said).sum() / (true.sum() + said.sum())


def real(shared, name):
    """Return a real cell table with the authors' labels as `obs["label"]`, and the path of its list."""
    folder = shared / "data" / name
    return asp.read(folder / "cells.csv.gz"), folder / "markers.yml"


def assert_same(adata, other):
    np.testing.assert_array_equal(adata.X, other.X)
    pd.testing.assert_frame_equal(adata.obs, other.obs, check_exact=True)
    assert all(set(getattr(adata, slot)) == set(getattr(other, slot)) for slot in ("uns", "obsm", "layers"))
