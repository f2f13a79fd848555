"""Each program's cell table, described by the names of its columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..channels import target

COMPARTMENTS = ("cell", "nucleus", "cytoplasm", "membrane")

_PART = r"(?:entire )?(?P<part>cell|nucleus|cytoplasm|membrane)"
_ANY_PART = "(?:cell|nucleus|cytoplasm|membrane)"
_REGIONPROPS = r"area|centroid-\d|axis_m.*|m.*_axis_length|eccentricity"
_INTENSITY = rf"(?P<name>.+) {_PART} intensity"


@dataclass(frozen=True)
class Format:
    """Patterns match a whole column name, in any case.

    Attributes
    ----------
    signs
        The table has this format if each of these matches some column.
    markers
        Columns of mean intensities, with the groups `name` and perhaps `part`. If none matches, every
        column of numbers is a marker, unless its name or its values say otherwise.
    skipped
        Other statistics of a marker. What is neither marker nor skipped goes to `obs`.
    images
        The columns that may name the image, the likeliest first; by default, the usual names.
    x, y
        The columns whose mean is the position; by default, the usual names.
    unit
        The unit of the positions, unless their columns' names give it, or `microns` matches some column.
    bare_names
        Whether markers lose the metal, dye or cycle in their names.
    """

    signs: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    skipped: str = "(?!)"
    images: tuple[str, ...] = ()
    x: tuple[str, ...] = ()
    y: tuple[str, ...] = ()
    unit: str = ""
    microns: str = "(?!)"
    bare_names: bool = False

    def marker(self, column: str) -> tuple[str, str] | None:
        """Return the marker and the compartment that a column measures, if it holds mean intensities."""
        for pattern in self.markers:
            if found := re.fullmatch(pattern, column, re.IGNORECASE):
                return found["name"].strip(), (found.groupdict().get("part") or "cell").lower()
        return None

    def marker_names(self, names: Sequence[str]) -> list[str]:
        """Return the markers' final names. Those that would clash keep their channel."""
        bare = [target(name) if self.bare_names else name for name in names]
        counts = Counter(bare)
        return [short if counts[short] == 1 else name for short, name in zip(bare, names, strict=True)]


def matching(pattern: str, columns: Sequence[str]) -> list[str]:
    """Return the columns whose whole name matches, in any case."""
    return list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, columns))


# A table takes the first format whose signs it shows.
FORMATS = {
    "inform": Format(
        signs=("cell x position", rf"(?:entire )?{_ANY_PART} .+"),
        markers=(rf"{_PART} (?P<name>.+) mean(?: \(.*\))?",),
        skipped=rf"(?:entire )?{_ANY_PART} .+ (?:min|max|std dev|total)(?: \(.*\))?|path|inform .*",
        images=("annotation id", "sample name"),
        unit="px",
        microns=".*micron.*",
        bare_names=True,
    ),
    "halo": Format(
        signs=("xmin", "ymax", ".+ (?:intensity|positive.*)"),
        markers=(_INTENSITY, r"(?P<name>.+) intensity"),
        skipped="analysis inputs",
        images=("image location", "image file name", "image tag", "image"),
        x=("xmin", "xmax"),
        y=("ymin", "ymax"),
        unit="px",
        bare_names=True,
    ),
    "qupath": Format(
        signs=(rf".+: mean|{_ANY_PART}: .+ mean|centroid x [µμu]m",),
        markers=(
            rf"(?P<name>[^:]+): {_PART}: mean",
            rf"{_PART}: (?P<name>[^:]+):? mean",
            r"(?:roi: [^:]+ per pixel: )?(?!cluster|delaunay)(?P<name>[^:]+): mean",
        ),
        skipped=r".+:.* (?:mean|median|min|max|sum|range|variance|std.*dev\.?|haralick .*)|smoothed: .*",
        images=("image",),
        bare_names=True,
    ),
    "cellprofiler": Format(
        signs=("intensity_meanintensity_.+",),
        markers=(r"intensity_meanintensity_(?!probab)(?P<name>.+)",),
        skipped="(?:intensity|texture|granularity|radial[^_]*|correlation|location_.+intensity)_.+",
        x=("location_center_x",),
        y=("location_center_y",),
        unit="px",
    ),
    "histocat": Format(
        signs=("imageid", "cellid", "cell_.+", "x_position|percent_touching"),
        markers=(
            r"cell_(?P<name>.+?)_?(?P<metal>[a-z]{1,2}\d{2,3})di_(?P=metal)",
            r"cell_(?P<name>.+?)_?[a-z]{2}1\d\ddi",
            r"cell_(?!(?:type|id)$)(?P<name>.+)",
        ),
        skipped=r"neighbour.*cell.?id.?\d+",
        unit="px",
        bare_names=True,
    ),
    "codex": Format(
        signs=(r"x[.:]x|.*:cyc_?\d+_ch_?\d+|cyc_?\d+_ch_?\d+(?::.*)?|.+ nucleus intensity",),
        markers=(r"(?P<name>.*:cyc_?\d+_ch_?\d+|cyc_?\d+_ch_?\d+(?::.*)?)", _INTENSITY),
        unit="px",
        bare_names=True,
    ),
    "mcmicro": Format(signs=("cellid", "[xy]_(?:centroid|position)", "majoraxislength"), unit="px"),
    # These are told by the folder or the file's ending.
    "steinbock": Format(markers=(f"(?!(?:object|image|{_REGIONPROPS})$)(?P<name>.+)",), unit="px"),
    "fcs": Format(bare_names=True),
    "table": Format(),
}


def recognise(columns: Sequence[str]) -> str:
    """Return the name of the format that these columns show."""
    for name, format in FORMATS.items():
        if format.signs and all(matching(sign, columns) for sign in format.signs):
            return name
    return "table"
