"""Detects blinks as a movement: AU43's score rises fast and falls back, from whatever level."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wsau_app.analysis.timing import FaceSegment
from wsau_app.core.arrays import BoolArray, FloatArray

MAX_BLINK_S = 0.5
MIN_BLINK_FRAME_RATE = 12
"""docs/accuracy.md has the share of blinks that lower rates miss."""

# In AU43's score, which is about -1 for open eyes and 0.5 for shut ones.
_MIN_REVERSAL = 0.2  # a smaller dip does not separate two blinks
_MIN_CLOSING_RISE = 0.3  # within `_CLOSING_S`; the score rises more slowly in a smile
_CLOSING_S = 0.12
_SUFFICIENT_FALL = 0.4  # or half of the rise, if that is less
_SHUT_SCORE = 0.25  # from this score, a minimum beside a peak must lead to another peak
_SEARCH_S = 0.7  # on each side of a peak, for the level of the open eyes
_MIN_SIDE_RATIO = 0.35  # of the two eyes' rises; below it, the movement is a wink
_RATE_WINDOW_FRAMES = 15
_TIME_TOLERANCE_S = 0.002


class Blink(NamedTuple):
    """Row indices. From `first` to `last`, the score is above half of its rise."""

    first: int
    peak: int
    last: int


def mask_blink_frames(eye_values: FloatArray, durations: FloatArray) -> BoolArray:
    """The frames in which a blink would show: AU43 is measured, at a sufficient frame rate.

    The rate is a running median, so that a single dropped frame does not matter.
    """
    padded = np.pad(durations, _RATE_WINDOW_FRAMES // 2, "reflect")
    periods = np.median(sliding_window_view(padded, _RATE_WINDOW_FRAMES), axis=1)
    is_fast = periods <= 1 / MIN_BLINK_FRAME_RATE + _TIME_TOLERANCE_S
    return np.asarray(np.isfinite(eye_values) & is_fast)


def find_blinks(segment: FaceSegment, eyes_index: int) -> Iterator[Blink]:
    """`eyes_index` is AU43's column. A blink never spans a gap or a withheld frame."""
    scores = segment.scores[:, eyes_index]
    is_usable = mask_blink_frames(scores, segment.durations)
    is_linked = is_usable[:-1] & is_usable[1:] & segment.is_contiguous[:-1]
    transitions = np.flatnonzero(np.diff(is_linked, prepend=False, append=False))
    for first, last in transitions.reshape(-1, 2).tolist():
        rows = slice(first, last + 1)
        sides = segment.sides[rows, eyes_index]
        for blink in _detect_blinks(segment.times[rows], scores[rows], sides):
            yield Blink(*(first + index for index in blink))


def _detect_blinks(times: FloatArray, scores: FloatArray, sides: FloatArray) -> Iterator[Blink]:
    peaks = _find_peaks(scores)
    for number, peak in enumerate(peaks):
        start = int(np.searchsorted(times, times[peak] - _SEARCH_S))
        end = int(np.searchsorted(times, times[peak] + _SEARCH_S)) - 1
        has_previous = number > 0 and peaks[number - 1] >= start
        has_next = number + 1 < len(peaks) and peaks[number + 1] <= end
        start = peaks[number - 1] if has_previous else start
        end = peaks[number + 1] if has_next else end
        start_index = start + int(scores[start : peak + 1].argmin())
        end_index = peak + int(scores[peak : end + 1].argmin())
        minima = scores[[start_index, end_index]]
        rise, fall = scores[peak] - minima
        stays_shut = ((minima >= _SHUT_SCORE) & [not has_previous, not has_next]).any()
        rows = slice(start_index, peak + 1)
        closing = scores[rows] - np.interp(times[rows] - _CLOSING_S, times[rows], scores[rows])
        if (
            closing.max() < _MIN_CLOSING_RISE
            or fall < min(rise / 2, _SUFFICIENT_FALL)
            or minima.min() >= 0  # AU43 is present throughout
            or stays_shut
        ):
            continue
        first = last = peak
        while scores[first - 1] > scores[peak] - rise / 2:
            first -= 1
        while scores[last + 1] > scores[peak] - min(rise / 2, 0.75 * fall):
            last += 1
        side_rises = sides[first : last + 1].max(0) - sides[start_index]
        is_wink = side_rises.min() < _MIN_SIDE_RATIO * side_rises.max()
        if not is_wink and times[last + 1] - times[first] <= MAX_BLINK_S + _TIME_TOLERANCE_S:
            yield Blink(first, peak, last)


def _find_peaks(scores: FloatArray) -> list[int]:
    """The maxima that have a rise of `_MIN_REVERSAL` before them and such a fall after them."""
    peaks = []
    extreme, extreme_index = np.inf, 0
    direction = -1  # 1 while rising
    for index, score in enumerate(scores.tolist()):
        change = direction * (score - extreme)
        if change <= -_MIN_REVERSAL:
            if direction == 1:
                peaks.append(extreme_index)
            direction = -direction
        elif change <= 0:
            continue
        extreme, extreme_index = score, index
    return peaks
