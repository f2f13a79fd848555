import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data/`, `exports/` and `marker-files/`. A missing file in it fails the test."""
    folder = os.environ.get("ANNOSPAT_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set ANNOSPAT_TEST_DATA (see docs/contributing.md)")
    return Path(folder)
