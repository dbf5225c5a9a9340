"""Applies temporal filters to a recording's columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.recording.recording import NO_FACE, Recording

type TemporalFilter = Callable[[FloatArray, FloatArray, float], FloatArray]
"""Maps one face's (previous filtered value, new measurement, elapsed seconds) to its new value."""

_TIME_CONSTANT_S = 0.15


def create_adaptive_filter(step_scale: float) -> TemporalFilter:
    """A low-pass filter that passes steps well above `step_scale`, such as blinks, undelayed."""

    def apply_filter(previous: FloatArray, current: FloatArray, elapsed_s: float) -> FloatArray:
        step = current - previous
        step[np.isnan(step)] = 0
        previous_weight = np.exp(-elapsed_s / _TIME_CONSTANT_S - (step / step_scale) ** 2)
        return np.asarray(current - step * previous_weight)

    return apply_filter


def smooth_chunks(
    chunks: Iterable[Recording], filters: Mapping[str, TemporalFilter]
) -> Iterator[Recording]:
    smoothed = None
    for chunk in chunks:
        smoothed = smooth_chunk(chunk, filters, smoothed)
        yield smoothed


def smooth_chunk(
    chunk: Recording, filters: Mapping[str, TemporalFilter], previous_chunk: Recording | None = None
) -> Recording:
    """`previous_chunk` is already smoothed. A face's filters reset when it misses a frame."""
    columns = {name: np.array(chunk[name]) for name in filters}
    # By `face_id`: one filtered value for each of `filters`.
    previous_values: dict[int, list[FloatArray]] = {}
    current_values: dict[int, list[FloatArray]] = {}
    current_frame = None
    current_time_s = 0.0
    elapsed_s = 0.0
    if previous_chunk:
        current_frame = previous_chunk["frame"][-1]
        current_time_s = float(previous_chunk["time_s"][-1])
        for row in np.flatnonzero(previous_chunk["frame"] == current_frame).tolist():
            face_id = int(previous_chunk["face_id"][row])
            current_values[face_id] = [previous_chunk[name][row] for name in filters]
    rows = zip(*(chunk[name].tolist() for name in ("frame", "time_s", "face_id")), strict=True)
    for row, (frame, time_s, face_id) in enumerate(rows):
        if frame != current_frame:
            previous_values, current_values = current_values, {}
            elapsed_s = abs(time_s - current_time_s)
            current_frame = frame
            current_time_s = time_s
        if face_id != NO_FACE:
            for name, previous in zip(filters, previous_values.get(face_id, ()), strict=False):
                columns[name][row] = filters[name](previous, columns[name][row], elapsed_s)
            current_values[face_id] = [column[row] for column in columns.values()]
    return chunk.with_columns(**columns)
