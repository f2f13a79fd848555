"""Marker lists whose cells hold markers' names: a row per type, or AnnoSpat's column per type."""

from __future__ import annotations

import re

from ..channels import fold
from ..sheets import Row
from ._list import Entry
from ._names import Term, split_terms

_TYPE = re.compile(r"(cell|sub)?(type|phenotype|population|label|class|name)s?(name)?|cells?")
_PARENT = re.compile(r"parent(cell)?(type)?")
_ROLES = {
    re.compile(r"(marker|protein|signature|definition|gene)s?(list|names?|\d+)?"): 0,
    re.compile(r"(pos|positive|present)(markers?|for)?"): 1,
    re.compile(r"(neg|negative|absent)(markers?|for)?"): -1,
}
_SIGN = re.compile(r"sign|direction|expression|state|level|value")


def _marker_columns(row: Row) -> dict[int, int]:
    return {
        index: sign
        for index, cell in enumerate(row.cells)
        for pattern, sign in _ROLES.items()
        if pattern.fullmatch(fold(cell))
    }


def _sheet_header(rows: list[Row]) -> int | None:
    def is_header(row: Row) -> bool:
        return bool(_marker_columns(row)) and sum(map(bool, row.cells)) > 1

    found = [index for index, row in enumerate(rows[:20]) if is_header(row)]
    return max(found, key=lambda index: any(map(_TYPE.fullmatch, map(fold, rows[index].cells))), default=None)


def is_sheet(rows: list[Row]) -> bool:
    """Whether headings, or the way the second of two columns is written, say that each row is a type."""
    if _sheet_header(rows) is not None:
        return True
    cells = [row.cells[1] for row in rows if len(row.cells) == 2]
    return any(cell.endswith("+") or len(split_terms(cell)) > 1 for cell in cells)


def sheet_entries(rows: list[Row], source: str) -> list[Entry]:
    """Read a row per type. A type may take several rows, and a column `parent` makes subtypes."""
    start = _sheet_header(rows)
    if start is None:
        body = rows[next((i for i, row in enumerate(rows) if any(row.cells[1:])), 0) :]
        name_at, parent_at, columns = 0, None, dict.fromkeys(range(1, len(rows[0].cells)), 0)
    else:
        header, body = list(map(fold, rows[start].cells)), rows[start + 1 :]
        columns = _marker_columns(rows[start])
        if signs := [rows[start].cells[i] for i, name in enumerate(header) if _SIGN.fullmatch(name)]:
            raise ValueError(
                f"{source} has a column {signs[0]!r}, which is not read. Put '-' after each marker that a "
                "type lacks, and remove that column."
            )
        parent_at = next((index for index, name in enumerate(header) if _PARENT.fullmatch(name)), None)
        others = [index for index in range(len(header)) if index not in columns and index != parent_at]
        if not others:
            raise ValueError(f"{source} has no column of cell types. Add one, headed 'type'.")
        name_at = next((index for index in others if _TYPE.fullmatch(header[index])), others[0])
        # Markers typed with commas and no quotes run on into columns without a heading.
        for index in others:
            if not header[index] and index != name_at and index - 1 in columns:
                columns[index] = columns[index - 1]
    entries: list[Entry] = []
    for line, cells in body:
        terms = tuple(
            Term(term.parts()[0], -1) if sign < 0 else term
            for index, sign in sorted(columns.items())
            for term in split_terms(cells[index])
        )
        name, parent = cells[name_at], None if parent_at is None else cells[parent_at] or None
        if entries and name in ("", entries[-1].name) and len(terms) <= 1:
            entries[-1] = Entry(entries[-1].name, entries[-1].terms + terms, entries[-1].parent)
        elif name:
            entries.append(Entry(name, terms, parent))
        else:
            raise ValueError(f"{source}, line {line}: these markers have no cell type. Add its name.")
    return entries


def _signature_header(rows: list[Row]) -> int:
    """Return the first row that is about as full as any: the types, below a title."""
    words = [sum(bool(cell) and not _is_count(cell) for cell in row.cells) for row in rows]
    slack = max(words) > 3
    return next(index for index, count in enumerate(words) if count >= max(words) - slack)


def _is_count(cell: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+)?([eE][-+]\d+)?", cell))


def _counter_columns(rows: list[Row]) -> list[int]:
    columns = zip(*(row.cells for row in rows[_signature_header(rows) :]), strict=True)
    return [
        index
        for index, (name, *cells) in enumerate(columns)
        if any(cells) and (any if not name else all)(map(_is_count, filter(None, cells)))
    ]


def is_signature(rows: list[Row]) -> bool:
    """Whether the sheet has a column per type: it numbers its rows, or its columns differ in length."""
    body = rows[_signature_header(rows) + 1 :]
    return bool(_counter_columns(rows)) or any(not row.cells[0] for row in body)


def signature_entries(rows: list[Row]) -> list[Entry]:
    """Read AnnoSpat's signature table."""
    counters = _counter_columns(rows)
    columns = zip(*(row.cells for row in rows[_signature_header(rows) :]), strict=True)
    return [
        Entry(name, tuple(Term(cell) for cell in cells if cell not in ("", "NA", "NaN", "nan")))
        for index, (name, *cells) in enumerate(columns)
        if index not in counters and (name or any(cells))
    ]
