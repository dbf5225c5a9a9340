"""Blinks as a movement of AU43's score."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.synthetic_examples import create_scored_recording
from wsau_app.analysis.events import find_events
from wsau_app.analysis.summary import Summarizer
from wsau_app.recording.corrections import Edit, PersonCorrections
from wsau_app.study.series import RecordingQuality, Series, _build_arrays
from wsau_app.study.trial_statistics import compute_trial_statistics
from wsau_app.study.trials import Trial

BLINK_SHAPE = np.array([0.3, 0.9, 1, 0.8, 0.6, 0.4, 0.2, 0.1])  # at 30 frames/s


def create_eye_recording(scores, frame_rate=30):
    times = np.arange(len(scores)) / frame_rate
    recording = create_scored_recording("." * len(scores), 43, times)
    scores = np.float32(scores)[:, None]
    return recording.with_columns(scores=scores, sides=np.repeat(scores[..., None], 2, -1))


def create_blinking_scores(onset_frames, frame_count=90, open_score=-1.0, amplitude=1.5):
    scores = np.full(frame_count, open_score)
    for frame in onset_frames:
        scores[frame : frame + len(BLINK_SHAPE)] += amplitude * BLINK_SHAPE
    return scores


def list_events(recording):
    events = find_events([recording])
    return [(event.au, event.onset_frame, event.offset_frame) for event in events]


@given(st.floats(-1.8, -0.1), st.floats(0.45, 2.5))
def test_a_blink_has_the_same_extent_for_any_eye_opening_and_depth(open_score, amplitude):
    scores = create_blinking_scores([30], open_score=open_score, amplitude=amplitude)
    events = list_events(create_eye_recording(scores))
    assert [event for event in events if event[0] == 45] == [(45, 31, 35)]


@pytest.mark.parametrize(
    ("frames", "scores"),
    [
        pytest.param([30, 45, 60], [-0.6, 0.1, -0.6], id="slow narrowing"),
        pytest.param([30, 32, 62, 64], [-1, -0.3, -0.3, -1], id="a look down"),
        pytest.param([30, 32], [-1, -0.3], id="lids that stay low"),
        pytest.param([30, 32, 34], [0.5, 1.2, 0.5], id="squeezing shut eyes"),
        pytest.param([30, 32, 34], [-1, 1, 0.5], id="a squeeze on closing"),
        pytest.param([30, 32, 34], [0.3, 0.8, -1], id="a squeeze before opening"),
    ],
)
def test_other_lid_movements_are_not_blinks(frames, scores):
    events = list_events(create_eye_recording(np.interp(np.arange(90), frames, scores)))
    assert 45 not in [au for au, *_ in events]


def test_two_blinks_need_no_full_opening_between_them():
    scores = [-1] * 10 + [1, 1, 0.2, 1, 1] + [-1] * 10
    assert list_events(create_eye_recording(scores)) == [(45, 10, 12), (45, 13, 15)]


@pytest.mark.parametrize("offset", range(0, 20, 3))
def test_each_blink_is_found_once_across_segments(offset):
    onset_frames = range(5 + offset, 4200, 20)
    recording = create_eye_recording(create_blinking_scores(onset_frames, 4300))
    assert list_events(recording) == [(45, frame + 1, frame + 5) for frame in onset_frames]


def test_a_coder_can_delete_and_trim_blinks_below_the_threshold():
    recording = create_eye_recording(create_blinking_scores([15, 30, 60], amplitude=0.6))
    edits = (
        Edit(45, 16 / 30, 20 / 30, present=False),
        Edit(45, 31 / 30, 35 / 30, present=False),
        Edit(45, 30 / 30, 33 / 30, present=True),
    )
    provenance = replace(recording.provenance, people={0: PersonCorrections((), edits=edits)})
    assert list_events(replace(recording, provenance=provenance)) == [(45, 30, 33), (45, 61, 65)]


@pytest.mark.parametrize(("frame_rate", "expected_count"), [(5, np.nan), (10, np.nan), (12, 1)])
def test_blinks_are_not_counted_at_a_low_frame_rate(frame_rate, expected_count):
    recording = create_eye_recording([-1] * 20 + [1] + [-1] * 20, frame_rate)
    summarizer = Summarizer()
    summarizer.add(recording)
    eyes, blinks = summarizer.finish()
    assert eyes.measured_s == pytest.approx(41 / frame_rate)
    assert blinks.events == pytest.approx(expected_count, nan_ok=True)
    expected_rate = 60 * expected_count / eyes.measured_s
    assert blinks.events_per_minute == pytest.approx(expected_rate, nan_ok=True)

    series = Series(RecordingQuality(), _build_arrays([recording]))
    statistics = compute_trial_statistics(series, [Trial(0, eyes.measured_s, "all")], [43], 0)
    assert statistics.values["events"][0, 1] == pytest.approx(expected_count, nan_ok=True)
