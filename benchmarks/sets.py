"""The labelled tissues, other reasonable marker lists for them, and the scores."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import yaml

MIN_CELLS = 20

# Model-written: coarser types that a user might list in place of their members.
COARSER = {
    "bodenmiller_pbmc_cytof": {
        "T": (["CD3"], ["CD4 T", "CD8 T"]),
        "B": (["CD20", "HLA.DR"], ["IgM+ B", "IgM- B"]),
        "Monocyte": (["CD33", "HLA.DR"], ["CD14+ monocyte", "CD14- monocyte"]),
    },
    "damond_pancreas_imc": {
        "Endocrine": (["SYP"], ["Alpha", "Beta", "Delta", "Gamma"]),
        "T": (["CD45", "CD3e"], ["CD8 T", "CD4 T"]),
    },
    "keren_tnbc_mibi_39pt": {
        "T": (["CD45", "CD3"], ["CD4 T", "CD8 T", "Treg"]),
        "Myeloid": (["CD45", "CD68", "CD11c"], ["Macrophage", "Dendritic"]),
    },
    "risom_dcis_mibi": {
        "T": (["CD45", "CD3"], ["CD4 T", "CD8 T"]),
        "Epithelial": (["PanKRT", "ECAD"], ["Tumour", "Myoepithelial"]),
        "Stromal": (["VIM", "CD45-", "CD31-"], ["Fibroblast", "Myofibroblast", "CAF"]),
    },
    "schuerch_crc_codex": {"T": (["CD45", "CD3"], ["CD4 T", "CD8 T", "Treg"])},
}

# Marker pairs that no real cell has: CD20 or CD3 with a keratin.
INVENTED = {
    "damond_pancreas_imc": [["CD20", "KRT19"], ["CD3e", "KRT19"]],
    "keren_tnbc_mibi_39pt": [["CD20", "Pan-Keratin"], ["CD3", "Pan-Keratin"]],
    "risom_dcis_mibi": [["CD20", "PanKRT"], ["CD3", "PanKRT"]],
    "schuerch_crc_codex": [["CD20", "Cytokeratin"], ["CD3", "Cytokeratin"]],
}


@dataclass(frozen=True)
class Tissue:
    """Cells x markers, a marker list, and each cell's true type: "Unknown", or "" where it isn't scored.

    `sought` holds the types that those who labelled the cells looked for, found or not.
    """

    name: str
    x: pd.DataFrame
    markers: dict
    truth: np.ndarray
    images: np.ndarray | None = None
    sought: frozenset = frozenset()

    @property
    def scored(self):
        return [name for name in self.markers if (self.truth == name).sum() >= MIN_CELLS]

    @property
    def is_raw(self):
        return self.x.to_numpy().min() >= 0 and self.x.to_numpy().max() > 20

    def adata(self):
        adata = anndata.AnnData(self.x.set_axis(np.arange(len(self.x)).astype(str)))
        if self.images is not None:
            adata.obs["image"] = pd.Categorical(self.images)
        return adata

    def cells(self, rows):
        images = None if self.images is None else self.images[rows]
        return replace(self, x=self.x.iloc[rows], truth=self.truth[rows], images=images)

    def without(self, name):
        """Take a type's cells out, with their copies: where gates overlap, a table holds a cell twice."""
        keys = self.x.to_numpy() @ np.sqrt(np.arange(2, self.x.shape[1] + 2))
        # Cells with few or no markers are alike by chance.
        copies = np.isin(keys, keys[self.truth == name]) & (self.x.to_numpy() != self.x.min().to_numpy()).all(
            axis=1
        )
        return self.cells((self.truth != name) & ~copies)

    def only(self, names):
        return replace(self, markers={name: own for name, own in self.markers.items() if name in names})

    def without_negatives(self):
        markers = {name: [m for m in own if m in self.x] for name, own in self.markers.items()}
        # Types that differed only in a negative keep it.
        twins = pd.Series(markers).map(frozenset).duplicated(keep=False)
        return replace(self, markers={n: self.markers[n] if twins[n] else markers[n] for n in markers})

    def shorter(self):
        """Keep each type's negatives and its two least shared positives."""

        def cut(own):
            positives = sorted((m for m in own if m in self.x), key=self.listings)
            return [m for m in own if m not in positives[2:]]

        return replace(self, markers={name: cut(own) for name, own in self.markers.items()})

    def coarser(self, names=None):
        markers, truth = self.markers, self.truth
        for name, (own, members) in COARSER.get(self.name, {}).items():
            if names is None or name in names:
                markers = {other: kept for other, kept in markers.items() if other not in members} | {
                    name: own
                }
                truth = np.where(np.isin(truth, members), name, truth)
        return replace(self, markers=markers, truth=truth)

    def listings(self, marker):
        return sum(marker in own for own in self.markers.values())

    def has_own_marker(self, name):
        return any(marker in self.x and self.listings(marker) == 1 for marker in self.markers[name])


def data_folder():
    """Return the folder of real cell tables, or None."""
    root = os.environ.get("ANNOSPAT_TEST_DATA")
    return Path(root, "data") if root else None


def load(folder, renames=None):
    table = pd.read_csv(folder / "cells.csv.gz", low_memory=False)
    renames = renames or yaml.safe_load((folder / "truth.yml").read_text())
    return Tissue(
        folder.name,
        table.iloc[:, table.columns.get_loc("label") + 1 :].astype("float32"),
        yaml.safe_load((folder / "markers.yml").read_text()),
        table["label"].fillna("").map(renames).fillna("").to_numpy(object),
        table["image"].astype(str).to_numpy(object) if "image" in table else None,
        frozenset(renames.values()) - {"Unknown"},
    )


def labelled_sets():
    return [load(path.parent) for path in sorted(data_folder().glob("*/truth.yml"))]


def breast_image():
    """Return the tutorial's image. Only its coarse types can be told from its markers, so it isn't scored."""
    renames = {"macrophages": "Macrophage", "endothelial": "Endothelial"}
    renames |= {f"{kind} stromal cell": "Stromal" for kind in ("small elongated", "vimentin hi")}
    renames |= {
        f"{kind} tumor cell": "Tumour" for kind in ("apoptotic", "p53+ EGFR+", "proliferative", "CK+ HR+")
    }
    return load(data_folder() / "jackson_breast_imc", renames)


def per_type(tissue, called):
    """Return the cells, precision and F1 of each scored type. An Unknown call is a miss."""
    truth, called = tissue.truth[tissue.truth != ""], called[tissue.truth != ""]
    rows = {}
    for name in tissue.scored:
        true, said = truth == name, called == name
        hits = (true & said).sum()
        rows[name] = (true.sum(), hits / max(said.sum(), 1), 2 * hits / (true.sum() + said.sum()))
    return pd.DataFrame(rows, index=["cells", "precision", "f1"]).T


def scores(tissue, called):
    """Return macro F1, weighted F1, and the share of cells wrongly given to types that are all but absent."""
    table = per_type(tissue, called)
    rare = [name for name in tissue.sought if name not in table.index]
    invented = (np.isin(called, rare) & (called != tissue.truth))[tissue.truth != ""].mean()
    weighted = np.average(table["f1"], weights=table["cells"])
    return pd.Series({"macro": table["f1"].mean(), "weighted": weighted, "invented": invented})
