"""The components of a report page, and its rendering to one HTML file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, Literal

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from rnncast.data.notes import Note
from rnncast.data.version import __version__
from rnncast.report.glossary import find_glossary_terms
from rnncast.report.traces import build_theme
from rnncast.runtime.files import PathLike, check_report_path, write_atomically

Figure = dict[str, Any]  # Plotly's JSON: "data" and "layout"
Tone = Literal["plain", "good", "warning"]


@dataclass(frozen=True)
class Finding:
    """A summary card: a question, a short answer and the supporting sentences."""

    question: str
    answer: str
    lines: list[str]
    tone: Tone = "plain"


@dataclass(frozen=True)
class Block:
    """A card with a chart, a table or a code listing, and its caption."""

    title: str
    caption: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None  # the first column holds the row labels
    highlight_min_columns: tuple[str, ...] = ()  # columns whose minimum is highlighted
    links: Sequence[str] = ()  # per table row, the label of the series that it links to
    has_text_column: bool = False  # the table's last column holds sentences
    wrap_text: bool = False  # cells wrap, so that the table fits without horizontal scrolling
    code: str = ""
    is_half_width: bool = False  # the table is narrow enough to fit beside a chart
    is_small: bool = False  # one of several small multiples in a row

    @property
    def column_minima(self) -> dict[str, float]:
        """The minimum of each of `highlight_min_columns`, ignoring text."""
        columns = (
            self.table.filter(self.highlight_min_columns).items() if self.table is not None else ()
        )
        return {str(name): pd.to_numeric(values, errors="coerce").min() for name, values in columns}


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Explorer:
    """The searchable series list, with a detail view of the selected series."""

    caption: str
    columns: list[str]
    legend: str  # explains `columns`
    data: dict[str, Any]  # the JSON payload of assets/series.js
    series_count: int
    flagged_count: int
    title: str = "Series"


@dataclass(frozen=True)
class Page:
    kind: str
    title: str
    findings: list[Finding]
    sections: Sequence[Section | Explorer]
    notes: list[Note]
    facts: dict[str, str] = field(default_factory=dict)

    def write(self, path: PathLike) -> None:
        check_report_path(path)
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("rnncast.report", "assets"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
        templates.filters["cell"] = format_cell
        sections = [
            section for section in self.sections if isinstance(section, Explorer) or section.blocks
        ]
        explorer = next((section for section in sections if isinstance(section, Explorer)), None)
        context = {"page": self, "sections": sections, "explorer": explorer}
        main = templates.get_template("main.html").render(context)
        html = templates.get_template("page.html").render(
            context,
            main=main,
            terms=find_glossary_terms(re.sub("<script.*?</script>|<.*?>", " ", main)),
            read_asset=_read_asset,
            plotly=get_plotlyjs(),
            theme=build_theme(),
            version=__version__,
        )
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(html, encoding="utf-8")


def format_cell(value: object) -> str:
    """Return `value` as table text, with precision by magnitude and a dash if missing."""
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int) or 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.2f}" if 0.1 <= abs(value) < 1000 else f"{value:.2g}"


def _read_asset(name: str) -> str:
    return (files("rnncast.report") / "assets" / name).read_text(encoding="utf-8")
