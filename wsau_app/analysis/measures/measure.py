"""The base class of measures, which store columns in a recording and add columns to the table."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wsau_app.analysis.smoothing import TemporalFilter
from wsau_app.core.arrays import FloatArray
from wsau_app.core.options import ExportOptions
from wsau_app.learning.model import Model
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import ColumnGroup
from wsau_app.vision.face import Face


class ColumnSpec(NamedTuple):
    """A column of a `Recording`. `shape` is that of one row."""

    name: str
    shape: tuple[int, ...] = ()
    dtype: str = "f4"
    temporal_filter: TemporalFilter | None = None


class Measure:
    def declare_columns(self, model: Model) -> Iterable[ColumnSpec]:
        return ()

    def measure(self, face: Face, model: Model) -> Iterable[Any]:
        """One value for each column from `declare_columns`. It may be called on any thread."""
        return ()

    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterable[ColumnGroup]:
        return ()


def mask_faceless_rows(recording: Recording, values: NDArray[Any]) -> FloatArray:
    """`values`, one per row, with NaN in the rows that have no face."""
    return np.where(recording.has_face, values, np.nan)
