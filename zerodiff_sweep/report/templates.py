"""Fills the pages' templates. Users' text is escaped."""

from typing import Any

import jinja2

from zerodiff_sweep.shipped import TEMPLATES


def render(name: str, **values: Any) -> str:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True)
    return environment.get_template(name).render(**values)
