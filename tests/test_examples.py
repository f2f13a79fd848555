"""Every public call is in the manual and has an example, and the examples run."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import yaml

import annospat as asp

DOCS = Path(__file__).parents[1] / "docs"
MODULES = {"": asp} | {f"{name}.": getattr(asp, name) for name in ("pp", "tl", "get", "pl", "datasets")}
CALLS = {
    prefix + name: call
    for prefix, module in MODULES.items()
    for name in module.__all__
    if inspect.isfunction(call := getattr(module, name))
}

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


class ShownOutput(doctest.OutputChecker):
    """An example may end in a table without printing it."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


@pytest.fixture(scope="module")
def analysed():
    """The `adata` that an example means if it makes none: a cohort with every kind of result."""
    adata = asp.datasets.pancreas(18_000, 12)
    asp.tl.annotate(adata, asp.datasets.pancreas_markers())
    for call in (asp.tl.mark_crosscorr, asp.tl.composition, asp.tl.interactions, asp.tl.heterogeneity):
        call(adata, library_key="image")
    asp.tl.envelope(adata, "CD8 T", "Beta", n_perms=19)
    asp.tl.compare(adata, "condition", sample_key="patient")
    return adata


@pytest.fixture(scope="module")
def users_files(analysed):
    x, y = analysed.obsm["spatial"].T
    return {
        "cells.csv": analysed.to_df().assign(image=analysed.obs["image"], x=x, y=y).to_csv(index=False),
        "patients.csv": analysed.obs[["image", "patient", "condition"]].drop_duplicates().to_csv(index=False),
        "markers.yml": yaml.safe_dump(asp.datasets.pancreas_markers(), sort_keys=False),
    }


@pytest.fixture
def in_users_folder(users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in users_files.items():
        Path(name).write_text(text)
    yield
    plt.close("all")


@pytest.mark.parametrize("name", sorted(CALLS))
def test_a_docstrings_example_runs(name, analysed, in_users_folder):
    names = {"asp": asp, "adata": analysed.copy()}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(CALLS[name]), names, name, None, None)
    report = []
    failed, tried = doctest.DocTestRunner(ShownOutput(), verbose=False).run(example, out=report.append)
    assert not failed, "".join(report)
    assert tried, "the docstring has no example"


@pytest.mark.parametrize("page", ["quickstart.md", "upgrading.md"])
def test_a_pages_code_runs(page, in_users_folder):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    names = {}
    exec(compile("\n".join(blocks), page, "exec"), names)
    assert "cell_type" in names["adata"].obs


def test_the_api_page_lists_every_public_call():
    listed = re.findall(r"^   ((?:\w+\.)?[a-z_]+)$", (DOCS / "api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(CALLS)
