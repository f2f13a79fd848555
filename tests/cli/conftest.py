import pytest
import yaml
from click.testing import CliRunner

import annospat as asp
from annospat.cli import main


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A folder with a simulated cohort as a user would bring it, and its true types."""
    folder = tmp_path_factory.mktemp("cohort")
    adata = asp.datasets.pancreas(6_000, 6)
    table = adata.to_df().assign(image=adata.obs["image"], x=adata.obsm["spatial"][:, 0])
    table = table.assign(y=adata.obsm["spatial"][:, 1], truth=adata.obs["true_type"])
    table.to_csv(folder / "cells.csv", index=False)
    adata.obs[["image", "patient", "condition"]].drop_duplicates().to_csv(
        folder / "patients.csv", index=False
    )
    adata.write_zarr(folder / "cells.zarr")
    (folder / "markers.yml").write_text(yaml.safe_dump(asp.datasets.pancreas_markers(), sort_keys=False))
    return folder


@pytest.fixture
def annospat(cohort, tmp_path, monkeypatch):
    """Run a command in an empty folder; `{}` in its line is the cohort's folder. Returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        arguments = [word.format(cohort) for word in line.split()] + list(map(str, more))
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
