"""The table type and its Markdown, CSV and LaTeX serializers, which escape user-supplied text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Cell(NamedTuple):
    """A cell's text, with its unrounded value and interval. Fields are columns of tables.csv."""

    text: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    half_width: float | None = None
    """The half-width of the t interval before clipping."""
    best: bool = False

    @property
    def value_text(self) -> str:
        """The text without its interval."""
        return self.text.partition(" ")[0]


class Table(NamedTuple):
    """A format-independent report table."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    """The first cell of each row is its label."""
    note: str = ""
    """How the values were computed."""
    finding: str = ""
    """A summary of the differences between rows."""
    has_text_column: bool = False
    """Whether the last column holds free text, which needs line wrapping."""


MISSING_CELL = Cell("n/a")
# Prefixes that a spreadsheet evaluates as a formula, and the escape character itself.
_FORMULA_PREFIX = re.compile(r"\s*[=+\-@']|[\t\r]")
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"±": r"$\pm$", "[": "{[}", "*": "{*}", "\n": " "}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def serialize_csv_rows(rows: Iterable[Iterable[Any]]) -> str:
    """Serialize `rows`, prefixing `'` to text that a spreadsheet would evaluate as a formula."""
    buffer = io.StringIO()
    escaped_rows = (
        [f"'{c}" if isinstance(c, str) and _FORMULA_PREFIX.match(c) else c for c in row]
        for row in rows
    )
    csv.writer(buffer, lineterminator="\r\n").writerows(escaped_rows)
    return buffer.getvalue()


def unescape_csv_field(text: str) -> str:
    """Remove the `'` prefix that `serialize_csv_rows` may have added."""
    return text.removeprefix("'")


def render_csv(tables: Sequence[Table]) -> str:
    """Render one line for each cell, with unrounded values."""
    records = (
        (table.title, row[0].text, column, *cell)
        for table in tables
        for row in table.rows
        for column, cell in zip(table.header[1:], row[1:], strict=True)
    )
    return serialize_csv_rows([("table", "row", "column", *Cell._fields), *records])


def render_markdown(tables: Sequence[Table]) -> str:
    """Render each table as Markdown, under a heading."""

    def escape_text(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))

    def render_row(cells: Iterable[Cell]) -> str:
        texts = (f"**{escape_text(c.text)}**" if c.best else escape_text(c.text) for c in cells)
        return f"| {' | '.join(texts)} |"

    blocks = []
    for title, header, rows, note, finding, has_text_column in tables:
        delimiter_row = "|---" + ("|---" if has_text_column else "|--:") * (len(header) - 1) + "|"
        body = "\n".join([render_row(map(Cell, header)), delimiter_row, *map(render_row, rows)])
        blocks += [f"### {escape_text(title)}", body, escape_text(finding), escape_text(note)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_latex(tables: Sequence[Table]) -> str:
    """Render each table as a LaTeX `table` environment. Requires the booktabs package."""

    def render_cell(cell: Cell) -> str:
        text = cell.text.translate(_LATEX_ESCAPES)
        return rf"\textbf{{{text}}}" if cell.best else text

    def render_row(cells: Iterable[Cell]) -> str:
        return " & ".join(map(render_cell, cells)) + r" \\"

    lines = []
    for title, header, rows, note, finding, has_text_column in tables:
        caption = " ".join(filter(None, [f"{title}.", finding, note]))
        count = len(header) - 1
        column_spec = "l" * count + r"p{0.45\linewidth}" if has_text_column else "l" + "r" * count
        lines += [
            r"\begin{table}\centering",
            rf"\caption{{{caption.translate(_LATEX_ESCAPES)}}}",
            rf"\begin{{tabular}}{{{column_spec}}}\toprule",
            render_row(map(Cell, header)),
            r"\midrule",
            *map(render_row, rows),
            r"\bottomrule\end{tabular}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)
