"""The templates of the HTML pages. Whatever goes into one is escaped, and stays text."""

from __future__ import annotations

from pathlib import Path

import jinja2

from auditlens.bundled import on_disk
from auditlens.report.text import Right, printable


def _source(name: str) -> str:
    return on_disk(Path(__file__).with_name(name)).read_text(encoding="utf-8")


def template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.tests["right_aligned"] = lambda heading: isinstance(heading, Right)
    return templates.get_template(name)
