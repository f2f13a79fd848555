"""HTML from the templates beside this file. Every value is escaped."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

import jinja2

from ..io.atomic import whole_file
from ._scales import counted, p_text


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"counted": counted, "p": p_text, "number": "{:,}".format, "as": format}
    # Bokeh defines each object where it first occurs, so the keys must keep their order.
    templates.policies["json.dumps_kwargs"] = {"sort_keys": False}
    return templates


def render(template: str, **values: Any) -> str:
    """Fill in a template."""
    return _templates().get_template(template).render(values)


def write_page(page: str, path: str | os.PathLike[str]) -> None:
    """Write a page whole, or not at all."""
    with whole_file(path) as draft:
        draft.write_text(page, encoding="utf-8")
