"""Fills the pages' templates, in which users' text stays text."""

from base64 import b64encode

import jinja2


def render_template(name: str, /, **values: object) -> str:
    loader = jinja2.PackageLoader("qtgvqa.pipeline.reports", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(name).render(values)


def data_url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
