"""Opening, playing and exporting files on the Review page."""

import re

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, Qt, QUrl
from PySide6.QtGui import QColor, QDropEvent

from tests.support import scenes
from tests.support.commands import analyze_to_rows, get_strengths, read_rows, run_wsau
from wsau_app.analysis import analyzer
from wsau_app.core.options import ExportOptions
from wsau_app.core.paths import SAMPLE_IMAGE, get_data_directory
from wsau_app.gui.shared.theme import theme


@pytest.fixture
def open_paused(wait_until_qt):
    def open_file(review, path):
        review.open(path)
        wait_until_qt(lambda: review.is_finished and review.display_state.face)
        review.player.set_playing(False)
        return review

    return open_file


def is_frame_displayed(review, index):
    displayed = review.display_state.displayed_frame
    return (
        displayed and displayed.result and displayed.frame.index == displayed.result.index == index
    )


def read_files_without_dates(directory):
    date_pattern = rb"\d{4}-\d\d-\d\dT[\d:]{8}"
    return {path.name: re.sub(date_pattern, b"", path.read_bytes()) for path in directory.iterdir()}


def count_hatched_pixels(widget):
    image = widget.grab().toImage()
    colour = QColor(theme.colours.warning)
    return sum(
        image.pixelColor(x, y) == colour for x in range(200, 300) for y in range(image.height())
    )


def test_sample_button_shows_a_result_in_one_click(window, wait_until_qt):
    live = window.live
    title_label = live.empty_state.title_label
    wait_until_qt(lambda: title_label.text() == "No camera found" or live.start_button.isVisible())
    live.sample_button.click()
    wait_until_qt(lambda: window.workspace.review.display_state.face)
    assert window.review.face_view.isVisible()
    assert 12 in window.review.inspector.au_bars.compute_bar_rects()


def test_displayed_frame_matches_the_exported_row(workspace, open_paused, wait_until_qt, clip):
    review = open_paused(workspace.review, clip)
    rows = analyze_to_rows(clip)
    for index in (59, 3, 35, 24):
        review.player.seek_frame(index)
        wait_until_qt(lambda index=index: is_frame_displayed(review, index))
        expected = get_strengths(rows[index])  # rounded to 4 decimals
        assert review.display_state.face.strengths == pytest.approx(expected, abs=5.1e-5)
    review.player.step_frames(1)
    wait_until_qt(lambda: is_frame_displayed(review, 25))
    assert review.display_state.face is None
    assert np.ptp(review.display_state.displayed_frame.frame.image.to_rgb()) < 20


def test_keys_and_timeline_clicks_seek(window, open_paused, clip, qtbot):
    window.show_page("review")
    review = open_paused(window.workspace.review, clip)
    timeline = window.review.timeline
    review.player.seek_frame(0)
    review.display_state.toggle_au_selection(12)
    qtbot.keyClick(window, Qt.Key.Key_Right)
    assert review.player.frame_index == 1
    qtbot.keyClick(window, Qt.Key.Key_Right, Qt.KeyboardModifier.ControlModifier)
    assert review.player.frame_index == 35
    timeline.zoom_view(0.25)
    start_s, end_s = timeline.visible_range_s
    assert end_s - start_s == pytest.approx(0.5)
    assert start_s < 35 / 30 < end_s
    qtbot.mouseClick(timeline, Qt.MouseButton.LeftButton, pos=QPoint(timeline.width() - 3, 40))
    assert review.player.position_s == pytest.approx(end_s, abs=0.04)


def test_exported_files_equal_those_of_the_cli(
    workspace, open_paused, wait_until_qt, clip, tmp_path
):
    flags = ("points", "events", "summary", "elan", "video")
    options = ExportOptions(**dict.fromkeys(flags, True))
    review = open_paused(workspace.review, clip)
    workspace.export.export_review(review, tmp_path / "gui" / "a.csv", options)
    wait_until_qt(lambda: not workspace.export.is_running)
    run_wsau("clear-cache")
    run_wsau("analyze", clip, "-o", tmp_path / "cli" / "a.csv", *(f"--{flag}" for flag in flags))
    expected = read_files_without_dates(tmp_path / "cli")
    assert len(expected) == 6
    assert read_files_without_dates(tmp_path / "gui") == expected


def test_reopening_and_changing_baselines_use_the_cache(
    workspace, open_paused, wait_until_qt, tmp_path, monkeypatch
):
    frame = scenes.render_scene(
        scenes.create_smiling_person(x=170, width=150), scenes.create_neutral_person(x=490)
    )
    video = scenes.write_video(tmp_path / "pair.mp4", [frame] * 9)
    baseline_options = []
    for face_id, name in enumerate(("Anna", "Ben")):
        path = get_data_directory() / "resting faces" / f"{name}.wsau-rest"
        run_wsau("calibrate", video, "-o", path, "--face", face_id)
        baseline_options += ["--baseline", path, "--baseline-face", face_id]
    expected = analyze_to_rows(video, *baseline_options)
    monkeypatch.setattr(analyzer, "read_frames", None)  # a new analysis would fail

    review = open_paused(workspace.review, video)
    for face_id, name in enumerate(("Anna", "Ben")):
        review.display_state.select_face(face_id)
        assert review.baseline_selection.selected_name == ""
        review.baseline_selection.select_baseline(name)
        wait_until_qt(lambda: review.display_state.face and review.display_state.face.has_baseline)
    review.display_state.select_face(0)
    assert review.baseline_selection.selected_name == "Anna"
    assert review.display_state.face.has_baseline
    workspace.export.export_review(review, tmp_path / "a.csv", ExportOptions())
    wait_until_qt(lambda: not workspace.export.is_running)
    assert read_rows(tmp_path / "a.csv") == expected


def test_dropped_files_are_queued_and_an_invalid_one_does_not_stop_the_queue(
    window, wait_until_qt, clip, tmp_path, problems
):
    invalid_path = tmp_path / "bad.mp4"
    invalid_path.write_text("junk")
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path) for path in (invalid_path, clip, SAMPLE_IMAGE)])
    buttons = Qt.MouseButton.LeftButton
    modifiers = Qt.KeyboardModifier.NoModifier
    window.dropEvent(QDropEvent(QPoint(9, 9), Qt.DropAction.CopyAction, data, buttons, modifiers))
    window.dialogs.select_directory = lambda _: tmp_path / "out"
    window.export.start_button.click()
    wait_until_qt(lambda: problems)
    assert "1 had problems" in problems.pop()
    statuses = [window.export.queue_tree.topLevelItem(index).text(1) for index in range(3)]
    assert statuses == ["not a video, or damaged beyond reading", "Done", "Done"]
    assert len(read_rows(tmp_path / "out" / "clip.mp4.csv")) == 60


def test_invalid_file_or_model_is_reported_and_changes_nothing(
    window, wait_until_qt, tmp_path, problems
):
    banner_label = window.notification_banner.text_label
    for name in ("<b>bad.mp4", "bad.wsau"):
        (tmp_path / name).write_text("junk")
        window.open_source(tmp_path / name)
        wait_until_qt(lambda: problems)
        assert f"{name}: not a" in problems.pop()
        assert name in banner_label.text()
    assert banner_label.textFormat() == Qt.TextFormat.PlainText
    assert window.model_combo_box.value == "default"
    assert window.workspace.review.path is None


def test_rapid_source_and_model_switches_end_with_the_last(
    workspace, wait_until_qt, clip, qtbot, start_camera
):
    start_camera(workspace)
    for index, (path, model_key) in enumerate([(SAMPLE_IMAGE, "default"), (clip, "paper")] * 6):
        workspace.review.open(path)
        workspace.library.select_model(model_key)
        qtbot.wait(index * 4)  # so that each switch interrupts a different stage
    wait_until_qt(lambda: workspace.library.model_key == "paper" and workspace.review.is_finished)
    recording = workspace.review.analysis.recording
    assert len(recording) == 60
    assert (recording["scores"][0] >= 0).sum() == 5  # the paper model reports its top 5 AUs
    wait_until_qt(
        lambda: (
            workspace.live.display_state.face
            and workspace.live.display_state.face.present.sum() == 5
        )
    )


def test_withheld_aus_are_explained_and_hatched(window, wait_until_qt, tmp_path):
    frame = scenes.render_scene(scenes.add_occlusion(scenes.create_smiling_person(), "mouth"))
    window.open_source(scenes.write_video(tmp_path / "mask.mp4", [frame] * 10))
    review = window.workspace.review
    bars = window.review.inspector.au_bars
    wait_until_qt(lambda: review.is_finished and review.display_state.face)
    assert window.review.face_view.warning_text == "Mouth covered: some AUs are withheld"
    displayed_aus = set(bars.compute_bar_rects())
    assert displayed_aus
    assert displayed_aus <= {1, 2, 4, 5, 7, 43}

    assert count_hatched_pixels(window.review.timeline) == 0
    review.display_state.toggle_au_selection(12)
    assert count_hatched_pixels(window.review.timeline) > 100
    window.review.inspector.all_aus_checkbox.click()
    assert len(bars.compute_bar_rects()) == 21
    assert not bars.grab().isNull()


def test_video_stream_can_be_selected_and_a_faceless_one_is_flagged_on_export(
    window, wait_until_qt, tmp_path
):
    video = scenes.write_two_stream_video(tmp_path / "two.mkv")
    window.open_source(video)
    review = window.workspace.review
    combo_box = window.review.stream_combo_box
    wait_until_qt(lambda: combo_box.isVisible() and review.is_finished)
    assert combo_box.currentText() == "Video stream 0 (320x240)"
    assert review.analysis.face_ids == []
    combo_box.setCurrentIndex(1)
    combo_box.activated.emit(1)
    wait_until_qt(
        lambda: (
            review.display_state.face
            and review.display_state.displayed_frame.frame.image.width == 640
        )
    )

    window.export.add_inputs([video])
    window.dialogs.select_directory = lambda _: tmp_path / "out"
    window.export.start_button.click()
    wait_until_qt(lambda: not window.workspace.export.is_running)
    queue_item = window.export.queue_tree.topLevelItem(0)
    assert "no face was found" in queue_item.toolTip(1)
    assert queue_item.text(1) != "Done"
