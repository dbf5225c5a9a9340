"""Reads users' CSV and Excel tables as text, and writes them back without loss."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import charset_normalizer

from wsau_app.core.errors import WsauError, convert_os_error
from wsau_app.storage.files import replace_atomically

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
MAX_ROWS = 300_000

_MAX_TEXT_MEGABYTES = 100
_MAX_WORKBOOK_MEGABYTES = 20
_MAX_TITLE_ROWS = 50
# The first that decodes the file is used. `latin_1` round-trips the bytes of any other code page.
_ENCODINGS = ["utf_16", "utf_8", "cp1252", "latin_1"]

type HeaderPredicate = Callable[[list[str]], bool]


@dataclass
class Sheet:
    """Every row and cell of the file, titles and empty rows included."""

    path: Path
    rows: list[list[str]]
    header_index: int = 0
    separator: str = ","
    encoding: str = "utf_8_sig"  # without the byte order mark, Excel misreads accents

    @property
    def header(self) -> list[str]:
        return self.rows[self.header_index]

    @property
    def column_keys(self) -> list[str]:
        """The header, normalized by `normalize_heading`."""
        return [*map(normalize_heading, self.header)]

    def iter_records(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each data row's spreadsheet row number, and its cells by `column_keys`."""
        keys = self.column_keys
        for row_number, row in enumerate(self.rows[self.header_index + 1 :], self.header_index + 2):
            cells = [cell.strip() for cell in row]
            if any(cells[len(keys) :]):
                cause = f"more cells than the header; is a '{self.separator}' unquoted?"
                raise WsauError(f"{self.path}: row {row_number}: {cause}")
            is_comment = any(cells) and cells[0].startswith("#") and not any(cells[1:])
            if any(cells) and row != self.header and not is_comment:
                yield row_number, dict(zip_longest(keys, cells[: len(keys)], fillvalue=""))

    def parse_number(self, cell: str) -> float | None:
        """Return None for a missing value; raise `ValueError` for any other non-number."""
        if cell.casefold() in MISSING_VALUES:
            return None
        text = cell.replace("\N{MINUS SIGN}", "-").removeprefix("'").removesuffix("s").strip()
        if self.separator == "," and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
            raise ValueError(f"'{cell}' may have a decimal comma or not; write it with a point")
        if not re.fullmatch(r"[+-]?(\d{1,15}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?", text):
            raise ValueError(f"'{cell[:40]}' is not a number of seconds")
        return float(text.replace(",", "."))

    def write(self) -> None:
        """Write in the original encoding, so that the bytes of any other code page survive."""
        text = io.StringIO(newline="")
        csv.writer(text, delimiter=self.separator).writerows(self.rows)
        try:
            content = text.getvalue().encode(self.encoding)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise WsauError(
                f"{self.path}: its encoding, {self.encoding}, cannot represent '{character}'; "
                "save it as CSV UTF-8"
            ) from None
        with replace_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(content)


def normalize_heading(heading: str) -> str:
    """Convert a heading such as `Trial type` to `trial_type`."""
    return re.sub(r"[\s_-]+", "_", heading.strip().casefold())


def read_table(path: Path, *required_columns: str) -> Sheet:
    """Read a table that has each of `required_columns` exactly once."""
    keys = {*map(normalize_heading, required_columns)}
    noun = "columns" if len(required_columns) > 1 else "column"
    description = f"the {noun} {' and '.join(required_columns)}"
    sheet = read_sheet(path, lambda row: keys <= {*map(normalize_heading, row)}, description)
    if duplicate := next((key for key in keys if sheet.column_keys.count(key) > 1), None):
        raise WsauError(f"{path}: the column '{duplicate}' is there twice")
    return sheet


def read_sheet(path: Path, is_header: HeaderPredicate, header_description: str) -> Sheet:
    """Read a text table, or a workbook's first sheet with a row that satisfies `is_header`.

    `header_description` names the expected columns in the error message.
    """
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    max_megabytes = _MAX_WORKBOOK_MEGABYTES if is_workbook else _MAX_TEXT_MEGABYTES
    read_file = _read_workbook if is_workbook else _read_text_table
    try:
        if path.stat().st_size > max_megabytes * 10**6:
            raise WsauError(f"{path}: past the limit of {max_megabytes} MB for such a table")
        sheet = read_file(path, is_header)
    except OSError as error:
        raise convert_os_error(path, error) from None
    if sheet is None:
        raise WsauError(f"{path}: no header row with {header_description}")
    return sheet


def _read_text_table(path: Path, is_header: HeaderPredicate) -> Sheet | None:
    content = path.read_bytes()
    _check_row_count(path, max(content.count(b"\n"), content.count(b"\r")))
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=99)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise WsauError(f"{path}: not a text table; save it as CSV UTF-8")
    text = str(match)
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    rows: list[list[str]] = []
    try:
        for separator in ",;\t|":
            header_index = _find_header_index(_parse_rows(text, separator), is_header)
            if header_index is not None:
                rows.extend(_parse_rows(text, separator))
                return Sheet(path, rows, header_index, separator, encoding)
    except csv.Error as error:
        raise WsauError(
            f"{path}: row {len(rows) + 1}: not a readable table; is a quote open? ({error})"
        ) from None
    return None


def _parse_rows(text: str, separator: str) -> Iterator[list[str]]:
    # Leading spaces belong to a cell, unless the file has one before an opening quote.
    is_padded = bool(re.search(re.escape(separator) + ' "(?!")', text))
    stream = io.StringIO(text, newline="")
    # Without `strict`, one unmatched quote would silently consume all later rows.
    return csv.reader(stream, delimiter=separator, skipinitialspace=is_padded, strict=True)


def _read_workbook(path: Path, is_header: HeaderPredicate) -> Sheet | None:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                _check_row_count(path, sheet.total_height)
                values = sheet.to_python(skip_empty_area=False)
                rows = [list(map(_format_cell, row)) for row in values]
                header_index = _find_header_index(rows, is_header)
                if header_index is not None:
                    return Sheet(path, rows, header_index)
    except CalamineError as error:
        raise WsauError(f"{path}: not a readable workbook ({error})") from None
    return None


def _format_cell(cell: object) -> str:
    """Workbooks store integers as floats, so restore the `1` that the user typed from `1.0`."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _find_header_index(rows: Iterable[list[str]], is_header: HeaderPredicate) -> int | None:
    first_rows = islice(rows, _MAX_TITLE_ROWS)
    return next((index for index, row in enumerate(first_rows) if is_header(row)), None)


def _check_row_count(path: Path, row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise WsauError(f"{path}: past the limit of {MAX_ROWS:,} rows")
