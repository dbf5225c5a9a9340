"""Events and summaries, from synthetic scores."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import scenes
from tests.support.commands import read_rows, run_wsau
from tests.support.synthetic_examples import create_scored_recording
from wsau_app.analysis import timing
from wsau_app.analysis.events import find_events
from wsau_app.analysis.summary import Summarizer


def summarize_chunks(chunks):
    summarizer = Summarizer()
    for chunk in chunks:
        summarizer.add(chunk)
    return list(summarizer.finish())


@pytest.mark.parametrize(
    ("au", "pattern", "expected"),
    [
        (12, "..xXx..", [(12, 2, 3, 5)]),
        (12, "..xx.....", []),
        (12, "xxx...xXx", [(12, 0, 7, 9)]),
        (12, "xxx....xxx", [(12, 0, 0, 3), (12, 7, 7, 10)]),
        (12, "xxx      xxx", [(12, 0, 0, 3), (12, 9, 9, 12)]),
        (43, ".x.xx.", [(45, 1, 1, 2), (45, 3, 3, 5)]),
        (43, "." + "x" * 15 + ".", [(45, 1, 1, 16)]),
        (43, "." + "x" * 16 + ".", [(43, 1, 1, 17)]),
        (43, ".xxxx   ", [(43, 1, 1, 5)]),
        (43, "xx..  xx..??xx..xx??", []),
        (43, "xxxx.", [(43, 0, 0, 4)]),
        (12, "xxx??????xxx", [(12, 0, 0, 3), (12, 9, 9, 12)]),
    ],
)
def test_score_pattern_gives_the_expected_events(au, pattern, expected):
    events = find_events([create_scored_recording(pattern, au)])
    actual = [
        (event.au, event.onset_frame, event.peak_frame, event.offset_frame) for event in events
    ]
    assert actual == expected


@given(st.text(".xX ", min_size=2, max_size=80))
def test_any_pattern_gives_ordered_events_and_the_present_fraction(pattern):
    recording = create_scored_recording(pattern)
    events = find_events([recording])
    if "xxx" in pattern.lower():
        assert events
    for event in events:
        assert event.onset_s <= event.peak_s < event.offset_s
        assert event.offset_s >= event.onset_s + 0.099
    for earlier, later in pairwise(events):
        assert later.onset_s - earlier.offset_s > 0.1
    measured = pattern.replace(" ", "")
    expected = [1 - measured.count(".") / len(measured)] if measured else []
    fractions = [summary.share_of_time for summary in summarize_chunks([recording])]
    assert fractions == pytest.approx(expected)


@given(st.text(".xX? ", min_size=30, max_size=120), st.sampled_from([12, 43]), st.integers(1, 20))
def test_results_do_not_depend_on_chunk_or_segment_size(pattern, au, chunk_size):
    recording = create_scored_recording(pattern, au)
    expected_events = find_events([recording])
    expected_summaries = summarize_chunks([recording])
    starts = range(0, len(recording), chunk_size)
    chunks = [recording.select_rows(slice(start, start + chunk_size)) for start in starts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timing, "_SEGMENT_FRAMES", 7)
        np.testing.assert_allclose(find_events(chunks), expected_events, atol=1e-6)
        np.testing.assert_allclose(summarize_chunks(chunks), expected_summaries, atol=1e-6)


@given(st.integers(1, 19), st.floats(0.5, 1000), st.sampled_from([10, 30, 120]))
def test_timestamp_gap_is_unmeasured_and_splits_an_event(pair_count, gap_s, frame_rate):
    gap_frame = 2 * pair_count
    times = np.arange(40) / frame_rate + gap_s * (np.arange(40) >= gap_frame)
    recording = create_scored_recording("x" * 40, times=times)
    (summary,) = summarize_chunks([recording])
    assert summary.measured_s == pytest.approx(40 / frame_rate)
    runs = (0, gap_frame), (gap_frame, 40)
    expected = [(start, stop) for start, stop in runs if (stop - start) / frame_rate >= 0.1]
    actual = [(event.onset_frame, event.offset_frame) for event in find_events([recording])]
    assert actual == expected


def test_time_lapse_has_no_gaps():
    (summary,) = summarize_chunks([create_scored_recording("x" * 10, times=range(0, 20, 2))])
    assert summary.measured_s == 20
    assert summary.share_of_time == 1
    assert summary.events == 1


def test_one_minute_gap_in_a_video_is_unmeasured(tmp_path):
    times_ms = [*range(0, 400, 40), *range(60_400, 60_800, 40)]
    frames = [scenes.render_scene(scenes.create_smiling_person())] * 20
    video = scenes.write_video(tmp_path / "gap.mkv", frames, times=times_ms)
    run_wsau("analyze", video, "-o", tmp_path / "a.csv", "--events", "--summary")
    assert read_rows(tmp_path / "a.summary.csv")[0]["measured_s"] == "0.8000"
    smiles = [row for row in read_rows(tmp_path / "a.events.csv") if row["au"] == "AU12"]
    assert [row["offset_s"] for row in smiles] == ["0.4000", "60.8000"]


def test_withheld_frames_are_unmeasured():
    (summary,) = summarize_chunks([create_scored_recording("x" * 30 + "." * 30 + "?" * 45)])
    assert summary.measured_s == pytest.approx(2)
    assert summary.share_of_time == pytest.approx(0.5)
    assert summary.events == 1
    assert summary.events_per_minute == pytest.approx(30)


def test_statistics_are_nan_without_measured_time():
    (summary,) = summarize_chunks([create_scored_recording("????")])
    assert summary.measured_s == 0
    assert summary.measured_s_not_speaking == 0
    assert np.isnan(summary.share_of_time)
    assert np.isnan(summary.events)
    assert np.isnan(summary.events_per_minute)
    assert np.isnan(summary.mean_strength)
    assert np.isnan(summary.share_of_time_not_speaking)
    assert np.isnan(summary.mean_strength_not_speaking)
