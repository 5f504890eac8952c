"""One self-contained HTML page: tables, pictures, and a viewer for closed-loop episodes."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from drivepolicy.base.files import write_text
from drivepolicy.viz.tables import Table


class Picture(NamedTuple):
    title: str
    type: str  # such as image/png
    content: bytes


def write_report(
    folder: Path,
    tables: Sequence[Table],
    pictures: Sequence[Picture] = (),
    viewer: Mapping[str, Any] | None = None,
) -> Path:
    """`viewer` is what `viewer_data` returns."""
    page, path = _template("report.html.jinja"), folder / "report.html"
    write_text(path, page.render(tables=tables, pictures=pictures, viewer=viewer))
    return path


def tables_as_html(tables: Sequence[Table]) -> str:
    """For a notebook. All but the first are folded away."""
    return _template("table.html.jinja").render(tables=tables)


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.globals["data_url"] = data_url
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template(name)
