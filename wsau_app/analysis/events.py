"""Finds AU events, blinks and speech intervals in a scored recording."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from wsau_app.analysis.blinks import find_blinks
from wsau_app.analysis.timing import FaceSegment, Segmenter
from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.facs import BLINK, EYES_CLOSED, SPEECH
from wsau_app.learning.model import compute_strengths
from wsau_app.recording.recording import Recording

MIN_EVENT_S = 0.1
MAX_GAP_S = 0.1
_BLINK_CONTEXT_S = 2.0  # of frames on each side that a blink's detection may depend on
_MIN_WINK_DIFFERENCE = 0.6  # between the two eyes' AU43 scores
_SATURATED_SCORE = 1e6  # large enough to have strength 1
_TIME_TOLERANCE_S = 0.002  # containers round timestamps to the millisecond


class Event(NamedTuple):
    """An interval in which one face shows one AU. `au` is 45 for a blink and 50 for speech."""

    face_id: int
    au: int
    onset_s: float
    peak_s: float
    offset_s: float
    """The time of the first frame without the AU."""
    peak_strength: float
    onset_frame: int
    peak_frame: int
    offset_frame: int
    corrected: bool = False
    """Whether a coder added it, or moved either end."""


class _Run(NamedTuple):
    """Consecutive frames in which an AU is present: a candidate event."""

    event: Event
    peak_score: float
    added_au: int
    """The AU that a coder added here, or else 0."""


class _BlinkFinder:
    """Takes the segments of one face in order, and keeps only their last seconds."""

    def __init__(self, eyes_index: int) -> None:
        self._eyes_index = eyes_index
        self._pending: FaceSegment | None = None
        self._searched_until_s = -np.inf
        self._blinks: list[Event] = []

    def add(self, segment: FaceSegment) -> None:
        # The row of duration 0 is also the first row of the next segment.
        segment = segment.select_rows(segment.durations > 0)
        if not len(segment.times):
            return
        if self._pending:
            self._collect_blinks(self._pending, self._pending.times[-1] - _BLINK_CONTEXT_S)
            is_context = self._pending.times >= self._searched_until_s - _BLINK_CONTEXT_S
            segment = self._pending.select_rows(is_context).concatenate(segment)
        self._pending = segment

    def finish(self) -> list[Event]:
        if self._pending:
            self._collect_blinks(self._pending, np.inf)
        return self._blinks

    def _collect_blinks(self, segment: FaceSegment, until_s: float) -> None:
        """Add the blinks that peak before `until_s`. An edit replaces any that it touches."""
        for first, peak, last in find_blinks(segment, self._eyes_index):
            is_edited = segment.corrected[first : last + 1, self._eyes_index].any()
            if self._searched_until_s <= segment.times[peak] < until_s and not is_edited:
                strength = float(compute_strengths(segment.scores[peak, self._eyes_index]))
                self._blinks.append(_create_event(segment, BLINK, first, peak, last, strength))
        self._searched_until_s = until_s


class EventFinder:
    """Takes the chunks of one scored recording in order."""

    def __init__(self, on_segment: Callable[[FaceSegment], None] = lambda _: None) -> None:
        self._segmenter = Segmenter()
        self._on_segment = on_segment
        self._aus: tuple[int, ...] = ()
        self._runs: dict[tuple[int, int], list[_Run]] = {}  # by (face_id, au)
        self._removed_times: dict[tuple[int, int], list[float]] = defaultdict(list)
        self._blink_finders: dict[int, _BlinkFinder] = defaultdict(
            lambda: _BlinkFinder(self._aus.index(EYES_CLOSED))
        )

    def add(self, chunk: Recording) -> None:
        self._aus = chunk.aus
        for segment in self._segmenter.add(chunk):
            self._add_segment(segment)

    def finish(self) -> list[Event]:
        for segment in self._segmenter.flush():
            self._add_segment(segment)
        blinks = {face_id: finder.finish() for face_id, finder in self._blink_finders.items()}
        events = [blink for face_blinks in blinks.values() for blink in face_blinks]
        for (face_id, _), runs in self._runs.items():
            events += filter(None, (_classify_run(run, blinks.get(face_id, [])) for run in runs))
        return sorted(events, key=lambda event: (event.onset_s, event.face_id, event.au))

    def _add_segment(self, segment: FaceSegment) -> None:
        self._on_segment(segment)
        if EYES_CLOSED in self._aus:
            self._blink_finders[segment.face_id].add(segment)
        for au, edits in zip((*self._aus, SPEECH), segment.corrected.T, strict=True):
            if edits.any():
                self._removed_times[segment.face_id, au] += segment.times[edits < 0].tolist()
        for run in _find_runs(segment, self._aus):
            runs = self._runs.setdefault((run.event.face_id, run.event.au), [])
            if runs and self._can_bridge(runs[-1].event, run.event):
                run = _merge_runs(runs.pop(), run)
            runs.append(run)

    def _can_bridge(self, earlier: Event, later: Event) -> bool:
        """Whether the gap between the two is short, and has no frame that a coder removed."""
        # A gap in eye closure is never bridged, so that two quick blinks stay separate.
        max_gap_s = 1e-9 if later.au == EYES_CLOSED else MAX_GAP_S + _TIME_TOLERANCE_S
        removed = self._removed_times.get((later.face_id, later.au), [])
        is_split = bisect_left(removed, earlier.onset_s) < bisect_left(removed, later.onset_s)
        return later.onset_s - earlier.offset_s <= max_gap_s and not is_split


def find_events(chunks: Iterable[Recording]) -> list[Event]:
    finder = EventFinder()
    for chunk in chunks:
        finder.add(chunk)
    return finder.finish()


def detect_winks(eye_scores: FloatArray) -> BoolArray:
    """Whether one eye stays open. The last axis of `eye_scores` has AU43's score on each side."""
    is_asymmetric = np.ptp(eye_scores, axis=-1) > _MIN_WINK_DIFFERENCE
    return np.asarray((eye_scores.min(-1) < 0) & is_asymmetric)


def _find_runs(segment: FaceSegment, aus: tuple[int, ...]) -> Iterator[_Run]:
    aus = (*aus, SPEECH)
    scores = np.column_stack([segment.scores, _SATURATED_SCORE * (segment.speaking - 0.5)])
    # The masks are AU x frame, so that `np.nonzero` lists starts and ends in the same order.
    is_present = segment.present.T
    corrected = segment.corrected.T
    has_corrections = corrected.any()
    continues = is_present & np.roll(is_present, -1, axis=1) & segment.is_contiguous
    au_indices, first_rows = np.nonzero(is_present & ~np.roll(continues, 1, axis=1))
    last_rows = np.nonzero(is_present & ~continues)[1]
    strengths = compute_strengths(scores)
    scores = np.nan_to_num(scores, nan=-np.inf)
    bounds = zip(au_indices.tolist(), first_rows.tolist(), last_rows.tolist(), strict=True)
    for au_index, first, last in bounds:
        rows = slice(first, last + 1)
        peak = first + int(scores[rows, au_index].argmax())
        added_au = 0
        is_corrected = False
        if has_corrections:
            added_au = int(corrected[au_index, rows].max())
            is_corrected = bool(corrected[au_index, max(0, first - 1) : last + 2].any())
        event = _create_event(
            segment, aus[au_index], first, peak, last, strengths.item(peak, au_index)
        )
        yield _Run(event._replace(corrected=is_corrected), scores.item(peak, au_index), added_au)


def _create_event(
    segment: FaceSegment, au: int, first: int, peak: int, last: int, peak_strength: float
) -> Event:
    return Event(
        face_id=segment.face_id,
        au=au,
        onset_s=segment.times.item(first),
        peak_s=segment.times.item(peak),
        offset_s=segment.times.item(last) + segment.durations.item(last),
        peak_strength=peak_strength,
        onset_frame=segment.frames.item(first),
        peak_frame=segment.frames.item(peak),
        offset_frame=segment.next_frames.item(last),
    )


def _merge_runs(earlier: _Run, later: _Run) -> _Run:
    strongest = later if later.peak_score > earlier.peak_score else earlier
    event = strongest.event._replace(
        onset_s=earlier.event.onset_s,
        onset_frame=earlier.event.onset_frame,
        offset_s=later.event.offset_s,
        offset_frame=later.event.offset_frame,
        corrected=earlier.event.corrected or later.event.corrected,
    )
    return _Run(event, strongest.peak_score, earlier.added_au or later.added_au)


def _classify_run(run: _Run, blinks: list[Event]) -> Event | None:
    """The run as an event; None if it is too short, or an eye closure that is mostly `blinks`."""
    event = run.event
    if run.added_au:
        return event._replace(au=run.added_au)
    duration_s = event.offset_s - event.onset_s
    if event.au == EYES_CLOSED:
        first = bisect_right(blinks, event.onset_s, key=attrgetter("offset_s"))
        stop = bisect_left(blinks, event.offset_s, key=attrgetter("onset_s"))
        blink_s = sum(
            min(blink.offset_s, event.offset_s) - max(blink.onset_s, event.onset_s)
            for blink in blinks[first:stop]
        )
        if blink_s > duration_s / 2:
            return None
    return event if duration_s >= MIN_EVENT_S - _TIME_TOLERANCE_S else None
