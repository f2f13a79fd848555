"""What a column's name says, in a table of any format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ..channels import fold

# All patterns see folded names. Of two columns that could name the image, the earlier here does.
_IMAGE = [
    re.compile(f"(?:{words})(?:id|name|number|nr|no|num)?")
    for words in (
        "image|img",
        "imagelocation|imagefile|tifffile|tiffile|library|acquisition|annotation(?=id)|samplextileytile",
        "roi|fov|fieldofview|point|core|tmacore",
        "file|uniqueregion",
        "region|reg",
        "sample|section|slide",
    )
]
_NUMBERED_WITHIN = re.compile(
    r"(?:roi|fov|fieldofview|point|core|tmacore|region|reg)(?:id|name|number|nr|no|num)?"
)
_OUTER = [
    re.compile(f"(?:{words})(?:id|name|number|nr|no|num)?")
    for words in ("file", "slide|tma", "sample|section", "patient|donor|subject|case")
]
_CELL_ID = re.compile(r"(?:cell|object|obj)(?:id|number|nr|no|index)|object|cell|id|cellidcellid|instanceid")

_AROUND = (
    "(?:cell|nucleus|location|areashape|spatial|global"
    "|centroid|center|centre|position|pos|coordinates?|coords?|loc)*"
)
_MICRONS = "(?:μm|um|microns?)"
_PIXELS = "(?:px|pixels?)"
_X = re.compile(f"{_AROUND}(x){_AROUND}(?:{_MICRONS}|{_PIXELS})?")
_AXES = (("xx", "yy"), ("centroid1", "centroid0"), ("centroidcol", "centroidrow"))

# Words that say who or where a cell is. Their columns stay text, even if they hold digits.
_GROUPS = (
    "image|img|roi|fov|region|reg|core|point|spot|slide|section|sample|tma|tile|file|well|plate|batch|run|scan"
    "|patient|donor|subject|case|mouse|animal|condition|group|cohort|treatment|stage|grade|sex|gender|response"
    "|status|tissue|replicate|timepoint|acquisition|library|label|class|type|phenotype|population|annotation"
    "|cluster|metacluster|phenograph|leiden|louvain|flowsom|kmeans|niche|neighbou?rhood|community|lab|parent"
)
_MEASURES = (
    "area|size|volume|perimeter|length|width|height|diameter|radius|axis|major|minor|eccentricity|solidity"
    "|extent|orientation|circularity|roundness|compactness|convex|convexity|elongation|euler|feret|equivalent"
    "|aspect|ratio|bbox|distance|dist|density|percent|touching|neighbou?r|umap|tsne|pca|time|event|age|bmi"
    "|survival|month|day|year|weight|score|confidence|probability|prob|offset|residual|homogeneity|profile"
    "|fsc[ahw]?|ssc[ahw]?|centroid|center|centre|position|pos|coordinate|coord|location|within|invert|global"
    "|local|min|max|total|count|row|col|column|id|index|object|obj|cell|nucleus|nuclear|mask|unnamed|flag|qc"
)
_FILLERS = "name|number|num|nr|no|of|in|to|um|μm|px|pixels?"
_ONLY_WORDS = re.compile(rf"[nxyz]?(?:(?:{_GROUPS}|{_MEASURES})s?[xyz]?\d*+|(?:{_FILLERS})(?!\d))*")
_ONLY_GROUPS = re.compile(rf"(?:cell)?(?:(?:{_GROUPS})s?(?:id|name|number|num|nr|no)?\d*+)+")
_ANYWHERE = re.compile(
    "centroid|eccentricity|solidity|perimeter|circularity|diameter|axislength|areashape|neighbou?r|phenograph"
    r"|leiden|louvain|flowsom|kmeans|umap|tsne|patient|cluster(?!in)|distance|homogeneity|^metadata"
)
_AS_A_WORD = re.compile(r"(?<![^\W_])(?:id|area|size|label|index|number|score|probability)(?![^\W_])", re.I)
# Proteins that the words above would take: ID2 is no identifier, and COL4 no column.
_PROTEINS = re.compile(r"id[1-4]|col(?:\d+|x)|reg[1-4]|runx\d?|nid\d|pca3|clusterin")


@lru_cache(maxsize=16_384)
def is_metadata(name: str) -> bool:
    """Whether a column's name says that it is no marker."""
    folded = fold(name)[:80]
    if _PROTEINS.fullmatch(folded):
        return False
    if _ANYWHERE.search(folded) or _AS_A_WORD.search(name) or folded in ("xx", "yy", "zz"):
        return True
    return bool(_ONLY_WORDS.fullmatch(folded) or _X.fullmatch(re.sub("[yz]", "x", folded, count=1)))


def is_grouping(name: str) -> bool:
    """Whether a column's name says that it sorts cells into groups."""
    folded = fold(name)[:80]
    return bool(_ONLY_GROUPS.fullmatch(folded) or re.search("cluster(?!in|size)|leiden|louvain", folded))


def is_cell_id(name: str) -> bool:
    """Whether a column's name says that it numbers the cells."""
    return _CELL_ID.fullmatch(fold(name)) is not None


def _ranked(patterns: Sequence[re.Pattern[str]], names: Iterable[str]) -> list[str]:
    names = list(names)
    return [name for pattern in patterns for name in names if pattern.fullmatch(fold(name))]


def image_columns(names: Iterable[str]) -> list[str]:
    """Return the columns that may name the image, the likeliest first."""
    return _ranked(_IMAGE, names)


def are_numbered(images: Iterable[str]) -> bool:
    """Whether images are named by little more than a number, which may start anew elsewhere."""
    return any(re.fullmatch(r"\D{0,7}\d+", name) for name in images)


def outer_columns(image: str, values: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the columns within which `image` may start counting anew, as ROIs do within a slide."""
    if _NUMBERED_WITHIN.fullmatch(fold(image)):
        return _ranked(_OUTER, names)
    # Samples and slides are such columns themselves, and may well hold several patients or files.
    return _ranked(_OUTER, names) if not _ranked(_OUTER, [image]) and are_numbered(values) else []


def is_tissue_region(name: str, values: Iterable[str]) -> bool:
    """Whether a column seems to name parts of the tissue, such as tumour and stroma, rather than images."""
    return fold(name) == "region" and not any(re.search(r"\d", value) for value in values)


def position_columns(names: Iterable[str]) -> tuple[str, str] | None:
    """Return the columns of x and y, if two names say so."""
    by_folded = {fold(name): name for name in reversed(list(names))}
    pairs = [
        (folded, f"{folded[: found.start(1)]}y{folded[found.end(1) :]}")
        for folded in reversed(by_folded)
        if (found := _X.fullmatch(folded))
    ]
    for x, y in [("x", "y"), *pairs, *_AXES]:
        if x in by_folded and y in by_folded:
            return by_folded[x], by_folded[y]
    return None


def unit_of(name: str) -> str:
    """Return the unit that a position column's name ends in, or ""."""
    if re.search(f"{_MICRONS}$", fold(name)):
        return "µm"
    return "px" if re.search(f"{_PIXELS}$", fold(name)) else ""
