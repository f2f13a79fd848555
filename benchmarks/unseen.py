"""Three labelled sets that two Python packages ship, and on which no weights are fitted.

Unpack the wheel of scimap 2.4.1 and the source archive of flowsom 0.2.2 into one folder. The labels are those
packages' own, from manual gates; the marker lists and the pooling of labels are model-written.
"""

import anndata
import pandas as pd

from .sets import Tissue

EXEMPLAR = {
    "ECAD+": ["ECAD"],
    "SMA+": ["SMA"],
    "Immune": ["CD45"],
    "Treg": ["CD45", "FOXP3"],
    "Other myeloid cells": ["CD45", "CD11B"],
    "NK cells": ["CD45", "CD57", "CD16", "CD11B-"],
}
TUMOUR = {
    "Tumour": (["CD30"], ["Tumor CD45- CD30+", "Tumor CD30+", "Tumor CD30+ KI67+"]),
    "Muscle": (["ASMA"], ["ASMA+ cells"]),
    "Macrophage": (
        ["CD45", "CD163", "CD206", "CD68"],
        ["M1 Macrophages", "M2 Macrophages", "CD68+ Macrophages"],
    ),
    "Dendritic": (["CD45", "CD11C", "HLADR"], ["Myeloid Dendritic cells", "CD25+ Dendritic cells"]),
    "NK": (["CD45", "CD56", "CD3D-"], ["NK cells"]),
    "CD8 T": (["CD45", "CD3D", "CD8A"], ["CD8 T cells", "PD1+ T cells"]),
    "CD4 T": (["CD45", "CD3D", "CD4", "FOXP3-"], ["CD4 T cells", "Follicular Helper T cells"]),
    "Treg": (["CD45", "CD3D", "CD4", "FOXP3"], ["Regulatory T cells"]),
    "Granulocyte": (["CD15"], ["Granulocytes"]),
}
FLOW = {
    "B cells": ["CD19"],
    "CD4 T cells": ["CD3", "TCRb", "CD4"],
    "CD8 T cells": ["CD3", "TCRb", "CD8"],
    "NK T cells": ["CD3", "NK1.1"],
    "NK cells": ["NK1.1", "CD3-"],
    "gd T cells": ["CD3", "TCRgd"],
}
CHANNELS = {
    "FITC-A": "GFP",
    "Pacific Blue-A": "CD8",
    "APC-A": "TCRgd",
    "Alexa Fluor 700-A": "CD45",
    "APC-Cy7-A": "TCRb",
    "PE-A": "NK1.1",
    "PE-Texas Red-A": "CD4",
    "PE-Cy5-A": "CD19",
    "PE-Cy7-A": "CD3",
}


def _tissue(name, x, markers, labels, renames):
    renames = {name: name for name in [*markers, "Unknown"]} | renames
    truth = labels.astype(str).map(renames).fillna("").to_numpy(object)
    return Tissue(name, x.astype("float32"), markers, truth, sought=frozenset(markers))


def unseen_sets(folder):
    exemplar, tumour = (
        anndata.read_h5ad(next(folder.rglob(name)))
        for name in ("scimapExampleData.h5ad", "example_data.h5ad")
    )
    flow = pd.read_csv(next(folder.rglob("fcs.csv")))[list(CHANNELS)].rename(columns=CHANNELS)
    gated = pd.read_csv(next(folder.rglob("gating_result.csv")), header=None)[0]
    pooled = {label: name for name, (_, labels) in TUMOUR.items() for label in labels}
    pooled |= dict.fromkeys(["Non-immune cells", "Other Immune cells"], "Unknown")
    return [
        _tissue(
            "exemplar",
            exemplar.raw.to_adata().to_df(),
            EXEMPLAR,
            exemplar.obs["phenotype"],
            {"Dendritic cells": "Other myeloid cells"},
        ),
        _tissue(
            "tumour",
            tumour.raw.to_adata().to_df(),
            {name: own for name, (own, _) in TUMOUR.items()},
            tumour.obs["phenotype"],
            pooled,
        ),
        _tissue("flowsom", flow, FLOW, gated, {}),
    ]
