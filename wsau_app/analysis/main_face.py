"""Selects the main face: the largest in total area over the 5 s after a face first appears."""

from collections import defaultdict

import numpy as np

from wsau_app.recording.recording import Recording

_SELECTION_WINDOW_S = 5.0


class MainFaceSelector:
    """Takes a recording's chunks in order. `face_id` is provisional until `is_settled`."""

    def __init__(self) -> None:
        self.is_settled = False
        self._total_areas: dict[int, float] = defaultdict(float)
        self._window_end_s = np.inf

    @property
    def face_id(self) -> int | None:
        return max(self._total_areas, key=self._total_areas.__getitem__, default=None)

    def add(self, chunk: Recording) -> None:
        if self.is_settled:
            return
        times = np.nan_to_num(chunk["time_s"])
        has_face = chunk.has_face
        first_face_s = times[has_face].min(initial=np.inf)
        self._window_end_s = min(self._window_end_s, first_face_s + _SELECTION_WINDOW_S)
        self.is_settled = bool((times > self._window_end_s).any())
        for row in np.flatnonzero(has_face & (times <= self._window_end_s)):
            self._total_areas[int(chunk["face_id"][row])] += chunk["eye_span"][row] ** 2


def find_main_face(recording: Recording) -> int | None:
    selector = MainFaceSelector()
    selector.add(recording)
    return selector.face_id
