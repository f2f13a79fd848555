"""Draw the README's picture from simulated data: `python docs/overview.py`."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import annospat as asp

adata = asp.datasets.pancreas(144_000, 36, effect=8)
asp.tl.annotate(adata, asp.datasets.pancreas_markers())
asp.tl.mark_crosscorr(adata, library_key="image")

# The commonest types are pale, so that the islets and the T cells stand out.
colors = {"Acinar": "#efe6d2", "Ductal": "#c9d8e6", "Fibroblast": "#e3c4d6", "Endothelial": "#9ad0e6"}
colors |= {"CD8 T": "#111111", "CD4 T": "#1f6fb4", "Macrophage": "#a9b27c"}
asp.pl.composition(adata, ax=Figure().subplots())  # any plot sets the usual colours
usual = zip(adata.obs["cell_type"].cat.categories, adata.uns["cell_type_colors"], strict=True)
adata.uns["cell_type_colors"] = [colors.get(name, color) for name, color in usual]

figure = Figure(figsize=(10.4, 3.9))
tissue, curves = figure.add_axes((0.005, 0.08, 0.315, 0.84)), figure.add_axes((0.5, 0.14, 0.31, 0.78))
asp.pl.spatial(adata, images=adata.obs.query("condition == 'Onset'")["image"].iloc[0], ax=tissue)
asp.pl.mark_crosscorr(adata, "CD8 T", "Beta", groupby="condition", sample_key="patient", ax=curves)
tissue.set_title("Every cell named from a marker list", fontsize=11)
curves.set_title("CD8 T cells gather near beta cells at onset", fontsize=11)
figure.text(0.995, 0.02, "simulated data", ha="right", fontsize=8, color="#777777")

drawn = io.BytesIO()
figure.savefig(drawn, dpi=170)
small = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT)
small.save(Path(__file__).parent / "_static" / "overview.png", optimize=True)
