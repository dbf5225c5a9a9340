"""Tests of the Live page and its state."""

import threading

import av
import cv2
import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt

from tests.support import scenes
from tests.support.commands import read_rows
from tests.support.fake_camera import FakeCapture
from wsau_app import ExportOptions
from wsau_app.analysis import analyzer
from wsau_app.gui.label import capture
from wsau_app.gui.live.streams_dialog import StreamsDialog
from wsau_app.gui.shared.export_form import ExportForm
from wsau_app.media.feed import loop_video


@pytest.fixture(scope="module")
def two_face_video(tmp_path_factory):
    """One second of a smiling face on the left and a neutral face on the right."""
    frame = scenes.render_scene(
        scenes.create_smiling_person(x=170, width=150), scenes.create_neutral_person(x=490)
    )
    return scenes.write_video(tmp_path_factory.mktemp("two_faces") / "video.mp4", [frame] * 30)


def read_frame_times(video):
    with av.open(str(video)) as container:
        return [frame.time for frame in container.decode(video=0)]


def count_lines(path):
    return path.read_text().count("\n") if path.exists() else 0


def test_camera_loss_is_reported_and_the_recording_continues(
    window, wait_until_qt, monkeypatch, tmp_path, problems
):
    monkeypatch.setattr(cv2, "VideoCapture", FakeCapture)
    live = window.workspace.live
    window.open_source("camera:0")
    wait_until_qt(lambda: live.display_state.face)
    live.start_recording(tmp_path / "live.csv", ExportOptions(), with_video=False)
    wait_until_qt(lambda: len(live.history) > 5)
    monkeypatch.setattr(FakeCapture, "plugged_in", False)
    wait_until_qt(window.live.empty_state.isVisible)
    assert window.live.empty_state.title_label.text() == "Camera unplugged"
    monkeypatch.setattr(FakeCapture, "plugged_in", True)
    wait_until_qt(lambda: len(live.history) > 5)
    assert live.camera_error is None

    live.close_source()
    wait_until_qt(lambda: len(problems) == 2)
    assert "The recording continues with a gap" in problems.pop(0)
    assert "a gap" in problems.pop(0)  # repeated when the recording is saved
    rows = read_rows(tmp_path / "live.csv")
    assert max(np.diff([float(row["time_s"]) for row in rows])) > 2
    assert {row["face_id"] for row in rows} == {"0"}
    assert "unplugged" in (tmp_path / "live.wsau.json").read_text()


def test_opening_a_slow_camera_does_not_block_the_gui_thread(workspace, wait_until_qt, clip):
    camera_ready = threading.Event()

    def read_slow_camera():
        assert camera_ready.wait(20)
        yield from loop_video(clip)

    workspace.live.open_source("camera:0", read_slow_camera)
    assert workspace.live.display_state.displayed_frame is None
    camera_ready.set()
    wait_until_qt(lambda: workspace.live.display_state.face)


def test_clicks_select_a_face_in_the_mirrored_view_and_an_au_in_the_bars(
    window, start_camera, two_face_video, qtbot
):
    start_camera(window.workspace, two_face_video)
    display_state = window.workspace.live.display_state
    face_view = window.live.face_view
    inspector = window.live.inspector
    assert display_state.face_id == 0
    assert display_state.au == display_state.top_aus[0]
    assert 12 in display_state.top_aus

    face_position = face_view.compute_view_transform().map(QPointF(490, 240))
    assert face_position.x() < face_view.width() / 2
    qtbot.mouseClick(face_view, Qt.MouseButton.LeftButton, pos=face_position.toPoint())
    assert display_state.face.box[0] > 400  # the data is not mirrored

    inspector.all_aus_checkbox.click()
    bar_position = inspector.au_bars.compute_bar_rects()[4].center()
    qtbot.mouseClick(inspector.au_bars, Qt.MouseButton.LeftButton, pos=bar_position.toPoint())
    assert inspector.heatmap_panel.title_label.text() == "AU04  Brow lowerer"
    assert not display_state.heatmap.is_signed
    inspector.contributions_checkbox.click()
    assert display_state.heatmap.is_signed
    assert display_state.heatmap.points.min() < 0


def test_pausing_freezes_the_displayed_frame(workspace, wait_until_qt, clip):
    live = workspace.live
    captured_count = 0

    def read_counted_frames():
        nonlocal captured_count
        for frame in loop_video(clip):
            captured_count += 1
            yield frame

    live.open_source("camera:0", read_counted_frames)
    wait_until_qt(lambda: live.display_state.face)
    live.set_paused(True)
    paused_frame = live.display_state.displayed_frame
    count_at_pause = captured_count
    wait_until_qt(lambda: captured_count >= count_at_pause + 6)
    assert live.display_state.displayed_frame is paused_frame
    live.set_paused(False)
    wait_until_qt(lambda: live.display_state.displayed_frame is not paused_frame)


def test_calibration_saves_a_baseline_for_the_current_face_only(
    workspace, start_camera, wait_until_qt, two_face_video, problems
):
    live = workspace.live
    start_camera(workspace, two_face_video)
    live.start_calibration("A/na")
    wait_until_qt(lambda: live.baseline_selection.selected_name == "A_na")
    live.start_calibration("A/na")
    wait_until_qt(lambda: live.baseline_selection.selected_name == "A_na 2")
    assert workspace.library.baseline_names == ["A_na", "A_na 2"]

    wait_until_qt(lambda: live.display_state.face.has_baseline)
    calibrated_face, other_face = live.display_state.displayed_frame.result.faces
    assert not calibrated_face.present.any()
    assert not other_face.has_baseline
    # The face smiles, so each calibration warns about AU12.
    assert "AU12" in problems.pop()
    assert "AU12" in problems.pop()


def test_recording_is_written_incrementally_and_its_video_matches_the_table(
    workspace, start_camera, wait_until_qt, tmp_path
):
    start_camera(workspace)
    workspace.live.start_recording(tmp_path / "live.csv", ExportOptions(), with_video=True)
    partial_table = tmp_path / "live.partial.csv"
    wait_until_qt(lambda: count_lines(partial_table) > 60)
    # A copy of the partial video is what a crash at this point would leave.
    snapshot = (tmp_path / "live.camera.partial.mp4").copy(tmp_path / "snapshot.mp4")
    row_time_s = float(read_rows(partial_table)[59]["time_s"])
    assert read_frame_times(snapshot)[-1] > row_time_s - 1

    workspace.live.stop_recording()
    wait_until_qt(lambda: not workspace.live.finishing_progress)
    row_times = [float(row["time_s"]) for row in read_rows(tmp_path / "live.csv")]
    assert len(row_times) >= 60
    assert read_frame_times(tmp_path / "live.camera.mp4") == pytest.approx(row_times, abs=1e-3)
    assert not list(tmp_path.glob("*.partial.*"))


def test_recording_requires_confirmation_to_overwrite(
    window, start_camera, answer_dialog, tmp_path
):
    start_camera(window.workspace)
    table = tmp_path / "live.csv"
    table.write_text("existing")
    window.workspace.live.start_recording(table, ExportOptions(), with_video=False)
    answer_dialog(window, "Cancel")
    assert window.workspace.live.recorder is None
    assert table.read_text() == "existing"


def test_closing_the_camera_stops_a_guided_capture(workspace, start_camera, wait_until_qt):
    start_camera(workspace)
    workspace.capture.start("p1")
    wait_until_qt(lambda: len(workspace.live.history) > 5)
    assert workspace.capture.is_running
    workspace.live.close_source()
    assert not workspace.capture.is_running


def test_guided_capture_writes_samples_of_every_expression(
    workspace, start_camera, wait_until_qt, two_face_video, tmp_path, monkeypatch
):
    monkeypatch.setattr(capture, "COUNTDOWN_S", 0.05)
    monkeypatch.setattr(capture, "CAPTURE_INTERVAL_S", 0.01)
    monkeypatch.setattr(capture, "IMAGES_PER_EXPRESSION", 2)
    label_state = workspace.label
    label_state.open(tmp_path)
    start_camera(workspace, two_face_video)
    workspace.capture.start("p1")
    wait_until_qt(
        lambda: len(label_state.predictions) == 14 and not label_state.editor.has_unsaved_changes
    )
    rows = read_rows(tmp_path / "labels.csv")
    assert sorted(row["expression"] for row in rows) == sorted(label_state.knowledge.labels * 2)
    assert {row["subject"] for row in rows} == {"p1"}
    assert len({row["clip"] for row in rows}) == 1
    assert not any(prediction.exclusion_reason for prediction in label_state.predictions.values())

    workspace.train.start()
    wait_until_qt(lambda: workspace.train.result)
    # A single capture leaves no samples to hold out.
    assert workspace.train.result.training_result.comparison is None


def test_recording_writes_the_selected_outputs(
    window, start_camera, wait_until_qt, click_button, tmp_path
):
    start_camera(window.workspace)
    window.dialogs.select_save_path = lambda *_: tmp_path / "live.csv"
    window.live.record_button.click()
    form = window.live.findChild(ExportForm)
    for name in ("points", "summary", "video"):
        form.flag_checkboxes[name].click()
    click_button(form.parent(), "Save as…")
    wait_until_qt(lambda: count_lines(tmp_path / "live.partial.csv") > 20)
    window.live.record_button.click()
    wait_until_qt(lambda: not window.workspace.live.finishing_progress)

    rows = read_rows(tmp_path / "live.csv")
    assert "x_48" in rows[0]
    assert len(read_frame_times(tmp_path / "live.annotated.mp4")) == len(rows)
    assert float(read_rows(tmp_path / "live.summary.csv")[0]["measured_s"]) > 0


def test_key_marker_is_recorded_and_review_opens_without_reanalysis(
    window, start_camera, wait_until_qt, click_button, qtbot, two_face_video, tmp_path, monkeypatch
):
    live = window.workspace.live
    marker_name = "=joke, told"  # needs both formula escaping and CSV quoting

    def wait_for_frames(duration_s):
        end_s = live.history[-1].time_s + duration_s
        wait_until_qt(lambda: live.history[-1].time_s >= end_s)

    start_camera(window.workspace, two_face_video)
    window.live.streams_button.click()
    dialog = window.findChild(StreamsDialog)
    _, name_edit = dialog.key_editors[1]
    name_edit.setText(marker_name)
    click_button(dialog, "Done")
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow)

    live.start_recording(tmp_path / "live.csv", ExportOptions(elan=True), with_video=True)
    wait_until_qt(lambda: count_lines(tmp_path / "live.partial.csv") > 1)
    wait_for_frames(0.5)
    qtbot.keyClick(window, Qt.Key.Key_2)
    wait_until_qt(lambda: window.live.face_view.marker_text == marker_name)
    wait_until_qt(
        (tmp_path / "live.markers.partial.csv").exists
    )  # written before the recording stops
    wait_for_frames(0.3)
    live.stop_recording()
    wait_until_qt(lambda: live.saved_video_path)

    (marker,) = read_rows(tmp_path / "live.markers.csv")
    assert marker["trial_type"] == f"'{marker_name}"
    assert 0.3 < float(marker["onset"]) < 3
    assert marker_name in (tmp_path / "live.eaf").read_text(encoding="utf-8")

    monkeypatch.setattr(analyzer, "read_frames", None)  # makes any reanalysis fail
    window.live.review_button.click()
    review = window.workspace.review
    wait_until_qt(lambda: review.is_finished)
    assert [mark.text for mark in window.review.timeline.chart.marks] == [marker_name]
    assert len(review.analysis.recording) == len(read_rows(tmp_path / "live.csv"))


def test_readiness_label_accepts_a_good_video(window, start_camera, wait_until_qt, tmp_path):
    frame = scenes.render_scene(scenes.create_smiling_person())
    start_camera(window.workspace, scenes.write_video(tmp_path / "video.mp4", [frame] * 30))
    wait_until_qt(lambda: window.live.readiness_label.text().strip() == "Ready to record.")


def render_small_face():
    return scenes.render_scene(scenes.create_smiling_person(width=44), size=(320, 240))


def render_dark_face():
    return scenes.render_scene(scenes.create_smiling_person()) // 7


def render_occluded_mouth():
    return scenes.render_scene(scenes.add_occlusion(scenes.create_smiling_person(), "mouth"))


@pytest.mark.parametrize(
    ("render_frame", "expected_warning"),
    [
        (render_small_face, "too small"),
        (render_dark_face, "too dark"),
        (render_occluded_mouth, "Mouth covered"),
    ],
)
def test_readiness_label_warns_of_poor_images_and_a_low_frame_rate(
    window, start_camera, wait_until_qt, tmp_path, render_frame, expected_warning
):
    video = scenes.write_video(tmp_path / "video.mp4", [render_frame()] * 3, times=[0, 200, 400])
    start_camera(window.workspace, video)
    wait_until_qt(lambda: expected_warning in window.live.readiness_label.text())
    wait_until_qt(lambda: "too few for blinks" in window.live.readiness_label.text())
