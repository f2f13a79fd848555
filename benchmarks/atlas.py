"""Cell populations as textbooks describe them, from which `tissues.py` draws simulated tissues.

All of it is model-written, and the levels are rough. The annotator never sees these names: they only give
the simulated tissues and their marker lists the shapes that real ones have.

A row is `name < parent | the markers that a user lists | other proteins that the cells have`. The first
listed marker is the one that a panel must hold. `CD4:3` is three tenths of the usual bright level, `CD25?`
is on in some of the cells only, and `CD8-` is a negative that users often state. A population has its
parent's proteins, and its cells go by the parent's name where it isn't listed itself.
"""

from dataclasses import dataclass

_ROWS = """
Immune | CD45 | VIM:4 CD44:7 HLA1:8
T < Immune | CD3 CD45 | CD2 CD5 CD7:8 CD27:6? CD45RO? CD45RA:6? PD1:6?
CD4 T < T | CD4 CD3 CD45 CD8- FOXP3- | CD25:2? CD127:7
CD8 T < T | CD8 CD3 CD45 CD4- | GZMB:6? CD57? CD38:3?
Treg < CD4 T | FOXP3 CD3 CD4 CD25:7 CD45 | CD127:1 ICOS:8?
Naive CD4 T < CD4 T | CD45RA CD3 CD4 CCR7 CD45RO- | CD45RO:0 PD1:0
Naive CD8 T < CD8 T | CD45RA CD3 CD8 CCR7 CD45RO- | CD45RO:0 PD1:0 GZMB:0 CD57:0
Follicular T < CD4 T | PD1 CD3 CD4 ICOS | CD45RO CD45RA:0
Gamma delta T < T | TCRgd CD3 CD45 | CD8:3? CD56:4?
NKT < T | CD56:7 CD3 CD45 | CD8:6? CD57? CD161
NK < Immune | CD56 CD45:7 CD7 CD3- | CD16:8? CD57? GZMB? CD45RA CD11b:3 CD38:4 CD8:2? CD161:7 CD2:5?
B < Immune | CD20 CD45 CD19 HLADR:8 CD3- | CD45RA CD21:6? IgM:7? CD38:2 CD27:5?
Naive B < B | IgD CD20 CD19 IgM CD27- | CD27:0
Plasma | CD138 CD38 CD20- | CD45:3 CD27 CD31:2 CD19:3 VIM:4 CD44:5
Myeloid < Immune | CD11b:5 CD45:5 CD11c:3 CD3- | CD33:7 VIM:7 CD4:2 HLADR:4? CD68:2 CD14:2
Macrophage < Myeloid | CD68 CD163:7? CD45:5 CD14:6 | CD206:6? HLADR:6 CD16:5 CD11c:4? CD4:3 CD11b:4
M2 < Macrophage | CD163 CD206 CD68:7 | CD11c:1 CD14:8
Monocyte < Myeloid | CD14 CD45:6 CD11b:7 CD33 CD68- CD16- | CD163:3? CD11c:4 HLADR:4 CD38:3 CD36:8 CD31:2
Patrolling monocyte < Myeloid | CD16 CD11c:8 HLADR:5 CD14- | CD14:1 CD45:8 CD33:4 CD123:2
Dendritic < Myeloid | CD11c HLADR CD45:6 CD14- CD68- | CD14:1 CD68:2 CD11b:3 CD123:1
Presenting < Immune | HLADR CD45:4 CD20- CD11c- | CD11c:1 CD4:1
Plasmacytoid < Immune | CD123 HLADR:7 CD11c- CD14- | CD45:6 CD4:4 CD45RA CD38:4 CD68:2
Neutrophil < Immune | MPO CD11b:8 CD15 | CD45:3 CD16:6 CD66b CD11c:2 CD68:2 CD45RO:5 CD14:1
Granulocyte < Immune | CD15 CD11b:8 CD66b | CD45:3 MPO:5? CD16:5? CD45RO:5
Mast < Immune | Tryptase CD117 | CD45:3 CD44 CD33:4 CD68:1 VIM:6
Basophil < Immune | CD123 CD38:7 HLADR- | CD45:4 CD11b:5 CD33:3
Progenitor | CD34 CD117:7? CD38- | CD45:3 HLADR:5 CD38:4? CD123:2 CD33:2? CD44
Erythroid | CD235 CD71? CD45- | CD36:5?
Epithelial | PanCK ECAD EPCAM CD45- | BCAT:7 HLA1:4 CD138:3? CK7:7? MUC1:6? CD44:3?
Tumour < Epithelial | PanCK ECAD:8 CK7? BCAT:7 MUC1? CK17:7? CD45- | CK5:6? \
VIM:3? HLADR:3? CD15:4? CD56:3? P53? EGFR?
Basal < Epithelial | CK5? SMA:7 P63? CK17? | PanCK:5 ECAD:5 CK7:3 VIM:2 CD44:6 PDPN:4 EGFR:6
Goblet < Epithelial | MUC2 PanCK:6 | CD15:3?
Neuroendocrine < Epithelial | CHGA SYP:7 | PanCK:5 CD56:4 CD57:5?
Melanoma | SOX10 S100? MITF? CD45- | VIM:6 BCAT:6 HLADR:3? CD44:7 CD117:3? CD56:3?
Stromal | VIM:7 COL:6 CD45- CD31- PanCK- SMA- | SMA:1 CD44:3 CD34:2? PDPN:2? FAP:2? HLA1:3 CD90:6?
Myofibroblast < Stromal | SMA VIM:6 CD31- CK5- | FAP:3? COL:7
Activated fibroblast < Stromal | FAP VIM:7 PDPN:5? | SMA:3?
Muscle | SMA DES CD31- | VIM:3 COL:6 CD56:1
Endothelial | CD31 CD34 VIM CD45- | SMA:3? COL:8 HLA1:8 CD36:6? HLADR:2? BCAT:3 CD90:4
Lymphatic < Endothelial | PDPN CD31:4 | CD34:1 SMA:1 COL:3
Nerve | S100 CD56 SYP:5 | VIM:6 CD57:5? CHGA:1
Follicular dendritic | CD21 PDPN:6 | VIM:6 CD20:4 CD45:4 HLADR:4
Fat | PLIN CD36 | VIM:7 S100:4 COL:4
Endocrine | SYP CHGA | CD99 CD56:4 ECAD:4 PanCK:2
Alpha < Endocrine | GCG SYP PCSK2 | CHGA
Beta < Endocrine | INS IAPP:8 NKX6:8 SYP PDX1:8 | PCSK2:3 CHGA:5
Delta < Endocrine | SST SYP:8 | PDX1:5 PCSK2:2
Gamma < Endocrine | PPY SYP:7 | PCSK2:4
Acinar | AMY | ECAD:6 PanCK:3 CD44:5 PDX1:2 CK7:1 BCAT:6
Ductal < Epithelial | CK7 PanCK | PDX1:4 AMY:2 CD44:4
"""

NUCLEAR = {"FOXP3", "KI67", "P53", "P63", "SOX10", "MITF", "NKX6", "PDX1"}

_T_AND_B = "CD4 T 8, CD8 T 7, Treg 1.5, T 1, B 4, NK 1, Plasma 2, Follicular T 0.5"
_MYELOID = "Macrophage 6, M2 3, Monocyte 2, Dendritic 2, Presenting 1, Neutrophil 1.5, Granulocyte 1, Mast 1"
_STROMA = "Stromal 8, Myofibroblast 4, Activated fibroblast 2, Muscle 2, Nerve 0.4, Fat 0.5, Immune 2"
_VESSELS = "Endothelial 4, Lymphatic 0.6"
_BLOOD = (
    "CD4 T 15, CD8 T 12, Naive CD4 T 9, Naive CD8 T 6, Treg 2, Gamma delta T 2, NKT 1.5, T 1, NK 8, B 5, "
    "Naive B 5, Plasma 0.6, Monocyte 14, Patrolling monocyte 2.5, Dendritic 1.5, Plasmacytoid 0.7, "
    "Basophil 0.8, Granulocyte 4, Immune 3"
)
_SOLID = (_T_AND_B, _MYELOID, _STROMA, _VESSELS)

# Each organ is a few neighbourhoods, whose populations sit together. The numbers are usual abundances.
_ORGANS = {
    "carcinoma": ("Tumour 60", *_SOLID),
    "gland": ("Tumour 60, Basal 10", *_SOLID),
    "gut": ("Epithelial 22, Goblet 6, Neuroendocrine 1", "Muscle 14, Nerve 2", *_SOLID),
    "melanoma": ("Melanoma 50", *_SOLID),
    "lymph node": (
        "B 35, Naive B 9, Follicular dendritic 3, Follicular T 3",
        "CD4 T 20, CD8 T 8, Treg 2, Naive CD4 T 4",
        *_SOLID,
    ),
    "pancreas": ("Alpha 12, Beta 15, Delta 3, Gamma 1", "Acinar 120, Ductal 35", *_SOLID),
    "blood": (_BLOOD,),
    "marrow": (_BLOOD, "Progenitor 2, Erythroid 9, Myeloid 6, Neutrophil 9"),
}


@dataclass(frozen=True)
class Population:
    """`levels` holds each protein's level, and `partial` those that only some of the cells have."""

    parent: str
    positives: list
    negatives: list
    levels: dict
    partial: frozenset


def _read_populations():
    populations = {}
    for row in _ROWS.strip().splitlines():
        names, listed, others = row.split(" | ")
        name, _, parent = names.partition(" < ")
        levels = dict(populations[parent].levels) if parent else {}
        partial = set(populations[parent].partial) if parent else set()
        positives, negatives = [], [word[:-1] for word in listed.split() if word.endswith("-")]
        for word in f"{listed} {others}".split():
            if not word.endswith("-"):
                protein, _, tenths = word.rstrip("?").partition(":")
                levels[protein] = int(tenths or 10) / 10
                partial = partial | {protein} if word.endswith("?") else partial - {protein}
                positives += [protein] * (word in listed.split() and protein not in positives)
        populations[name] = Population(parent, positives, negatives, levels, frozenset(partial))
    return populations


POPULATIONS = _read_populations()
ORGANS = {
    organ: [
        (place, name, float(abundance))
        for place, members in enumerate(places)
        for name, _, abundance in (member.rpartition(" ") for member in members.split(", "))
    ]
    for organ, places in _ORGANS.items()
}
