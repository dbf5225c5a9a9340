"""Adds a note when less than half of a recording could be measured."""

from collections.abc import Iterable, Iterator

import numpy as np

from wsau_app.core.facs import (
    FACE_REGIONS,
    WITHHOLDING_REASONS,
    format_withheld_labels,
    list_withheld_labels,
)
from wsau_app.recording.recording import NOTE, Recording

_MIN_COVERAGE = 0.5  # the fraction of frames with a face, and of AUs that are not withheld


def append_coverage_notes(chunks: Iterable[Recording]) -> Iterator[Recording]:
    """Yield the `chunks` of one scored recording, then a message chunk if coverage is low."""
    frame_count = 0
    face_frame_count = 0
    face_row_count = 0
    scored_row_count = 0.0  # each row counts by the fraction of its AUs that have a score
    reason_counts = np.zeros((len(WITHHOLDING_REASONS), len(FACE_REGIONS)))
    chunk = None
    for chunk in chunks:
        yield chunk
        frame_starts = chunk.frame_starts
        frame_count += len(frame_starts)
        face_frame_count += int(chunk.has_face[frame_starts].sum())
        face_row_count += int(chunk.has_face.sum())
        scored_row_count += np.isfinite(chunk["scores"]).sum() / len(chunk.aus)
        reason_counts += (chunk["withholding_scores"] > 0).sum(0)
    if chunk is None or not frame_count:
        return
    notes = []
    if not face_frame_count:
        notes.append("no face was found")
    elif face_frame_count < _MIN_COVERAGE * frame_count:
        notes.append(f"a face was found in only {face_frame_count} of {frame_count} frames")
    if scored_row_count < _MIN_COVERAGE * face_row_count:
        is_frequent = reason_counts >= reason_counts.max() / 3
        cause = format_withheld_labels(list_withheld_labels(is_frequent))
        withheld_fraction = 1 - scored_row_count / face_row_count
        notes.append(f"{withheld_fraction:.0%} of the AUs could not be read ({cause})")
    if notes:
        yield chunk.create_message_chunk(*notes, kind=NOTE)
