"""Reading a label table's rows as samples, and writing changed samples back to its cells."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from wsau_app.core.errors import WsauError
from wsau_app.core.facs import format_au
from wsau_app.datasets import label_columns
from wsau_app.datasets.label_columns import parse_number
from wsau_app.datasets.sample import Sample, create_votes, infer_clip_name
from wsau_app.learning.knowledge import NEUTRAL, STANDARD_EXPRESSIONS, normalize_expression_name
from wsau_app.storage.csv_text import escape_formula, escape_path, unescape_formula
from wsau_app.storage.sheets import MISSING_VALUES, Sheet, read_sheet

LABELS_FILE_NAME = "labels.csv"

_VOTES_SENTINEL = "votes"  # in the expression column: read the row's vote columns instead
_MISSING_IDS = {"", "n/a", "#n/a", "-", "?"}  # NA and Nan may be someone's initials or name


class LabelTable:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.path = sheet.path
        self.rows = sheet.rows
        self.header_index = sheet.header_index
        self._columns = label_columns.find_named_columns(sheet)

    @classmethod
    def create_empty(cls, path: Path) -> LabelTable:
        return cls(Sheet(path, [["path", "expression"]]))

    @classmethod
    def read(cls, path: Path) -> LabelTable:
        return cls(read_sheet(path, label_columns.is_header, "the columns path and expression"))

    def iter_samples(
        self,
        expressions: Collection[str] = (),
        read_aus: bool = True,
        on_unused_column: Callable[[str], None] = lambda _: None,
    ) -> Iterator[tuple[int, Sample]]:
        """Yield the index and the sample of each row that names an image.

        Then call `on_unused_column` with a message for each label-like column that was not used.
        """
        header = self.sheet.header
        aus = [name for name in self._columns if isinstance(name, int)]
        named_indices = self._columns.values()
        vote_columns = label_columns.find_vote_columns(self.sheet, named_indices, expressions)
        has_votes = any(label != NEUTRAL for label in vote_columns.values())
        if "expression" not in self._columns and not aus and not has_votes:
            raise WsauError(f"{self.path}: has a path column but no expression column")

        uses_votes = False
        for row_index in range(self.header_index + 1, len(self.rows)):
            row = self.rows[row_index]
            name = self._get_cell(row, "path")
            is_comment = name.startswith("#") and not any(row[1:])
            if not name or row == header or is_comment:
                continue
            if any(cell.strip() for cell in row[len(header) :]):
                cause = f"more cells than the header; is a '{self.sheet.separator}' unquoted?"
                raise self._create_row_error(row_index, cause)
            votes = create_votes(normalize_expression_name(self._get_cell(row, "expression")))
            if "expression" not in self._columns or _VOTES_SENTINEL in votes:
                votes = self._parse_votes(row_index, vote_columns)
                uses_votes = True
            au_labels = self._parse_au_labels(row_index, aus) if read_aus else {}
            path = self._resolve_path(name)
            clip = self._get_cell(row, "clip") or infer_clip_name(path)
            yield row_index, Sample(path, votes, self._get_cell(row, "subject"), clip, au_labels)

        for column_index, label in vote_columns.items():
            prefix = f"{self.path}: the votes in '{header[column_index]}'"
            if not uses_votes:
                on_unused_column(f"{prefix}, beside an expression column")
            elif label not in expressions and label not in STANDARD_EXPRESSIONS:
                on_unused_column(f"{prefix}, which is no known expression")
        if read_aus:
            for heading in label_columns.list_unread_au_columns(self.sheet, self._columns):
                hint = "AU labels are 1 or 0, under a name like AU12"
                on_unused_column(f"{self.path}: the column '{heading}'; {hint}")

    def append_sample(self, sample: Sample) -> int:
        """Store `sample` in a new row, and return the row's index."""
        row_index = len(self.rows)
        self.rows.append([""] * len(self.rows[self.header_index]))
        path = sample.path
        if path.is_relative_to(self.path.parent):
            path = path.relative_to(self.path.parent)
        name = path.as_posix().encode(errors="backslashreplace").decode()
        cell = f"./{name}" if name.startswith(("'", "#")) else escape_path(name)
        self._set_cell(row_index, "path", cell)
        self.update_row(row_index, Sample(sample.path, clip=infer_clip_name(sample.path)), sample)
        return row_index

    def update_row(self, row_index: int, old: Sample, new: Sample) -> None:
        """Write only the cells in which `new` differs from `old`."""
        if new.votes != old.votes:
            self._write_votes(row_index, new)
        if new.subject != old.subject:
            self._set_cell(row_index, "subject", escape_formula(new.subject))
        if new.clip != old.clip:
            self._set_cell(row_index, "clip", escape_formula(new.clip))
        for au in sorted({*old.aus, *new.aus}):
            is_present = new.aus.get(au)
            if is_present != old.aus.get(au):
                self._set_cell(row_index, au, "" if is_present is None else str(int(is_present)))

    def _write_votes(self, row_index: int, sample: Sample) -> None:
        if "expression" not in self._columns:
            # A vote table is gaining an expression column; the other rows must keep their votes.
            for other_index in range(self.header_index + 1, len(self.rows)):
                if self._get_cell(self.rows[other_index], "path"):
                    self._set_cell(other_index, "expression", _VOTES_SENTINEL)
        if len(sample.votes) > 1:
            self._set_cell(row_index, "expression", _VOTES_SENTINEL)
            self._fill_missing_votes(row_index, sample.votes)
        else:
            self._set_cell(row_index, "expression", escape_formula(sample.expression))

    def _fill_missing_votes(self, row_index: int, votes: Mapping[str, float]) -> None:
        """Write `votes` if the row has none, as when they were read from another table."""
        labels = map(label_columns.parse_vote_heading, self.sheet.header)
        self._columns |= {label: index for index, label in enumerate(labels) if label in votes}
        if not any(self._get_cell(self.rows[row_index], label) for label in votes):
            for label, count in votes.items():
                self._set_cell(row_index, label, f"{count:g}")

    def _set_cell(self, row_index: int, column: str | int, value: str) -> None:
        """`column` is a name or an AU number. A missing column is added for a non-empty `value`."""
        if column not in self._columns:
            if not value:
                return
            header = self.rows[self.header_index]
            self._columns[column] = len(header)
            header.append(format_au(column) if isinstance(column, int) else column)
            for other_row in filter(None, self.rows[self.header_index + 1 :]):
                other_row += [""] * (len(header) - len(other_row))
        row = self.rows[row_index]
        row += [""] * (self._columns[column] + 1 - len(row))
        row[self._columns[column]] = value

    def _get_cell(self, row: list[str], column: str | int) -> str:
        index = self._columns.get(column, len(row))
        cell = unescape_formula(row[index].strip()) if index < len(row) else ""
        missing_values = _MISSING_IDS if column in ("subject", "clip") else MISSING_VALUES
        return "" if cell.casefold() in missing_values else cell

    def _resolve_path(self, name: str) -> Path:
        """A backslash is a separator, unless it is in a file's name or escapes a byte of it."""
        directory = self.path.parent
        if "\\" in name and not os.path.lexists(directory / name):
            name = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), name)
            if not os.path.lexists(directory / name):
                name = name.replace("\\", "/")
        return Path(os.path.normpath(directory / name))

    def _parse_au_labels(self, row_index: int, aus: list[int]) -> dict[int, bool]:
        labels = {}
        for au in aus:
            if cell := self._get_cell(self.rows[row_index], au):
                value = parse_number(cell)
                if value not in (0, 1):
                    cause = f"{format_au(au)} is '{cell}'; write 1, 0, or nothing for unknown"
                    raise self._create_row_error(row_index, cause)
                labels[au] = bool(value)
        return labels

    def _parse_votes(self, row_index: int, vote_columns: dict[int, str]) -> dict[str, float]:
        row = self.rows[row_index]
        votes: dict[str, float] = defaultdict(float)
        for column_index, label in vote_columns.items():
            count = label_columns.parse_vote_count(row, column_index)
            if count is None:
                cause = f"'{row[column_index].strip()}' is not a number of votes"
                raise self._create_row_error(row_index, cause)
            if count:
                votes[label] += count
        return dict(votes)

    def _create_row_error(self, row_index: int, cause: str) -> WsauError:
        return WsauError(f"{self.path}: row {row_index + 1}: {cause}")
