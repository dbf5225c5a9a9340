"""Pooling into tables and figure arrays, from synthetic series of constant strength."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wsau_app.storage.sheets import Sheet
from wsau_app.study.figures import _pivot_by_participant, compute_confidence_interval
from wsau_app.study.frames import build_frames
from wsau_app.study.manifest import Manifest
from wsau_app.study.row_result import RowResult
from wsau_app.study.series import RecordingQuality, Series
from wsau_app.study.tables import build_tables
from wsau_app.study.trial_statistics import compute_trial_statistics
from wsau_app.study.trials import Trial

AUS = (6, 12)
# Participant, visit, strength (None for an unusable recording), and (duration_s, condition) pairs.
RECORDINGS = (
    ("Z", "1", None, [(0.1, "sad")]),
    ("A", "", 0.5, [(0.1, "joy")]),
    ("Z", "1", 0.25, [(0.1, "joy"), (0.1, "sad"), (0.1, "joy")]),
    ("Z", "1", 1.0, [(0.2, "joy")]),
    ("Z", "2", 0.75, [(0.1, "joy")]),
)


def create_series(strength):
    arrays = {
        "times": np.arange(40) / 10,
        "durations": np.full(40, 0.1),
        "strengths": np.tile(np.float32([0, strength]), (40, 1)),
        "present": np.zeros((40, len(AUS) + 1), bool),
        "corrected": np.zeros((40, len(AUS) + 1), np.int8),
        "event_aus": np.zeros(0, int),
        "event_onsets": np.zeros(0),
    }
    return Series(RecordingQuality(), arrays)


def build_study(recordings=RECORDINGS, variable="Visit", aus=AUS):
    cells = [["a.mp4", participant, value] for participant, value, *_ in recordings]
    manifest = Manifest(Sheet(Path("study.csv"), [["path", "participant", variable], *cells]))
    row_results = []
    for row, (*_, strength, specs) in zip(manifest.rows, recordings, strict=True):
        trials = [Trial(onset_s, *spec) for onset_s, spec in enumerate(specs)]
        result = RowResult(row, trials=trials)
        if strength is not None:
            result.statistics = compute_trial_statistics(create_series(strength), trials, aus, 0)
        row_results.append(result)
    frames = build_frames(row_results, manifest.variables, aus)
    tables = build_tables(row_results, frames, manifest.variables)
    return frames, {name: table.to_arrays() for name, table in tables.items()}


def test_trials_are_pooled_by_participant_variables_and_condition_in_order_of_appearance():
    _, tables = build_study()
    assert tables["trials"]["trial"][:: len(AUS)].tolist() == [1, 1, 2, 3, 4, 5, 6]
    assert tables["conditions"]["au"].tolist() == ["AU06", "AU12"] * 4
    conditions = pd.DataFrame(tables["conditions"]).query("au == 'AU12'")
    assert conditions.participant.tolist() == ["Z", "A", "Z", "Z"]
    assert conditions.condition.tolist() == ["sad", "joy", "joy", "joy"]
    assert conditions.Visit.fillna("empty").tolist() == ["1", "empty", "1", "2"]
    assert conditions.trials.tolist() == [1, 1, 3, 1]
    assert conditions.trials_logged.tolist() == [2, 1, 3, 1]
    assert conditions.mean_strength.tolist() == pytest.approx([0.25, 0.5, 0.5, 0.75])
    assert conditions.peak_strength.tolist() == pytest.approx([0.25, 0.5, 0.5, 0.75])


def test_curves_weight_trials_equally_and_end_with_the_longest_trial():
    _, tables = build_study()
    curves = pd.DataFrame(tables["curves"]).query("au == 'AU12'")
    assert curves.participant.tolist() == ["Z", "A", "Z", "Z", "Z"]
    assert curves.time_s.tolist() == pytest.approx([0.05, 0.05, 0.05, 0.15, 0.05])
    assert curves.trials.tolist() == [1, 1, 3, 1, 1]
    assert curves.mean_strength.tolist() == pytest.approx([0.25, 0.5, 0.5, 1, 0.75])


def test_figure_arrays_pool_over_variables_and_have_nan_for_missing_data():
    frames, _ = build_study()
    means = _pivot_by_participant(frames, ["Z", "A"], ["joy", "sad"], AUS)
    np.testing.assert_allclose(means.strengths[..., 1], [[0.5625, 0.25], [0.5, np.nan]], 1e-6)
    expected_curves = [[[0.5625, 1], [0.25, np.nan]], [[0.5, np.nan], [np.nan, np.nan]]]
    np.testing.assert_allclose(means.curves[:, :, 1], expected_curves, 1e-6)
    assert _pivot_by_participant(frames, ["Z"], ["sad"], AUS).times.tolist() == [0.05]


def test_a_trained_au45_is_not_pooled_with_blinks():
    _, tables = build_study(RECORDINGS[1:2], aus=(43, 45))
    assert tables["conditions"]["au"].tolist() == ["AU43", "AU45", "AU45"]
    np.testing.assert_allclose(tables["conditions"]["mean_strength"], [0, 0.5, np.nan])


def test_a_variable_is_prefixed_only_in_tables_that_have_a_column_of_its_name():
    _, tables = build_study(variable="Condition")
    assert {name: list(columns)[-1] for name, columns in tables.items()} == {
        "quality": "Condition",
        "trials": "table_Condition",
        "conditions": "table_Condition",
        "curves": "table_Condition",
    }


@pytest.mark.parametrize("recordings", [RECORDINGS, RECORDINGS[:1], [("A", "1", None, [])]])
def test_array_dtypes_do_not_depend_on_the_number_of_usable_rows(recordings):
    _, tables = build_study(recordings)
    text_columns = {"participant", "condition", "au", "source", "baseline", "Visit"}
    integer_columns = {"trials": {"trial"}, "conditions": {"trials", "trials_logged"}, "curves": ()}
    for table_name, integer_names in integer_columns.items():
        expected = dict.fromkeys(text_columns, object) | dict.fromkeys(integer_names, np.int64)
        for name, array in tables[table_name].items():
            assert array.dtype == expected.get(name, np.float64), (table_name, name)


def test_the_confidence_interval_is_the_t_interval_over_participants():
    means, half_widths = compute_confidence_interval(np.array([[1, 5], [2, np.nan], [3, np.nan]]))
    assert means.tolist() == [2, 5]
    assert half_widths == pytest.approx([4.3027 / 3**0.5, np.nan], abs=1e-3, nan_ok=True)


def test_an_unusable_recording_does_not_empty_the_event_rate_of_the_others():
    usable = ("Z", "1", 0.25, [(2, "joy")])
    _, tables = build_study([("Z", "1", None, [(2, "joy")]), usable])
    assert tables["conditions"]["events_per_minute"].tolist() == [0, 0]
