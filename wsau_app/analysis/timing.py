"""Computes frame durations and gaps, one segment at a time so that memory use is constant."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wsau_app.analysis.people import mask_intervals
from wsau_app.core.arrays import BoolArray, FloatArray, IntArray
from wsau_app.core.facs import BLINK, EYES_CLOSED, SPEECH
from wsau_app.recording.corrections import EXCLUDED_MARK
from wsau_app.recording.recording import NO_FACE, Recording, concatenate_chunks

_SEGMENT_FRAMES = 1024
# A step between two frames is an unmeasured gap if it exceeds both of these limits.
_GAP_THRESHOLD_S = 0.25
_GAP_THRESHOLD_PERIODS = 3
_DEFAULT_FRAME_PERIOD_S = 1 / 30  # for a recording of one frame
_REQUIRED_COLUMNS = ("frame", "time_s", "face_id", "scores", "sides", "speaking")


class FaceSegment(NamedTuple):
    """The frames of one segment that contain one face, except those that a coder excluded."""

    face_id: int
    scores: FloatArray
    sides: FloatArray
    speaking: FloatArray
    corrected: IntArray
    """Frame x (the AUs, then speech): the AU that a coder added, -1 if removed, 0 if unedited."""
    frames: IntArray
    times: FloatArray
    durations: FloatArray
    next_frames: IntArray
    is_contiguous: BoolArray
    """Whether the next row is the recording's next frame, with no gap in time."""

    @property
    def present(self) -> BoolArray:
        """Frame x (the AUs, then speech), with corrections applied."""
        is_detected = np.column_stack([self.scores >= 0, self.speaking == 1])
        return np.asarray(np.where(self.corrected, self.corrected > 0, is_detected))

    def select_rows(self, mask: BoolArray) -> FaceSegment:
        columns: list[Any] = [column[mask] for column in self[1:]]
        return FaceSegment(self.face_id, *columns)

    def concatenate(self, later: FaceSegment) -> FaceSegment:
        columns = zip(self[1:], later[1:], strict=True)
        return FaceSegment(self.face_id, *map(np.concatenate, columns))


class Segmenter:
    """Splits a scored recording into segments whose bounds do not depend on the chunk size."""

    def __init__(self) -> None:
        self._pending_chunks: list[Recording] = []
        self._pending_frame_count = 0

    def add(self, chunk: Recording) -> Iterator[FaceSegment]:
        """Yield the segments that `chunk` completes."""
        self._pending_chunks.append(chunk.select_columns(_REQUIRED_COLUMNS))
        self._pending_frame_count += len(chunk.frame_starts)
        # A full segment stays pending, so that the last is long enough to estimate the frame rate.
        if self._pending_frame_count < 2 * _SEGMENT_FRAMES:
            return
        pending = concatenate_chunks(self._pending_chunks)
        frame_starts = pending.frame_starts
        first = 0
        while len(frame_starts) - first >= 2 * _SEGMENT_FRAMES:
            # A segment includes the first frame of the next one, with duration 0.
            rows = slice(frame_starts[first], frame_starts[first + _SEGMENT_FRAMES + 1])
            yield from _split_by_face(pending.select_rows(rows), is_last=False)
            first += _SEGMENT_FRAMES
        self._pending_chunks = [pending.select_rows(slice(frame_starts[first], None))]
        self._pending_frame_count = len(frame_starts) - first

    def flush(self) -> Iterator[FaceSegment]:
        """Yield the pending frames as the last segment, without consuming them."""
        if self._pending_frame_count:
            yield from _split_by_face(concatenate_chunks(self._pending_chunks), is_last=True)


def estimate_frame_period(times: FloatArray) -> float:
    """The lower median of the steps in `times`, because one of two steps may be a gap."""
    steps = np.diff(times)
    return float(np.sort(steps)[(len(steps) - 1) // 2]) if len(steps) else _DEFAULT_FRAME_PERIOD_S


def find_unmeasured_intervals(
    times: FloatArray, is_measured: BoolArray, include_gaps: bool = True
) -> FloatArray:
    """Interval x (start, end): unmeasured frames and, if `include_gaps`, gaps in `times`."""
    period = estimate_frame_period(times)
    frame_edges = np.append(times, times[-1:] + period)
    transitions = np.flatnonzero(np.diff(~is_measured, prepend=False, append=False))
    runs = frame_edges[transitions].reshape(-1, 2)
    gap_indices = np.flatnonzero(~_mask_continuous_steps(np.diff(times), period) & include_gaps)
    gaps = np.column_stack([times[gap_indices] + period, times[gap_indices + 1]])
    return np.concatenate([runs, gaps])


def _split_by_face(segment: Recording, is_last: bool) -> Iterator[FaceSegment]:
    frame_starts = segment.frame_starts
    frames = segment["frame"][frame_starts]
    times = np.nan_to_num(segment["time_s"][frame_starts])
    steps = np.diff(times)
    period = estimate_frame_period(times)
    is_continuous = np.append(_mask_continuous_steps(steps, period), False)
    durations = np.where(is_continuous, np.append(steps, [0.0]), period)
    if not is_last:
        durations[-1] = 0
    next_frames = np.where(is_continuous, np.roll(frames, -1), frames + 1)
    marks = segment.provenance.marks
    excluded = ((mark.onset_s, mark.offset_s) for mark in marks if mark.kind == EXCLUDED_MARK)
    face_ids = np.where(mask_intervals(segment["time_s"], excluded), NO_FACE, segment["face_id"])
    for face_id in {*face_ids.tolist()} - {NO_FACE}:
        rows = np.flatnonzero(face_ids == face_id)
        indices = np.searchsorted(frame_starts, rows, "right") - 1  # into the per-frame arrays
        yield FaceSegment(
            face_id=face_id,
            scores=segment["scores"][rows],
            sides=segment["sides"][rows],
            speaking=segment["speaking"][rows],
            corrected=_build_correction_matrix(segment, face_id, times[indices]),
            frames=frames[indices],
            times=times[indices],
            durations=durations[indices],
            next_frames=next_frames[indices],
            is_contiguous=is_continuous[indices] & (np.diff(indices, append=-1) == 1),
        )


def _build_correction_matrix(segment: Recording, face_id: int, times: FloatArray) -> IntArray:
    """The value of `FaceSegment.corrected` for the frames at `times`."""
    aus = (*segment.aus, SPEECH)
    corrected = np.zeros((len(times), len(aus)), np.int8)
    person = segment.provenance.people.get(face_id)
    start_s, end_s = times[[0, -1]].tolist()
    for edit in person.edits if person else ():
        au = EYES_CLOSED if edit.au == BLINK else edit.au
        if edit.onset_s <= end_s + 1e-6 and edit.offset_s > start_s and au in aus:
            is_edited = mask_intervals(times, [(edit.onset_s, edit.offset_s)])
            corrected[is_edited, aus.index(au)] = edit.au if edit.present else -1
    return corrected


def _mask_continuous_steps(steps: FloatArray, period: float) -> BoolArray:
    """Whether each of `steps`, in seconds, is too short to be a gap."""
    return steps <= max(_GAP_THRESHOLD_S, _GAP_THRESHOLD_PERIODS * period)
