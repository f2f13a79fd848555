import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import annospat as asp
from annospat.io import csv_writer

NAMES = st.text("=+-@'\",;aµ1", min_size=1, max_size=5)


@given(st.lists(NAMES, min_size=1, max_size=6), st.sampled_from(["category", object]))
@example(["=1+1", "+x", "-CD8", "@a", "'=b", "'c", "NA", "007"], "category")
def test_names_stay_text_in_a_spreadsheet_and_read_back(tmp_path_factory, names, dtype):
    path = tmp_path_factory.mktemp("csv") / "table.csv"
    asp.write_csv(pd.DataFrame({"label": pd.Series(names, dtype=dtype), "=CD3": -1.5, "CD8": 0.5}), path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert not any(text.startswith(tuple("=+-@")) for text in [*header, *(row[0] for row in rows)])
    assert {row[1] for row in rows} == {"-1.5"}
    adata = asp.read(path)
    assert (adata.obs["label"].tolist(), list(adata.var_names)) == (names, ["=CD3", "CD8"])


@pytest.mark.parametrize("n_rows", [0, 25])
def test_blocks_join_under_one_header(tmp_path, monkeypatch, n_rows):
    monkeypatch.setattr(csv_writer, "_BLOCK_ROWS", 10)
    table = pd.DataFrame({"n": np.arange(n_rows), "k": np.where(np.arange(n_rows) % 2, np.nan, 0.1)})
    asp.write_csv(table, tmp_path / "table.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv"), table, check_dtype=False)


def test_labels_lead_back_to_the_original_rows(tmp_path):
    (tmp_path / "cells.csv").write_text("image,CellID,x,y,Area,cell_type,CD3\na,17,1,2,9,T,0.5\n")
    asp.write_labels(asp.read(tmp_path / "cells.csv"), tmp_path / "labels.csv")
    assert pd.read_csv(tmp_path / "labels.csv").to_dict("records") == [
        {"cell": 0, "image": "a", "CellID": 17, "x": 1, "y": 2, "cell_type": "T"}
    ]
