"""Identifying the columns of a label table, and parsing their cells."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from wsau_app.core.errors import WsauError
from wsau_app.learning.knowledge import STANDARD_EXPRESSIONS, normalize_expression_name
from wsau_app.storage.sheets import MISSING_VALUES, Sheet

_HEADING_ALIASES = {
    "path": ("path", "file", "filename", "filepath", "image", "picture", "source"),
    "expression": ("expression", "emotion", "label"),
    "subject": ("subject", "subjectid", "participant", "participantid", "person"),
    "clip": ("clip",),
}
# In order of precedence, because a table may also have a column for the AU's strength.
_AU_HEADING_SUFFIXES = ("present", "c", "presence", "occ", "occurrence", "")
_NON_EXPRESSION_VOTES = ("unknown", "nf", "other", "unsure", "none")  # FER+ has the first two
_METADATA_HEADING_PATTERN = re.compile(
    r"\b(age|id|index|no|nr|number|row|frame|time|trial|session|block|fold|total|raters|x|y|w|h)\b"
)
_BOOLEAN_VALUES = {"true": 1, "yes": 1, "false": 0, "no": 0}


def is_header(row: list[str]) -> bool:
    return len(row) > 1 and any(_compute_key(cell) in _HEADING_ALIASES["path"] for cell in row)


def parse_number(cell: str) -> float | None:
    """A non-negative number or a Boolean in any spreadsheet notation, or None for other text."""
    text = cell.strip().casefold()
    is_numeric = re.fullmatch(r"(\d{1,9}([.,]\d*)?|[.,]\d+)(e[+-]?\d{1,2})?", text)
    return float(text.replace(",", ".")) if is_numeric else _BOOLEAN_VALUES.get(text)


def find_named_columns(sheet: Sheet) -> dict[str | int, int]:
    """The column indices of `path`, `expression`, `subject`, `clip`, and of each AU number."""
    keys = [_compute_key(heading) for heading in sheet.header]
    aliases_by_name: dict[str | int, tuple[str, ...]] = dict(_HEADING_ALIASES.items())
    for index, key in enumerate(keys):
        if au := _parse_au_heading(key):
            keys[index] = re.sub(r"^au0", "au", key)
            aliases_by_name[au] = tuple(f"au{au}{suffix}" for suffix in _AU_HEADING_SUFFIXES)
    columns = {}
    for name, aliases in aliases_by_name.items():
        # Only the first matching alias counts, so a `label` column beside `expression` is ignored.
        if key := next((alias for alias in aliases if alias in keys), ""):
            columns[name] = keys.index(key)
            if keys.count(key) > 1:
                heading = sheet.header[columns[name]]
                raise WsauError(f"{sheet.path}: the column '{heading}' is there twice")
    return columns


def list_unread_au_columns(sheet: Sheet, column_names: Collection[str | int]) -> list[str]:
    """The headings that name an AU which is not in `column_names`."""
    return [
        heading
        for heading in sheet.header
        if (au := _parse_au_heading(heading)) and au not in column_names
    ]


def find_vote_columns(
    sheet: Sheet, excluded_indices: Collection[int], expressions: Collection[str]
) -> dict[int, str]:
    """The label of each column of raters' votes, by column index.

    Columns for unknown labels are included. Otherwise a face that most raters gave such a label
    would get the label of the minority.
    """
    labels = {
        index: parse_vote_heading(heading)
        for index, heading in enumerate(sheet.header)
        if index not in excluded_indices
    }
    known_labels = [*expressions, *STANDARD_EXPRESSIONS]
    vote_columns = {
        index: label
        for index, label in labels.items()
        if get_close_matches(label, known_labels, cutoff=0.81)
    }
    if not vote_columns:
        return {}
    known_counts = filter(None, (_parse_vote_column(sheet, index) for index in vote_columns))
    totals = [sum(row_counts) for row_counts in zip(*known_counts, strict=True)]
    for index, label in labels.items():
        if index in vote_columns or not label or _parse_au_heading(label):
            continue
        counts = _parse_vote_column(sheet, index)
        if not counts:
            continue
        new_totals = {total + count for total, count in zip(totals, counts, strict=False)}
        equalizes_totals = len(set(totals)) > 1 and len(new_totals) == 1
        resembles_votes = (
            max(counts) > 1
            and min(counts) <= max(totals, default=0)
            and counts != totals
            and not _METADATA_HEADING_PATTERN.search(label)
        )
        if label in _NON_EXPRESSION_VOTES or equalizes_totals or resembles_votes:
            vote_columns[index] = label
    return vote_columns


def parse_vote_heading(heading: str) -> str:
    return normalize_expression_name(re.sub(r"\bvotes?\b", "", normalize_expression_name(heading)))


def parse_vote_count(row: list[str], column_index: int) -> float | None:
    """0 for an empty or missing cell, and None for a cell that is not a count."""
    cell = row[column_index].strip().casefold() if column_index < len(row) else ""
    return 0 if cell in MISSING_VALUES else parse_number(cell)


def _parse_vote_column(sheet: Sheet, column_index: int) -> list[float] | None:
    """None unless every cell is a count or empty."""
    counts = [
        parse_vote_count(row, column_index)
        for row in sheet.rows[sheet.header_index + 1 :]
        if any(row[1:]) and row != sheet.header
    ]
    return None if None in counts else [count or 0 for count in counts]


def _compute_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).casefold()


def _parse_au_heading(heading: str) -> int | None:
    match = re.fullmatch(r"au0?([1-9]\d?)[a-z]*", _compute_key(heading))
    return int(match[1]) if match else None
