"""Summary statistics for each face and AU over a recording."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from wsau_app.analysis.blinks import mask_blink_frames
from wsau_app.analysis.events import EventFinder
from wsau_app.analysis.timing import FaceSegment
from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.facs import BLINK, EYES_CLOSED, SCORE_AU_BY_EVENT_AU
from wsau_app.learning.model import compute_strengths
from wsau_app.recording.recording import Recording

_MIN_RATE_DURATION_S = 1.0  # with less measured time, `events_per_minute` is NaN


class Summary(NamedTuple):
    """The statistics after each `measured_s` field are NaN if that field is 0."""

    face_id: int
    au: int
    measured_s: float
    share_of_time: float
    events: float
    events_per_minute: float
    mean_strength: float
    measured_s_not_speaking: float = 0.0
    share_of_time_not_speaking: float = np.nan
    mean_strength_not_speaking: float = np.nan
    corrected: bool = False
    """Whether a coder changed any of its events."""


class Summarizer:
    """Takes the chunks of one scored recording in order."""

    def __init__(self) -> None:
        self._finder = EventFinder(on_segment=self._add_segment)
        self._aus: tuple[int, ...] = ()
        self._corrected_aus: set[tuple[int, int]] = set()  # (face_id, au)
        self._totals: dict[int, FloatArray] = defaultdict(lambda: np.zeros((6, len(self._aus))))
        """By `face_id`: the output of `compute_rates`, integrated over time."""
        self._blink_measured_s: dict[int, float] = defaultdict(float)

    def add(self, chunk: Recording) -> None:
        self._aus = chunk.aus
        self._finder.add(chunk)

    def finish(self) -> Iterator[Summary]:
        events = self._finder.finish()
        event_counts = Counter((event.face_id, event.au) for event in events)
        blinks = [event for event in events if event.au == BLINK]
        for face_id, totals in sorted(self._totals.items()):
            totals_by_au = dict(zip(self._aus, totals.T.tolist(), strict=True))
            if EYES_CLOSED in totals_by_au:
                measured_s = self._blink_measured_s[face_id]
                blink_s = sum(
                    blink.offset_s - blink.onset_s for blink in blinks if blink.face_id == face_id
                )
                totals_by_au[BLINK] = [measured_s, blink_s, np.nan, np.nan, np.nan, np.nan]
            for au, au_totals in totals_by_au.items():
                yield self._create_summary(face_id, au, au_totals, event_counts[face_id, au])

    def _add_segment(self, segment: FaceSegment) -> None:
        rates = compute_rates(compute_strengths(segment.scores), segment.present)
        self._totals[segment.face_id] += np.einsum("r,rfa->fa", segment.durations, rates)
        if EYES_CLOSED in self._aus:
            eye_scores = segment.scores[:, self._aus.index(EYES_CLOSED)]
            is_measured = mask_blink_frames(eye_scores, segment.durations)
            self._blink_measured_s[segment.face_id] += float(segment.durations @ is_measured)
        corrected_aus = compress(self._aus, segment.corrected.any(0))
        self._corrected_aus.update((segment.face_id, au) for au in corrected_aus)

    def _create_summary(
        self, face_id: int, au: int, totals: list[float], event_count: int
    ) -> Summary:
        measured_s, present_s, strength_integral = totals[:3]
        silent_s, silent_present_s, silent_strength_integral = totals[3:]
        has_rate = measured_s >= _MIN_RATE_DURATION_S
        return Summary(
            face_id=face_id,
            au=au,
            measured_s=measured_s,
            share_of_time=present_s / (measured_s or np.nan),
            events=event_count if measured_s else np.nan,
            events_per_minute=60 * event_count / measured_s if has_rate else np.nan,
            mean_strength=strength_integral / (measured_s or np.nan),
            measured_s_not_speaking=silent_s,
            share_of_time_not_speaking=silent_present_s / (silent_s or np.nan),
            mean_strength_not_speaking=silent_strength_integral / (silent_s or np.nan),
            corrected=(face_id, SCORE_AU_BY_EVENT_AU.get(au, au)) in self._corrected_aus,
        )


def compute_rates(strengths: FloatArray, present: BoolArray) -> FloatArray:
    """Frame x 6 x AU: what one second of each frame adds to six totals.

    They are the measured time, the present time and the integral of strength, followed by the
    same three for frames without speech. Speech is the last column of `present`.
    """
    is_measured = ~np.isnan(strengths)
    rates = np.empty((len(strengths), 6, strengths.shape[1]), np.float32)
    rates[:, 0] = is_measured
    rates[:, 1] = present[:, :-1] & is_measured
    rates[:, 2] = np.where(is_measured, strengths, 0)
    np.multiply(rates[:, :3], ~present[:, -1, None, None], out=rates[:, 3:])
    return rates
