"""A study's four output tables: their columns, and their conversion to arrays and CSV."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wsau_app.core.facs import WITHHELD_LABELS
from wsau_app.storage import csv_text
from wsau_app.storage.files import open_text_for_writing
from wsau_app.study.frames import VARIABLE_PREFIX, StudyFrames, pool_curves, pool_trials
from wsau_app.study.row_result import RowResult
from wsau_app.study.trial_statistics import STATISTIC_NAMES

_TRIAL_COLUMNS = (
    *("participant", "trial", "condition", "au", *STATISTIC_NAMES),
    *("source", "log_row", "onset_s", "duration_s", "baseline"),
)
_CONDITION_COLUMNS = (
    *("participant", "condition", "au", "trials", "mean_strength", "share_of_time"),
    *("events_per_minute", "change", "trials_logged", "measured_share", "peak_strength"),
    *("measured_share_not_speaking", "mean_strength_not_speaking", "share_of_time_not_speaking"),
    "corrected",
)
_CURVE_COLUMNS = ("participant", "condition", "au", "time_s", "mean_strength", "trials")
_INTEGER_COLUMNS = {
    *("face_id", "faces", "still_faces", "usable", "trial", "trials", "trials_logged"),
    *("log_row", "events", "corrected"),
}
_ROWS_PER_CHUNK = 20_000


class Table:
    """The `columns` of `frame`, followed by the `variables` under their manifest headings."""

    def __init__(
        self, frame: pd.DataFrame, columns: Sequence[str], variables: Mapping[str, str]
    ) -> None:
        self._columns = [(name, frame[name]) for name in columns]
        for key, heading in variables.items():
            name = f"table_{heading}" if key in columns else heading
            self._columns.append((name, frame[VARIABLE_PREFIX + key]))

    def to_arrays(self) -> dict[str, Any]:
        return csv_text.convert_to_arrays([_to_column_group(*column) for column in self._columns])

    def write_csv(self, path: Path) -> None:
        columns = []
        for name, values in self._columns:
            is_text = values.iloc[:0].to_numpy().dtype == object
            escape = csv_text.escape_path if name == "source" else csv_text.escape_formula
            columns.append(
                (csv_text.escape_formula(name), values.map(escape) if is_text else values)
            )

        def slice_rows(start: int, stop: int) -> list[csv_text.ColumnGroup]:
            return [_to_column_group(name, values.iloc[start:stop]) for name, values in columns]

        with open_text_for_writing(path) as stream:
            stream.write(csv_text.format_header(slice_rows(0, 0)))
            for start in range(0, len(columns[0][1]), _ROWS_PER_CHUNK):
                stream.write(csv_text.format_rows(slice_rows(start, start + _ROWS_PER_CHUNK)))


def build_tables(
    row_results: Sequence[RowResult], frames: StudyFrames, variables: Mapping[str, str]
) -> dict[str, Table]:
    """By file stem. `variables` is `Manifest.variables`."""
    quality = pd.DataFrame([_build_quality_record(result) for result in row_results])
    quality_columns = list(quality.columns)
    for key in variables:
        quality[VARIABLE_PREFIX + key] = [result.row[key] for result in row_results]
    label_columns = ["participant", "condition", *(VARIABLE_PREFIX + key for key in variables)]
    labels = frames.trials.drop_duplicates("group").set_index("group")[label_columns]
    conditions = pool_trials(frames.trials, ["group"]).reset_index().join(labels, on="group")
    curves = pool_curves(frames.curves, ["group"]).reset_index().join(labels, on="group")
    return {
        "quality": Table(quality, quality_columns, variables),
        "trials": Table(frames.trials, _TRIAL_COLUMNS, variables),
        "conditions": Table(conditions, _CONDITION_COLUMNS, variables),
        "curves": Table(curves, _CURVE_COLUMNS, variables),
    }


def _build_quality_record(result: RowResult) -> dict[str, str | float]:
    quality = result.quality
    default = np.nan if np.isnan(quality.no_face_fraction) else 0
    return {
        "participant": result.row.participant,
        "source": result.row["path"],
        "length_s": quality.duration_s,
        "measured_share": quality.measured_fraction,
        "no_face_share": quality.no_face_fraction,
        **{
            f"{label}_share": quality.withheld_fractions.get(label, default)
            for label in WITHHELD_LABELS
        },
        "faces": quality.face_count,
        "usable": int(result.is_usable),
        "problem": "; ".join(result.messages),
        "face_id": np.nan if quality.face_id is None else quality.face_id,
        "still_faces": quality.still_face_count,
        "excluded_s": quality.excluded_s,
        "baseline": quality.baseline_name,
        "trials": len(result.trials),
        "trials_from": result.trial_source,
    }


def _to_column_group(name: str, column: pd.Series) -> csv_text.ColumnGroup:
    values = column.to_numpy()
    number_format = csv_text.INTEGER_FORMAT if name in _INTEGER_COLUMNS else ".4f"
    column_format = csv_text.TEXT_FORMAT if values.dtype == object else number_format
    return csv_text.ColumnGroup([name], column_format, values)
