"""Trial time checks, per-trial statistics and curve bins."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsau_app.study.series import RecordingQuality, Series
from wsau_app.study.trial_statistics import compute_curve_edges, compute_trial_statistics
from wsau_app.study.trials import Trial, check_trial_times


def test_a_long_trial_that_slightly_overruns_is_not_a_unit_error():
    problems = check_trial_times([Trial(0, 300, "a", 2)], 290, 0, Path("log"))
    assert problems == ["log: row 2: the trial is partly outside the video, which lasts 290.0 s"]


@given(
    st.lists(st.sampled_from([0.1, 0.8, np.nan]), min_size=5, max_size=60),
    st.integers(-5, 60),
    st.integers(1, 40),
)
def test_trial_statistics_use_only_measured_frames(values, first_frame, frame_count):
    frames = np.arange(len(values))
    strengths = np.array(values, np.float32)
    is_speaking = frames % 2 == 1
    present = np.column_stack([strengths >= 0.5, is_speaking])
    arrays = {
        "times": frames / 10,
        "durations": np.full(len(frames), 0.1),
        "strengths": strengths[:, None],
        "present": present,
        "corrected": np.zeros(present.shape, np.int8),
        "event_aus": np.zeros(0, int),
        "event_onsets": np.zeros(0),
    }
    series = Series(RecordingQuality(), arrays)
    trial = Trial(first_frame / 10, frame_count / 10)
    actual = compute_trial_statistics(series, [trial], aus=[12], before_s=1).values

    is_in_trial = (frames >= first_frame) & (frames < first_frame + frame_count)
    is_measured = is_in_trial & np.isfinite(strengths)
    expected_fraction = is_measured.sum() / frame_count
    assert actual["measured_share"].item() == pytest.approx(expected_fraction, abs=1e-6)
    masks = {"mean_strength": is_measured, "mean_strength_not_speaking": is_measured & ~is_speaking}
    for name, mask in masks.items():
        expected = strengths[mask].mean() if 2 * mask.sum() >= frame_count else np.nan
        assert actual[name].item() == pytest.approx(expected, abs=1e-5, nan_ok=True)


@given(st.floats(0, 600), st.floats(0.01, 1e5))
def test_curve_bins_cover_the_trial_and_their_count_is_bounded(before_s, until_s):
    edges = compute_curve_edges(before_s, until_s)
    assert edges[0] <= -before_s + 1e-4
    assert edges[-1] >= until_s - 1e-4
    assert 0 in edges
    assert (np.diff(edges) > 0).all()
    assert len(edges) < 2300
