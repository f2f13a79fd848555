"""Names of columns and channels, reduced to what they mean."""

import re
import unicodedata
from functools import lru_cache

# Cadmium keeps its case: CD111 is a protein.
_ELEMENT = "(?:Rh|Pd|(?-i:Cd)|In|La|Ce|Pr|Nd|Pm|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Ir|Pt|Bi)"
_METAL = rf"(?:{_ELEMENT}[12]\d\d|[12]\d\d{_ELEMENT}|Y89|89Y)(?:Di)?"
_DYE = r"(?:Opal|Alexa|AF|Cy|FITC|DAPI)[\w .]*"
_DECORATION = re.compile(
    rf"^{_METAL}[_ -]|(?:[_ -]{_METAL}|\s*\((?:{_METAL}|{_DYE})\))+$"
    r"|(?: - [^:]*)?:cyc_?\d+_ch_?\d+$|^cyc_?\d+_ch_?\d+:",
    re.IGNORECASE,
)


@lru_cache(maxsize=16_384)
def fold(name: str) -> str:
    """Reduce a name to its letters and digits, of any alphabet, in one case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def target(channel: str) -> str:
    """Take the metal, dye or cycle off a channel's name: `CD3_Er170` and `CD3 (Opal 520)` are `CD3`."""
    return _DECORATION.sub("", channel).strip() or channel
