"""Analyzing a recorded video returns its live measurements, regardless of the cache."""

import shutil

import numpy as np
import pytest

from tests.support.commands import analyze_to_rows, get_strengths, read_rows, run_wsau
from tests.support.paths import GOLDEN, SAVED
from tests.support.recording import record_replay
from wsau_app import Analyzer, load_model, run_study
from wsau_app.analysis.measures.registry import get_row_dtype
from wsau_app.media.sources import Source
from wsau_app.recording.live_measurements import LiveMeasurements
from wsau_app.recording.recording import Provenance, concatenate_chunks

MODEL_PATH = SAVED / "version2.wsau"


@pytest.fixture
def saved_video(tmp_path):
    """A video with format 1 measurements, in which each linear score is the frame index / 100."""
    shutil.copy(SAVED / "clip.mp4.measurements.zip", tmp_path)
    return shutil.copy(GOLDEN / "clip.mp4", tmp_path / "clip.mp4")


def stack_strengths(rows):
    return np.array([get_strengths(row) for row in rows])


def test_clearing_the_cache_changes_no_result(clip, tmp_path):
    record_replay(clip, tmp_path / "session.csv", with_video=True)
    video = tmp_path / "session.camera.mp4"
    expected = stack_strengths(read_rows(tmp_path / "session.csv"))
    manifest = tmp_path / "study.csv"
    manifest.write_text("path,participant,face\nsession.camera.mp4,A,0\n")
    np.testing.assert_array_equal(stack_strengths(analyze_to_rows(video)), expected)
    live_means = run_study(manifest).trials["mean_strength"]
    run_wsau("clear-cache")
    np.testing.assert_array_equal(stack_strengths(analyze_to_rows(video)), expected)
    np.testing.assert_array_equal(run_study(manifest).trials["mean_strength"], live_means)

    (tmp_path / "session.camera.mp4.measurements.zip").unlink()
    assert np.nanmax(abs(stack_strengths(analyze_to_rows(video)) - expected)) > 0
    assert np.nanmax(abs(run_study(manifest).trials["mean_strength"] - live_means)) > 0


def test_format_1_loads_completely_and_a_new_column_is_nan(saved_video):
    model = load_model(MODEL_PATH)
    provenance = Provenance(Source.from_file(saved_video), model)
    dtype = np.dtype([*get_row_dtype(model).descr, ("new_column", "f4")])
    saved = LiveMeasurements.find(provenance, Analyzer.max_faces)
    recording = concatenate_chunks(list(saved.read_chunks(provenance, dtype)))
    faces = recording.select_rows(recording.has_face)
    assert len(recording) == 54
    assert len(faces) == 50
    assert faces["linear_scores"][:, 0] == pytest.approx(faces["frame"] / 100)
    assert set(saved.saved_dtype.names) <= set(dtype.names)
    assert np.isnan(faces["new_column"]).all()


@pytest.mark.parametrize(
    "options", [["--model", "paper"], ["--model", MODEL_PATH, "--max-faces", 2]]
)
def test_different_settings_measure_the_video_again(saved_video, options):
    actual = stack_strengths(analyze_to_rows(saved_video, *options))
    expected = stack_strengths(analyze_to_rows(GOLDEN / "clip.mp4", *options))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("byte_offset", [1000, -30])
def test_damaged_file_is_reported(saved_video, byte_offset):
    path = saved_video.with_name("clip.mp4.measurements.zip")
    content = bytearray(path.read_bytes())
    content[byte_offset] ^= 0xFF
    path.write_bytes(content)
    result = run_wsau("analyze", saved_video, "--model", MODEL_PATH, "-o", "-", status=1)
    assert f"{path}: these live measurements are damaged" in result.stderr
