"""An append-only buffer for a long recording that is still being analyzed."""

import os
import tempfile
import threading
import weakref
from dataclasses import replace

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.recording.recording import Annotation, Recording, StructuredArray

_LANDMARKS_SHAPE = (68, 2)


class RecordingBuffer:
    """Accumulates chunks, and returns all their rows without copying.

    Landmarks are most of a recording's size and only one frame's are displayed, so they are kept
    in a temporary file.
    """

    def __init__(self, expected_rows: int = 0) -> None:
        # Unused capacity costs no memory, whereas reallocating holds the rows twice.
        self._min_capacity = 2 * min(expected_rows, 10**6)
        self._rows: StructuredArray = np.empty(0, [])
        self._row_count = 0
        self._annotations: tuple[Annotation, ...] = ()
        self._landmarks_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._file_lock = threading.Lock()
        weakref.finalize(self, self._landmarks_file.close)

    def append_chunk(self, chunk: Recording) -> Recording:
        """Return all rows so far, without the column `landmarks`."""
        with self._file_lock:
            self._landmarks_file.seek(0, os.SEEK_END)
            self._landmarks_file.write(chunk["landmarks"].tobytes())
        new_rows = chunk.drop_column("landmarks").to_array()
        start = self._row_count
        self._row_count += len(new_rows)
        if self._row_count > len(self._rows) or not start:
            old_rows = self._rows[:start]
            self._rows = np.empty(max(4 * self._row_count, self._min_capacity), new_rows.dtype)
            if start:
                self._rows[:start] = old_rows
        self._rows[start : self._row_count] = new_rows
        self._annotations += chunk.annotations
        recording = Recording.from_array(self._rows[: self._row_count], chunk.provenance)
        return replace(recording, annotations=self._annotations)

    def read_landmarks(self, rows: slice) -> FloatArray:
        """Thread-safe."""
        landmarks = np.empty((rows.stop - rows.start, *_LANDMARKS_SHAPE), np.float32)
        with self._file_lock:
            self._landmarks_file.seek(rows.start * landmarks[0].nbytes)
            self._landmarks_file.readinto(landmarks.data)
        return landmarks
