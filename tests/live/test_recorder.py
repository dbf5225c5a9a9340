"""A recording keeps every frame, or says how many it lost."""

import json
import shutil
import sys
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import av
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import studies
from tests.support.commands import analyze_to_rows, get_strengths, read_rows
from tests.support.recording import record_replay
from wsau_app import WsauError, run_study
from wsau_app.core.progress import CancelledError
from wsau_app.learning import model
from wsau_app.live import recorder, video_recorder
from wsau_app.live.loop import StreamFaceSelector
from wsau_app.live.marker_inlet import Marker
from wsau_app.media.audio_devices import play_audio
from wsau_app.media.video_writer import AUDIO_SAMPLE_RATE, VideoWriter


def delay_analysis(*_):
    time.sleep(0.15)


def read_frame_times(video):
    with av.open(str(video)) as container:
        return [frame.time for frame in container.decode(video=0)]


def read_frame_counts(table):
    return json.loads(table.with_suffix(".wsau.json").read_text())["inputs"]


def test_frames_that_analysis_skipped_are_filled_in_from_the_video(clip, tmp_path):
    table = tmp_path / "r.csv"
    assert record_replay(clip, table, delay_analysis, with_video=True) == ([], [])
    rows, expected = read_rows(table), analyze_to_rows(clip)
    assert read_frame_counts(table)["frames_filled_in"] > 30
    assert [float(row["time_s"]) for row in rows] == pytest.approx(np.arange(60) / 30, abs=1e-3)
    assert read_frame_times(tmp_path / "r.camera.mp4") == pytest.approx(
        np.arange(60) / 30, abs=1e-3
    )
    assert [row["success"] for row in rows] == [row["success"] for row in expected]
    actual, reference = (
        np.array([get_strengths(row) for row in table]) for table in (rows, expected)
    )
    assert np.nanmean(np.abs(actual - reference)) < 0.02
    assert all(row["clock"] for row in rows)
    smiles = [row for row in read_rows(tmp_path / "r.events.csv") if row["au"] == "AU12"]
    assert [row["onset_frame"] for row in smiles] == ["0", "35"]


def test_without_video_frames_queue_and_lost_ones_are_counted(clip, tmp_path, monkeypatch):
    def stall_once(_, result):
        time.sleep(result.frame.index == 5)

    assert record_replay(clip, tmp_path / "a.csv", stall_once) == ([], [])
    assert len(read_rows(tmp_path / "a.csv")) == 60
    monkeypatch.setattr(recorder, "_MAX_BACKLOG_FRAMES", 3)
    (problem,), _ = record_replay(clip, table := tmp_path / "b.csv", stall_once)
    lost_count = 60 - len(read_rows(table))
    assert f"{lost_count} of 60 frames were lost" in problem
    assert lost_count == read_frame_counts(table)["frames_lost"] > 20


def test_frames_dropped_by_a_slow_encoder_are_counted(clip, tmp_path, monkeypatch):
    write_frame = VideoWriter.write_frame
    monkeypatch.setattr(
        VideoWriter, "write_frame", lambda *arguments: (time.sleep(0.1), write_frame(*arguments))
    )
    monkeypatch.setattr(video_recorder, "_MAX_QUEUED_BYTES", 2e6)
    (problem,), _ = record_replay(clip, table := tmp_path / "r.csv", with_video=True)
    times = [float(row["time_s"]) for row in read_rows(table)]
    assert read_frame_times(tmp_path / "r.camera.mp4") == pytest.approx(times, abs=1e-3)
    assert f"{60 - len(times)} of 60 frames were lost" in problem


def test_stopping_the_finish_keeps_what_was_measured_live(clip, tmp_path):
    def cancel(_):
        raise CancelledError

    (problem,), _ = record_replay(clip, tmp_path / "r.csv", delay_analysis, cancel, with_video=True)
    assert "was not finished" in problem
    assert problem in (tmp_path / "r.wsau.json").read_text()
    assert (
        5
        < len(read_rows(tmp_path / "r.csv"))
        < len(read_frame_times(tmp_path / "r.camera.mp4"))
        == 60
    )
    with pytest.raises(WsauError, match="belongs to an earlier recording"):
        record_replay(clip, tmp_path / "r.csv", overwrite=True)


def test_markers_are_a_studys_trials_with_or_without_video(actor_videos, tmp_path):
    def add_markers(recorder_under_test, result):
        if text := {30: "joy", 60: "calm", 120: "joy", 150: "calm"}.get(result.frame.index):
            recorder_under_test.add_marker(Marker(result.frame.capture_counter_s, text, "key"))

    record_replay(actor_videos[0], tmp_path / "r.csv", add_markers)
    assert [row["onset"] for row in read_rows(tmp_path / "r.markers.csv")] == [
        f"{s}.0000" for s in "1245"
    ]
    shutil.copy(actor_videos[0], tmp_path / "b.mp4")
    shutil.copy(tmp_path / "r.markers.csv", tmp_path / "b.markers.csv")
    results = run_study(
        studies.write_manifest(tmp_path / "s.csv", "r.csv,A,,0-0.8", "b.mp4,B,,0-0.8")
    )
    trials = pd.DataFrame(results.trials).query("au == 'AU12'")
    assert trials.duration_s.tolist() == pytest.approx([1, 2, 1, 1] * 2, abs=1e-3)
    assert trials.share_of_time.round(1).tolist() == [1, 0, 1, 0] * 2
    assert trials.mean_strength[:4].tolist() == pytest.approx(
        trials.mean_strength[4:].tolist(), abs=0.03
    )


class FakeDevices:
    """A fake `sounddevice`: a microphone that beeps after a second, and a loudspeaker."""

    class PortAudioError(Exception):
        pass

    latency, samplerate, write_available = 0.0, 8000, 0

    def __init__(self):
        self.played = []
        self._closed = threading.Event()
        self.OutputStream = lambda **_: closing(self)

    def InputStream(self, rate, callback, **_):  # noqa: N802
        def deliver_blocks():
            self.start_s = time.perf_counter()
            for block in range(1000):
                if self._closed.wait(self.start_s + (block + 1) / 20 - time.perf_counter()):
                    return
                beep = np.sin(np.arange(rate // 20) / 9) * (30 <= block < 34)
                callback(beep[:, None].astype(np.float32), rate // 20)

        return SimpleNamespace(
            start=threading.Thread(target=deliver_blocks).start, close=self.close, latency=0
        )

    def write(self, samples):
        self.played.append(samples)

    def close(self):
        self._closed.set()


def test_recorded_audio_is_synchronized_with_the_video(actor_videos, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", devices := FakeDevices())
    starts = []
    record_replay(
        actor_videos[0],
        tmp_path / "r.csv",
        lambda _, m: starts.append(m.frame.capture_counter_s - m.frame.time_s),
        with_audio=True,
    )
    with av.open(str(tmp_path / "r.camera.mp4")) as container:
        lead_s = next(container.decode(video=0)).time
        container.seek(0)
        loud = [f.time for f in container.decode(audio=0) if np.abs(f.to_ndarray()).max() > 0.3]
    assert loud[0] - lead_s == pytest.approx(devices.start_s + 1.5 - starts[0], abs=0.1)


@pytest.mark.parametrize(("from_s", "speed"), [(0, 1), (2.5, 0.5), (1, 2)])
def test_played_audio_is_synchronized_with_the_video(tmp_path, monkeypatch, from_s, speed):
    video = VideoWriter(tmp_path / "a.mp4", with_audio=True)
    for index in range(40):
        video.write_frame(np.zeros((16, 16, 3), np.uint8), index / 10)
        video.write_audio(
            np.sin(np.arange(AUDIO_SAMPLE_RATE // 10) / 19) * (index == 30), index / 10
        )
    video.finish()
    monkeypatch.setitem(sys.modules, "sounddevice", speaker := FakeDevices())

    def get_position_s():
        return from_s + speed * sum(map(len, speaker.played)) / speaker.samplerate

    play_audio(tmp_path / "a.mp4", None, get_position_s, speed, lambda: None)
    beep = np.argmax(np.abs(np.concatenate(speaker.played)[:, 0]) > 0.3) / speaker.samplerate
    assert beep == pytest.approx((3 - from_s) / speed, abs=0.07)


def test_a_stream_follows_whoever_comes_back_but_no_bystander():
    selector = StreamFaceSelector()
    face_ids_by_frame = [[0, 1], [1], [], [1, 2], [0, 2]]
    selected = [selector.select_face(0, face_ids) for face_ids in face_ids_by_frame]
    assert selected == [0, 0, 0, 2, 0]


@given(st.floats(-20, 50))
def test_converting_a_strength_to_a_score_inverts_the_strength(score):
    strength = model.compute_strengths(np.array(score))
    assert model.convert_strengths_to_scores(strength) == pytest.approx(score, abs=3e-4)
