"""Builds the AU table, as CSV text or as arrays."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np

from wsau_app.core.options import ExportOptions
from wsau_app.export.registry import TABLE_FORMATS
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import convert_to_arrays, format_header, format_rows


class TableWriter:
    """Writes CSV rows to `stream`. The header is written with the first row."""

    def __init__(self, stream: TextIO, options: ExportOptions) -> None:
        self._stream = stream
        self._options = options
        self.row_count = 0

    def write(self, chunk: Recording) -> None:
        if chunk:
            groups = list(TABLE_FORMATS[self._options.format](chunk, self._options))
            header = "" if self.row_count else format_header(groups)
            self._stream.write(header + format_rows(groups))
            self.row_count += len(chunk)


def build_table_arrays(chunks: Iterable[Recording], options: ExportOptions) -> dict[str, Any]:
    """One array for each column, with NaN for an empty cell."""
    arrays_by_column = defaultdict(list)
    for chunk in filter(None, chunks):
        groups = list(TABLE_FORMATS[options.format](chunk, options))
        for name, array in convert_to_arrays(groups).items():
            arrays_by_column[name].append(array)
    return {name: np.concatenate(arrays) for name, arrays in arrays_by_column.items()}
