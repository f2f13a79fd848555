"""The half of `peers.py` that runs inside the peers' environment, on the files in the working folder."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd


def astir_types(x, markers, **options):
    from astir import Astir

    yield
    model = Astir(x, {"cell_types": markers})
    model.fit_type(**options)
    labels = model.get_celltypes()["cell_type"].tolist()
    yield {"labels": labels, "scores": model.get_celltype_probabilities().to_dict("list")}


def astir_states(x, states, **options):
    from astir import Astir

    yield
    model = Astir(x, {"cell_states": states})
    model.fit_state(**options)
    yield {"scores": model.get_cellstates().to_dict("list")}


def scyan_types(x, markers, *, batch_size, cut_off, unlisted_open):
    import anndata
    import scyan

    yield
    used = [m for m in x if any(m in listed or f"{m}-" in listed for listed in markers.values())]
    table = pd.DataFrame(np.nan if unlisted_open else -1.0, index=list(markers), columns=used)
    for name, listed in markers.items():
        for marker in listed:
            table.loc[name, marker.removesuffix("-")] = -1.0 if marker.endswith("-") else 1.0
    adata = anndata.AnnData(x[used].astype("float32"))
    scyan.preprocess.scale(adata)
    model = scyan.Scyan(adata, table, batch_size=batch_size)
    model.fit()
    labels = model.predict(log_prob_th=-50 if cut_off else -np.inf)
    yield {"labels": [str(label) for label in labels]}


def main():
    job = json.loads(Path("job.json").read_text())
    x = pd.DataFrame(np.load("x.npy"), columns=job["panel"]).rename(index=str)
    # Each task pauses after its imports, which the clock leaves out.
    task = globals()[job["task"]](x, job["markers"], **job["options"])
    next(task)
    wall, cpu = time.perf_counter(), time.process_time()
    result = next(task)
    result |= {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    Path("result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
