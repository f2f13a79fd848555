import anndata
import pytest

import annospat as asp


def test_scores_keep_their_names_after_a_subset_and_a_file(tmp_path):
    adata = asp.datasets.pancreas(500, 1)
    asp.tl.cell_states(adata, {"G1/S": ["Ki67"], "presenting": ["HLA-DR"]}, transform="none", key_added="s")
    adata[::-3].copy().write_h5ad(tmp_path / "cells.h5ad")
    states = asp.get.states(anndata.read_h5ad(tmp_path / "cells.h5ad"), "s")
    assert list(states) == ["G1/S", "presenting"]
    assert list(states.index) == list(adata.obs_names[::-3])
    # A state of one marker is that marker, rescaled.
    assert states["G1/S"].corr(adata.to_df()["Ki67"]) == pytest.approx(1)
    assert states["presenting"].corr(adata.to_df()["HLA-DR"]) == pytest.approx(1)


def test_without_scores_it_names_the_call_to_run():
    with pytest.raises(ValueError, match=r"Run annospat\.tl\.cell_states"):
        asp.get.states(asp.datasets.pancreas(100, 1))
