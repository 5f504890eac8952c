"""One self-contained HTML page: tables, pictures, and episodes with their videos."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jinja2

from drivepolicy.base.files import write_text
from drivepolicy.viz.tables import Table

if TYPE_CHECKING:
    from drivepolicy.viz.clips import Clip


class Picture(NamedTuple):
    title: str
    type: str  # such as image/png
    content: bytes


def write_report(
    folder: Path,
    tables: Sequence[Table],
    pictures: Sequence[Picture] = (),
    videos: Sequence[tuple[Table, Sequence["Clip"]]] = (),
) -> Path:
    page, path = _template("report.html.jinja"), folder / "report.html"
    write_text(path, page.render(tables=tables, pictures=pictures, videos=videos))
    return path


def tables_as_html(tables: Sequence[Table]) -> str:
    """For a notebook. All but the first are folded away."""
    return _template("table.html.jinja").render(tables=tables)


def _template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.globals["base64"] = lambda content: base64.b64encode(content).decode()
    return templates.get_template(name)
