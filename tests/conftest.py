import itertools
import os
from contextlib import contextmanager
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


@pytest.fixture(scope="module")
def client():
    """A Dask cluster of two worker processes on loopback."""
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    settings = {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, **loopback, **settings) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def losing_a_worker(client, monkeypatch):
    """A context in which one of `client`'s workers is killed, once `after` of our tasks have been sent."""
    import psutil

    @contextmanager
    def losing(after=8):
        client.wait_for_workers(2)
        victim = psutil.Process(min(client.run(os.getpid).values()))
        sent, compute = itertools.count(), client.compute

        def compute_and_kill(task):
            if next(sent) == after:
                victim.kill()
            return compute(task)

        with monkeypatch.context() as patch:
            patch.setattr(client, "compute", compute_and_kill)
            yield
        assert next(sent) > after + 1, "the work had ended before the worker was lost"

    return losing
