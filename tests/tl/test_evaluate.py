import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn import metrics

import annospat as asp


def cells(**columns):
    return AnnData(obs=pd.DataFrame(columns).rename(index=str))


@given(st.integers(0, 1000))
def test_f1_equals_scikit_learns(seed):
    called, truth = np.random.default_rng(seed).choice(["A", "B/b", "C", "Unknown"], (2, 80)).astype(object)
    truth[:9] = None
    result = asp.tl.evaluate(cells(cell_type=called, truth=truth), reference_key="truth", n_subsamples=0)
    pair, types = (truth[9:], called[9:]), ["A", "B/b", "C"]
    expected = metrics.precision_recall_fscore_support(*pair, labels=types, average=None)
    np.testing.assert_allclose(
        result.types.loc[types, ["precision", "recall", "f1", "reference_cells"]].T, expected
    )
    np.testing.assert_array_equal(result.confusion, metrics.confusion_matrix(*pair))
    for average in ("macro", "weighted"):
        assert result.summary[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(*pair, labels=types, average=average)
        )


def test_rename_merges_types_and_min_cells_leaves_rare_ones_out():
    adata = cells(cell_type=["CD4", "CD8", "CD8", "B"], truth=["t", "t", "t", "NK"])
    rename = {"CD4": "T", "CD8": "T", "t": "T"}
    for min_cells, f1 in [(1, 0.5), (2, 1)]:
        result = asp.tl.evaluate(
            adata, reference_key="truth", rename=rename, min_cells=min_cells, n_subsamples=0
        )
        assert result.summary["macro_f1"] == f1
    with pytest.raises(ValueError, match="rename="):
        asp.tl.evaluate(adata, reference_key="truth")


def test_silhouettes_equal_scikit_learns_and_subsamples_estimate_them():
    adata = asp.datasets.pancreas(2000, 1, without=["NK", "Ductal"])
    adata.X = np.log1p(adata.X)
    adata.obs["cell_type"] = adata.obs["true_type"].astype(object).replace("Nerve", "Unknown")
    named = adata[adata.obs["cell_type"] != "Unknown"]
    widths = pd.Series(metrics.silhouette_samples(named.X, named.obs["cell_type"]), named.obs["cell_type"])

    whole = asp.tl.evaluate(adata, transform="none", n_subsamples=1, subsample_size=100_000)
    np.testing.assert_allclose(whole.types["silhouette"], widths.groupby(level=0).mean(), atol=1e-5)
    assert whole.summary["silhouette"] == pytest.approx(widths.mean(), abs=1e-5)
    sampled = asp.tl.evaluate(adata, transform="none", subsample_size=600)
    assert sampled.summary["silhouette"] == pytest.approx(widths.mean(), abs=0.02)
    assert 0 < sampled.summary["silhouette_sd"] < 0.05
    assert "Smooth muscle" in repr(sampled)


def test_compositions_are_discordant_past_0_4():
    counts = {"near": ([600, 400], [500, 500]), "far": ([900, 100], [300, 700])}
    called, truth = (
        np.concatenate([np.repeat(["A", "B"], c[side]) for c in counts.values()]) for side in (0, 1)
    )
    adata = cells(cell_type=called, truth=truth, donor=np.repeat(list(counts), 1000))
    shares = pd.DataFrame({name: c[1] for name, c in counts.items()}, ["A", "B"]).T / 1000
    for against in ({"reference_key": "truth"}, {"compositions": shares}):
        table = asp.tl.evaluate(adata, sample_key="donor", n_subsamples=0, **against).composition
        for name, (p, q) in counts.items():
            assert table.loc[name, "kl"] == pytest.approx(min(entropy(p, q), entropy(q, p)), rel=0.01)
        assert table["discordant"].to_dict() == {"near": False, "far": True}


def test_a_composition_holds_only_the_chosen_types():
    adata = cells(cell_type=[*"AB" * 5, *"C" * 90], truth=[*"AB" * 5, *"D" * 90])
    for types, discordant in [(None, 1), (["A", "B"], 0)]:
        result = asp.tl.evaluate(adata, reference_key="truth", types=types, n_subsamples=0)
        assert result.summary["discordant"] == discordant


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"sample_key": "donor"}, "something to compare"),
        ({"compositions": pd.DataFrame({"A": [1]}, ["d3"]), "sample_key": "donor"}, "not a sample"),
        ({"compositions": pd.DataFrame({"A": [1, 2]})}, "sample_key="),
        ({"compositions": pd.DataFrame({"A": [-1]})}, "0 or more"),
        ({"compositions": pd.DataFrame({"Z": [1]})}, "after the types"),
        ({"n_subsamples": -1}, "0 or more"),
    ],
)
def test_bad_input_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        asp.tl.evaluate(cells(cell_type=["A", "B"], donor=["d1", "d2"]), **keywords)
