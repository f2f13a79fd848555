"""The simulated pancreas's cell types and markers. The lists and levels are model-written."""

import numpy as np

# Per marker: the mean counts of a positive cell, and the background as a share of that.
PANEL = {
    "INS": (30, 0.02), "CPEP": (18, 0.03), "NKX6.1": (5, 0.08), "PDX1": (4, 0.08), "GCG": (25, 0.02),
    "SST": (20, 0.02), "PPY": (15, 0.02), "SYP": (12, 0.04), "CHGA": (9, 0.05), "AMY2A": (14, 0.06),
    "CPA1": (7, 0.08), "KRT19": (10, 0.04), "CDH1": (6, 0.08), "CD31": (6, 0.03), "CD34": (4, 0.06),
    "VIM": (12, 0.06), "COL1A1": (8, 0.07), "SMA": (14, 0.02), "S100B": (7, 0.03), "CD45": (6, 0.04),
    "CD3": (4, 0.04), "CD4": (3, 0.06), "CD8": (6, 0.02), "CD20": (6, 0.02), "CD56": (5, 0.03),
    "GZMB": (5, 0.02), "CD68": (10, 0.03), "CD163": (5, 0.03), "MPO": (12, 0.02), "CD15": (8, 0.03),
    "HLA-DR": (7, 0.05), "Ki67": (8, 0.02), "HLA-ABC": (5, 0.5),
}  # fmt: skip

# Per type: its percentage of cells, its line in the marker list, and levels that the list doesn't tell.
TYPES: dict[str, tuple[float, list[str], dict[str, float]]] = {
    "Acinar": (40, ["AMY2A", "CPA1"], {"CDH1": 0.8}),
    "Ductal": (22, ["KRT19", "CDH1"], {"PDX1": 0.3}),
    "Beta": (7, ["INS", "CPEP", "NKX6.1", "SYP"], {"PDX1": 1, "CHGA": 0.5, "CDH1": 0.4, "CD56": 0.2}),
    "Alpha": (4, ["GCG", "CHGA", "SYP"], {"CDH1": 0.4, "CD56": 0.2}),
    "Delta": (1.2, ["SST", "SYP"], {"PDX1": 0.5, "CHGA": 0.5, "CDH1": 0.4, "CD56": 0.2}),
    "Gamma": (0.5, ["PPY", "SYP"], {"CHGA": 0.5, "CDH1": 0.4, "CD56": 0.2}),
    "Endothelial": (6, ["CD31", "CD34"], {"VIM": 0.7, "HLA-DR": 0.2, "HLA-ABC": 0.6}),
    "Fibroblast": (8, ["COL1A1", "VIM", "CD45-", "CD31-"], {"SMA": 0.08, "CD34": 0.15}),
    "Smooth muscle": (2, ["SMA"], {"VIM": 0.5, "COL1A1": 0.2}),
    "Nerve": (0.5, ["S100B", "CD56"], {"VIM": 0.5, "SYP": 0.15}),
    "Macrophage": (4, ["CD45", "CD68", "CD163", "HLA-DR"], {"VIM": 0.6, "CD4": 0.25, "HLA-ABC": 0.6}),
    "Neutrophil": (1, ["MPO", "CD15"], {"CD45": 0.5, "VIM": 0.4}),
    "CD8 T": (2, ["CD45", "CD3", "CD8", "CD4-"], {"GZMB": 0.2, "VIM": 0.4, "HLA-ABC": 0.6}),
    "CD4 T": (1.2, ["CD45", "CD3", "CD4", "CD8-"], {"VIM": 0.4, "HLA-ABC": 0.6}),
    "B": (0.5, ["CD45", "CD20", "HLA-DR"], {"VIM": 0.3, "HLA-ABC": 0.6}),
    "NK": (0.1, ["CD45", "CD56", "GZMB", "CD3-"], {"VIM": 0.4, "HLA-ABC": 0.6}),
}


def profiles() -> np.ndarray:
    """Return types x markers: each type's level, where 1 is a positive cell."""
    levels = [dict.fromkeys(listed, 1.0) | unlisted for _, listed, unlisted in TYPES.values()]
    return np.array([[level.get(marker, 0) for marker in PANEL] for level in levels], np.float32)


def pancreas_markers() -> dict[str, list[str]]:
    """Return the marker list of the simulated pancreas.

    Returns
    -------
    Each of the 16 types with its markers. A trailing `-` says that the type lacks the marker.

    Examples
    --------
    >>> asp.datasets.pancreas_markers()["CD8 T"]
    ['CD45', 'CD3', 'CD8', 'CD4-']
    """
    return {name: list(listed) for name, (_, listed, _) in TYPES.items()}
