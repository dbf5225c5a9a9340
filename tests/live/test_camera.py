"""The camera path, with a fake the device."""

import os
import signal
import subprocess
import sys
import time
from datetime import datetime
from functools import partial
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.commands import get_present_aus, read_rows, run_wsau_process, wait_until
from tests.support.fake_camera import FakeCapture
from tests.support.paths import ROOT
from wsau_app.media import camera, feed
from wsau_app.media.camera import Camera, CameraError
from wsau_app.media.feed import LiveFeed, loop_video


def start_recording(*arguments, **environment):
    return subprocess.Popen(
        [
            sys.executable,
            "-m",
            "tests.support.fake_camera",
            "analyze",
            "camera:0",
            *map(str, arguments),
        ],
        cwd=ROOT,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def count_rows(table):
    return table.read_text().count("\n") - 1 if table.exists() else 0


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_ctrl_c_ends_a_recording_with_all_its_rows(tmp_path):
    with start_recording("-o", tmp_path / "a.csv", "--events") as process:
        wait_until(lambda: count_rows(tmp_path / "a.partial.csv") >= 15)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    rows = read_rows(tmp_path / "a.csv")
    assert len(rows) >= 15
    assert rows[0]["source"] == "camera:0"
    assert rows[0]["frame"] == "0"
    assert rows[0]["time_s"] == "0.0000"
    for row in rows:
        assert 12 in get_present_aus(row)
        assert datetime.fromisoformat(row["clock"]).tzinfo
    assert sorted(os.listdir(tmp_path)) == ["a.csv", "a.events.csv", "a.wsau.json"]


def test_a_killed_recording_is_kept_under_a_name_that_says_so(tmp_path):
    with start_recording("-o", tmp_path / "a.csv") as process:
        wait_until(lambda: count_rows(tmp_path / "a.partial.csv") >= 5)
        process.kill()
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["a.partial.csv"]
    assert all(row["clock"] for row in read_rows(tmp_path / "a.partial.csv"))


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_rows_stream_as_they_come():
    with start_recording("-o", "-") as process:
        header, first = process.stdout.readline(), process.stdout.readline()
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)
    assert process.returncode == 0
    assert read_rows(header + first)[0]["success"] == "1"


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_a_camera_that_comes_back_goes_on_recording_after_a_gap(tmp_path):
    with start_recording("-o", tmp_path / "a.csv", "--summary", UNPLUG_AFTER="30") as process:
        wait_until(lambda: count_rows(tmp_path / "a.partial.csv") >= 35)
        process.send_signal(signal.SIGINT)
        assert "camera:0: camera unplugged" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    rows = read_rows(tmp_path / "a.csv")
    assert {row["face_id"] for row in rows} == {"0"}
    measured_s = float(read_rows(tmp_path / "a.summary.csv")[0]["measured_s"])
    assert 0.5 < measured_s < float(rows[-1]["time_s"]) - 3


def test_no_camera_is_one_message_and_no_file(tmp_path):
    result = run_wsau_process("analyze", "camera:63", "-o", tmp_path / "a.csv")
    assert result.returncode == 1
    assert result.stderr == "wsau: camera:63: no such camera; connect one, or open a file\n"
    assert not os.listdir(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="each system is asked in its own way")
@pytest.mark.parametrize(
    ("path", "state"), [(os.devnull, "Camera busy"), ("/no/way", "Permission denied")]
)
def test_a_camera_that_is_there_but_will_not_open(monkeypatch, path, state):
    monkeypatch.setattr(camera, "list_cameras", lambda: [Camera(63, "Front", path)])
    with pytest.raises(CameraError) as raised:
        next(camera.read_camera_frames(63))
    assert raised.value.state == state


def test_a_camera_that_stalls_is_reported(clip, monkeypatch):
    monkeypatch.setattr(feed, "_STALL_TIMEOUT_S", 0.1)

    def yield_then_stall():
        yield next(loop_video(clip))
        time.sleep(1)

    with pytest.raises(CameraError, match="no picture is coming"):
        list(LiveFeed(yield_then_stall))


def test_a_slow_reader_gets_the_newest_frame_and_a_gap_in_the_count(clip):
    indices = []
    for frame in islice(LiveFeed(partial(loop_video, clip)), 4):
        indices.append(frame.index)
        time.sleep(0.3)
    assert (np.diff(indices) > 1).all()


def test_on_macos_the_camera_is_waited_for_while_permission_is_asked(monkeypatch):
    answers = iter([False, False, True])

    def open_capture(device_index, backend):
        monkeypatch.setattr(FakeCapture, "plugged_in", next(answers, False))
        return FakeCapture(device_index, backend)

    monkeypatch.setattr(camera, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(camera, "list_cameras", lambda: [Camera(0, "FaceTime", None)])
    monkeypatch.setattr(camera.cv2, "VideoCapture", open_capture)
    assert next(camera.read_camera_frames(0)).image.width == 640
    monkeypatch.setattr(camera, "_PERMISSION_TIMEOUT_S", 0)
    with pytest.raises(CameraError, match="for the terminal that started wsau"):
        next(camera.read_camera_frames(0))


def test_a_camera_is_found_again_by_what_it_is_and_no_other_is_opened(monkeypatch):
    built_in = Camera(1, "Built in", "a", (1, 1))
    usb = Camera(0, "USB", "port 1", (2, 2))
    twin = Camera(2, "USB", "port 2", (2, 2))
    cameras = [usb, built_in, twin]
    opened = []
    monkeypatch.setattr(camera, "list_cameras", lambda: cameras)
    monkeypatch.setattr(camera, "read_camera_frames", lambda n: (opened.append(n) for _ in "ab"))
    device = camera.CameraDevice(0)
    next(device())
    cameras = [built_in._replace(device_index=0), twin._replace(device_index=1)]
    with pytest.raises(CameraError, match="plug in “USB”"):
        next(device())
    cameras.append(usb._replace(device_index=2, path="port 3"))
    next(device())
    assert opened == [0, 2]
