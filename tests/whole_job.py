"""The main job from end to end, in a module that a new process can import."""

import annospat as asp


def whole_job(seed, n_jobs=2):
    """Return labels, confidences, summaries and p-values of a small simulated cohort."""
    adata = asp.datasets.pancreas(6000, 6, seed, n_jobs=n_jobs)
    asp.pp.normalize(adata, n_jobs=n_jobs)
    asp.tl.annotate(adata, asp.datasets.pancreas_markers(), n_jobs=n_jobs)
    asp.tl.predict(adata, adata, key_added="again", n_jobs=n_jobs)
    asp.tl.mark_crosscorr(adata, library_key="image", n_jobs=n_jobs)
    asp.tl.compare(adata, "condition", sample_key="patient", n_jobs=n_jobs)
    return [
        adata.obs["again"].cat.codes.to_numpy(),
        adata.obs["cell_type_confidence"].to_numpy(),
        asp.get.summaries(adata)["mean"].to_numpy(),
        asp.get.comparison(adata)["p"].to_numpy(),
    ]
