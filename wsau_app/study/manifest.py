"""The manifest, which users know as the study table: one row per person per recording."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from wsau_app.core.errors import WsauError
from wsau_app.core.options import StudyOptions
from wsau_app.recording.corrections import Interval
from wsau_app.storage.csv_text import escape_formula, escape_path, unescape_formula
from wsau_app.storage.sheets import MISSING_VALUES, Sheet, normalize_heading, read_table

MANIFEST_FILE_NAME = "study.csv"
MANIFEST_COLUMNS = ("path", "participant", "face", "rest", "trials", "start_s")
LOG_COLUMNS = ("log_onset", "log_duration", "log_condition")
"""One row's `onset`, `duration` and `condition` options. The window saves its selection in them."""
MAX_ROWS = 10_000

_SECONDS_PATTERN = r"(\d+(?:[.,]\d*)?|[.,]\d+)\s*s?"
_INTERVAL_PATTERN = re.compile(
    rf"{_SECONDS_PATTERN}\s*(?:[-\N{{EN DASH}}\N{{EM DASH}}]|to)\s*{_SECONDS_PATTERN}",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class ManifestRow:
    """Cells are parsed on access, so the property of an invalid cell raises `WsauError`."""

    sheet: Sheet
    row_number: int
    cells: Mapping[str, str]

    def __getitem__(self, key: str) -> str:
        return unescape_formula(self.cells.get(key, ""))

    @property
    def participant(self) -> str:
        return self["participant"]

    @property
    def video_path(self) -> Path:
        if not self["path"]:
            raise WsauError("the row names no video")
        return self.resolve_path("path")

    @property
    def log_path(self) -> Path | None:
        return self.resolve_path("trials") if self._has_value("trials") else None

    @property
    def face(self) -> str:
        """A `face_id`, or a name given in Review."""
        return re.sub(r"(?<=\d)[.,]0+$", "", self["face"]) if self._has_value("face") else ""

    @property
    def baseline(self) -> Interval | Path | None:
        if not self._has_value("rest"):
            return None
        cell = self["rest"]
        if match := _INTERVAL_PATTERN.fullmatch(cell):
            interval = Interval(*(float(text.replace(",", ".")) for text in match.groups()))
            if interval.offset_s <= interval.onset_s:
                raise WsauError(f"the rest '{cell}' ends before it starts")
            return interval
        path = self.resolve_path("rest")
        if not os.path.exists(path):
            raise WsauError(f"the rest '{cell}' is no file, nor seconds such as 0-1.5 or '1 to 2'")
        return path

    @property
    def start_s(self) -> float:
        try:
            seconds = self.sheet.parse_number(self["start_s"] or "0")
        except ValueError as error:
            raise WsauError(f"start_s: {error}") from None
        if seconds is None:
            raise WsauError(f"start_s is '{self['start_s']}'; give the seconds, or nothing for 0")
        return seconds

    def resolve_options(self, options: StudyOptions) -> StudyOptions:
        """`options`, with its empty fields filled from this row's `LOG_COLUMNS`."""
        onset, duration, condition = (self[key] for key in LOG_COLUMNS)
        return replace(
            options,
            onset=options.onset or onset,
            duration=options.duration or duration,
            condition=options.condition or condition,
        )

    def resolve_path(self, key: str) -> Path:
        """Relative to the manifest. Backslashes are separators unless the literal path exists."""
        directory = self.sheet.path.absolute().parent
        path = directory / self[key]
        return path if os.path.lexists(path) else directory / self[key].replace("\\", "/")

    def _has_value(self, key: str) -> bool:
        return self[key].casefold() not in MISSING_VALUES


class Manifest:
    """An edit preserves every other cell, and the file's separator and encoding."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet

    @classmethod
    def create_empty(cls, path: Path) -> Manifest:
        return cls(Sheet(path, [list(MANIFEST_COLUMNS)]))

    @classmethod
    def read(cls, path: Path) -> Manifest:
        manifest = cls(read_table(path, "path", "participant"))
        keys = manifest.sheet.column_keys
        for key in keys:
            if key and keys.count(key) > 1:
                raise WsauError(f"{path}: the header has the column '{key}' twice")
        row_count = len(manifest.rows)
        if row_count > MAX_ROWS:
            raise WsauError(f"{path}: has {row_count:,} rows, over a study's limit of {MAX_ROWS:,}")
        return manifest

    @property
    def path(self) -> Path:
        return self.sheet.path

    @property
    def rows(self) -> list[ManifestRow]:
        return [ManifestRow(self.sheet, *record) for record in self.sheet.iter_records()]

    @property
    def variables(self) -> dict[str, str]:
        """The headings of the user-defined columns, by key."""
        return {
            key: unescape_formula(heading.strip())
            for key, heading in zip(self.sheet.column_keys, self.sheet.header, strict=True)
            if key not in ("", *MANIFEST_COLUMNS, *LOG_COLUMNS)
        }

    def move_to(self, path: Path) -> None:
        """Change `self.path` to a CSV file's, and rewrite relative paths so that they resolve."""
        old_rows = self.rows
        self.sheet = replace(self.sheet, path=path, rows=[list(row) for row in self.sheet.rows])
        for row, key in product(old_rows, ("path", "trials", "rest")):
            if row[key] and os.path.lexists(target := row.resolve_path(key)):
                self.set_cell(row.row_number, key, target)

    def add_column(self, heading: str) -> int:
        """Append the column unless it exists, and return its index."""
        key = normalize_heading(heading)
        if key not in self.sheet.column_keys:
            self.sheet.header.append(escape_formula(heading))
        return self.sheet.column_keys.index(key)

    def add_row(self, cells: Mapping[str, str | Path], after: int | None = None) -> None:
        """Insert after the row number `after`, or else append."""
        index = len(self.sheet.rows) if after is None else after
        self.sheet.rows.insert(index, [])
        for key, value in cells.items():
            self.set_cell(index + 1, key, value)

    def remove_row(self, row_number: int) -> None:
        del self.sheet.rows[row_number - 1]

    def set_cell(self, row_number: int, key: str, value: str | Path) -> None:
        """A path inside the manifest's directory is stored relative to it, so both can move."""
        if isinstance(value, Path):
            path = value.absolute()
            directory = self.path.absolute().parent
            is_inside = path.is_relative_to(directory)
            value = escape_path(path.relative_to(directory).as_posix() if is_inside else str(path))
        column_index = self.add_column(key)
        row = self.sheet.rows[row_number - 1]
        row += [""] * (len(self.sheet.header) - len(row))
        row[column_index] = escape_formula(value)


def find_shared_baselines(
    rows: Sequence[ManifestRow], key: Callable[[ManifestRow], object]
) -> dict[Path, list[ManifestRow]]:
    """The rows of each baseline file that is used by rows with different values of `key`."""
    rows_by_path = defaultdict(list)
    for row in rows:
        with suppress(WsauError):  # running the study reports an invalid baseline
            if isinstance(baseline := row.baseline, Path):
                rows_by_path[baseline.resolve()].append(row)
    return {path: group for path, group in rows_by_path.items() if len(set(map(key, group))) > 1}
