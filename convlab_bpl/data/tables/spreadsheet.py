"""Reads the worksheets of an .xlsx workbook as rows of text."""

import datetime
import io
import re
import warnings
import zipfile
from decimal import Decimal
from functools import cached_property
from typing import Any

from convlab_bpl.data.documents import as_text
from convlab_bpl.data.tables.cells import NumericCell, UncomputedFormula
from convlab_bpl.errors import InputError

MAX_UNCOMPRESSED_BYTES = 2**26
MAX_CELLS = 2_000_000
# Colors, conditions, locales and padding in a number format.
_FORMAT_DIRECTIVE = re.compile(r"\[(?!\$)[^\]]*\]|[_*].")
_FORMAT_CURRENCY = re.compile(r"\[\$([^\]-]*)[^\]]*\]")
_FORMAT_PARTS = re.compile(r'((?:"[^"]*"|[^"0#?])*+)([0#?,.]*[0#?])((?:"[^"]*"|[^"0#?,/])*+)')


class Workbook:
    """An .xlsx file. openpyxl exposes number formats, which hold units and leading zeros."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._formulas = self._load_workbook(data_only=False)
        sheets = self._formulas.worksheets
        self.sheet_names = [sheet.title for sheet in sheets]
        self.visible_sheet_names = [s.title for s in sheets if s.sheet_state == "visible"]

    def read_sheet(self, name: str) -> list[list[str]]:
        """Return the rows from row 1. A vertically merged cell is repeated in each of its rows."""
        sheet = self._formulas[name]
        if sheet.max_row * sheet.max_column > MAX_CELLS:
            raise InputError(
                f"sheet {name!r} spans {sheet.dimensions}, and the limit is {MAX_CELLS:,} cells. "
                "Delete unused rows and columns, or save it as CSV UTF-8"
            )
        rows = [[self._read_cell(name, cell) for cell in row] for row in sheet.iter_rows()]
        for merged in sheet.merged_cells.ranges:
            for row in rows[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
        return rows

    @cached_property
    def _results(self) -> Any:
        return self._load_workbook(data_only=True)

    def _load_workbook(self, data_only: bool) -> Any:
        import openpyxl  # type: ignore[import-untyped]

        file = io.BytesIO(self._content)
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if size <= MAX_UNCOMPRESSED_BYTES:
                # The warnings are about features that saving the workbook would lose.
                with warnings.catch_warnings(action="ignore"):
                    return openpyxl.load_workbook(file, data_only=data_only, keep_links=False)
        except Exception as error:  # openpyxl has no base class for its parse errors
            raise InputError(f"expected an .xlsx workbook without a password: {error}") from None
        raise InputError(
            f"the workbook has {size:,} bytes uncompressed, and the limit is "
            f"{MAX_UNCOMPRESSED_BYTES:,}. Save the table as CSV UTF-8"
        )

    def _read_cell(self, sheet_name: str, cell: Any) -> str:
        if cell.data_type == "f":
            formula, cell = cell.value, self._results[sheet_name][cell.coordinate]
            if cell.value is None and cell.data_type == "n":
                return UncomputedFormula(getattr(formula, "text", formula))
        match value := cell.value:
            case _ if value is None or cell.data_type == "e":
                return ""
            case str() | bool():
                return as_text(value, cell.coordinate).strip()
            case datetime.datetime():
                return value.isoformat(" ", "seconds").removesuffix(":00").removesuffix(" 00:00")
            case datetime.date():
                return value.isoformat()
            case datetime.time():
                return value.isoformat("seconds").removesuffix(":00")
            case datetime.timedelta():
                minutes, seconds = divmod(round(value.total_seconds()), 60)
                return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}".removesuffix(":00")
        return NumericCell(_format_number(value, cell.number_format))


def _format_number(value: float, number_format: str) -> str:
    """Apply the unit, percent sign and zero padding of `number_format`, without rounding."""
    number = Decimal(f"{value:.15g}")  # Excel's precision
    section = _FORMAT_DIRECTIVE.sub("", number_format).split(";")[0].replace("\\", "")
    section = _FORMAT_CURRENCY.sub(r'"\1"', section)
    mask = section.replace('"', "")
    if re.fullmatch(r"[-+() ]*0[-+() 0]*", mask) and number >= 0 and number == int(number):
        digits = str(int(number)).zfill(mask.count("0"))
        split = len(digits) - mask.count("0") + 1
        return mask.replace("0", "{}").format(digits[:split], *digits[split:]).strip()
    if not (parts := _FORMAT_PARTS.fullmatch(section)):
        return f"{number:f}"
    prefix, placeholders, suffix = parts.groups()
    if "%" in re.sub(r'"[^"]*"', "", suffix):
        number = number.scaleb(2)
    decimal_count = max(placeholders.partition(".")[2].count("0"), -int(number.as_tuple().exponent))
    text = f"{prefix}{abs(number):.{decimal_count}f}{suffix}".replace('"', "").strip()
    return f"-{text}" if number < 0 else text
