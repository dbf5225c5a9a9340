"""Fast formatting of columns as CSV text, and escaping against spreadsheet formulas."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TEXT_FORMAT = "s"
INTEGER_FORMAT = ".0f"

_SIGNED_NUMBER = re.compile(r"[+-][0-9]+([.,][0-9]+)?")
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


class ColumnGroup(NamedTuple):
    """Columns of a table with the same format. NaN or an empty string is an empty cell."""

    names: Sequence[str]
    format: str
    values: NDArray[Any]
    """Row x column, or one value for each row."""


def format_header(groups: Sequence[ColumnGroup]) -> str:
    return ",".join(_quote_cell(name) for group in groups for name in group.names) + "\n"


def format_rows(groups: Sequence[ColumnGroup]) -> str:
    """Adjacent numeric columns are formatted in one call, several times as fast as `csv`."""
    segments: list[list[str]] = []  # each has the text of one or more columns, for every row
    for is_text, members in groupby(groups, lambda group: group.format == TEXT_FORMAT):
        adjacent = list(members)
        values = np.column_stack([group.values for group in adjacent])
        if is_text:
            segments += [list(map(_quote_cell, column)) for column in values.T.tolist()]
        else:
            row_format = ",".join(f"%{group.format}" for group in adjacent for _ in group.names)
            text = (f"{row_format}\n" * len(values)) % tuple(values.ravel().tolist())
            segments.append(text.replace("nan", "").splitlines())
    return "".join([",".join(row) + "\n" for row in zip(*segments, strict=True)])


def format_number(value: float, format_spec: str) -> str:
    """NaN is an empty cell."""
    return format(value, format_spec) if value == value else ""


def convert_to_arrays(groups: Sequence[ColumnGroup]) -> dict[str, NDArray[Any]]:
    """Return one array for each column, with NaN for an empty cell."""
    arrays: dict[str, NDArray[Any]] = {}
    for names, format_spec, values in groups:
        if format_spec == TEXT_FORMAT:
            values = np.where(values == "", np.nan, values)
        elif values.dtype.kind == "f":
            values = values.astype(float)
        arrays |= dict(zip(names, values.reshape(-1, len(names)).T.copy(), strict=True))
    return arrays


def escape_formula(value: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `value` as a formula."""
    if _has_formula_prefix(value) and not _SIGNED_NUMBER.fullmatch(value):
        return f"'{value}"
    return value


def unescape_formula(cell: str) -> str:
    """The inverse of `escape_formula`."""
    return cell.removeprefix("'") if _has_formula_prefix(cell) else cell


def escape_path(path: str) -> str:
    """Return an equivalent path that a spreadsheet does not evaluate as a formula."""
    return f"./{path}" if path.startswith((*_FORMULA_PREFIXES, " ")) else path


def _has_formula_prefix(text: str) -> bool:
    return text.lstrip("'").startswith(_FORMULA_PREFIXES)


@lru_cache(maxsize=1024)
def _quote_cell(cell: str) -> str:
    if any(character in cell for character in ',"\r\n'):
        return '"' + cell.replace('"', '""') + '"'
    return cell
