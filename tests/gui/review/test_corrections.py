"""Editing corrections on the Review page, and their effect on every output."""

import shutil

import pandas as pd
import pympi
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QInputDialog

from tests.support import scenes, studies
from tests.support.commands import analyze_to_rows, read_rows, run_wsau
from tests.support.widgets import trigger_menu_action
from wsau_app import run_study
from wsau_app.core.paths import get_data_directory
from wsau_app.gui.manual import ManualDialog
from wsau_app.media.sources import Source
from wsau_app.recording.corrections import EXCLUDED_MARK, NOTE_MARK
from wsau_app.recording.corrections_file import load_corrections

LEFT_BUTTON = Qt.MouseButton.LeftButton


@pytest.fixture
def video(actor_videos, tmp_path):
    return shutil.copy(actor_videos[0], tmp_path / "a.mp4")


@pytest.fixture
def open_review(window, wait_until_qt):
    def open_paused(path):
        window.open_source(path)
        review = window.workspace.review
        wait_until_qt(
            lambda: review.path == path and review.is_finished and review.display_state.face
        )
        review.player.set_playing(False)
        return review

    return open_paused


def list_smiles(review):
    return [
        (round(event.onset_s, 1), round(event.offset_s, 1), event.corrected)
        for event in review.events
        if event.au == 12
    ]


def get_smile_lane_point(timeline, time_s):
    chart = timeline.chart
    row = chart.lane_aus.index(12) - timeline.scroll_bar.value()
    y = chart.lanes_top + (row + 0.5) * chart.lane_height
    return QPoint(int(chart.convert_time_to_x(time_s)), int(y))


def drag_in_smile_lane(qtbot, timeline, start_s, end_s):
    qtbot.mousePress(timeline, LEFT_BUTTON, pos=get_smile_lane_point(timeline, start_s))
    qtbot.mouseMove(timeline, get_smile_lane_point(timeline, end_s))
    qtbot.mouseRelease(timeline, LEFT_BUTTON, pos=get_smile_lane_point(timeline, end_s))


def submit_input_dialog(window, text):
    (dialog,) = (dialog for dialog in window.findChildren(QInputDialog) if dialog.isVisible())
    dialog.setTextValue(text)
    dialog.accept()


def test_added_trimmed_and_deleted_events_reach_every_output(
    window, open_review, video, qtbot, wait_until_qt, tmp_path
):
    uncorrected_rows = analyze_to_rows(video)
    review = open_review(video)
    timeline = window.review.timeline
    bar = window.review.correction_bar
    review.select_event_au(12)
    timeline.repaint()
    assert list_smiles(review) == [(1, 2, False), (4, 5, False)]
    drag_in_smile_lane(qtbot, timeline, 2, 1.5)
    wait_until_qt(lambda: list_smiles(review) == [(1, 1.5, True), (4, 5, False)])
    qtbot.mouseClick(timeline, LEFT_BUTTON, pos=get_smile_lane_point(timeline, 4.5))
    qtbot.keyClick(window, Qt.Key.Key_Delete)
    wait_until_qt(lambda: list_smiles(review) == [(1, 1.5, True)])
    drag_in_smile_lane(qtbot, timeline, 3.02, 3.49)
    qtbot.keyClick(window, Qt.Key.Key_A)
    wait_until_qt(lambda: list_smiles(review) == [(1, 1.5, True), (3, 3.5, True)])
    bar.undo_button.click()
    wait_until_qt(lambda: list_smiles(review) == [(1, 1.5, True)])
    bar.redo_button.click()
    trigger_menu_action(bar.face_button, "Name")
    submit_input_dialog(window, "=Ann <b>")
    review.corrections_editor.select_interval(5, 5.49)
    review.corrections_editor.add_mark(NOTE_MARK, "sneezes & <coughs>")

    run_wsau("clear-cache")
    options = ("--events", "--summary", "--elan", "--max-faces", 2)
    run_wsau("analyze", video, "-o", tmp_path / "a.csv", *options)
    assert read_rows(tmp_path / "a.csv") == uncorrected_rows
    events = [
        (row["onset_frame"], row["corrected"], row["face_name"])
        for row in read_rows(tmp_path / "a.events.csv")
        if row["au"] == "AU12"
    ]
    assert events == [("30", "1", "'=Ann <b>"), ("90", "1", "'=Ann <b>")]
    summary = pd.read_csv(tmp_path / "a.summary.csv").set_index("au")
    assert summary.corrected.sum() == 1
    assert summary.events["AU12"] == 2
    assert summary.share_of_time["AU12"] == pytest.approx(1 / 6, abs=0.01)
    eaf = pympi.Elan.Eaf(tmp_path / "a.eaf")
    assert eaf.get_annotation_data_for_tier("note") == [(5000, 5500, "sneezes & <coughs>")]
    smile_annotations = eaf.get_annotation_data_for_tier("face 0 AU12 Lip corner puller")
    assert smile_annotations[1] == (3000, 3500, "AU12 (corrected)")

    studies.write_bids_log(tmp_path / "log.tsv", (2.5, 1.4, "a"), (4, 1, "a"), (0, 0.9, "a"))
    results = run_study(studies.write_manifest(tmp_path / "s.csv", "a.mp4,1,,,log.tsv"))
    trials = pd.DataFrame(results.trials).query("au == 'AU12'")
    assert trials[["events", "corrected"]].values.tolist() == [[1, 1], [0, 1], [0, 0]]
    assert trials.mean_strength.iloc[1] > 0.5  # deleting an event does not change strengths
    assert "A coder corrected" in results.methods


def test_interval_can_be_a_baseline_a_trial_or_excluded(
    window, open_review, video, wait_until_qt, tmp_path
):
    run_wsau("analyze", video, "-o", tmp_path / "out")
    review = open_review(video)
    editor = review.corrections_editor
    bar = window.review.correction_bar
    editor.select_interval(0, 0.79)
    trigger_menu_action(bar.interval_button, "Rest")
    wait_until_qt(lambda: review.display_state.face and review.display_state.face.has_baseline)
    editor.select_interval(1, 1.99)
    trigger_menu_action(bar.interval_button, "Trial")
    submit_input_dialog(window, "joy")
    editor.select_interval(3, 6)
    trigger_menu_action(bar.interval_button, "Exclude")
    wait_until_qt(lambda: list_smiles(review) == [(1, 2, False)])

    rerun = run_wsau("analyze", video, "-o", tmp_path / "out", status=2)
    assert "before the latest corrections" in rerun.stderr
    run_wsau("analyze", video, "-o", tmp_path / "a.csv", "--summary")
    summary_row = read_rows(tmp_path / "a.summary.csv")[0]
    assert summary_row["measured_s"] == "3.0000"
    assert summary_row["baseline"] == "0-0.8 s"
    results = run_study(studies.write_manifest(tmp_path / "s.csv", "a.mp4,1"))
    (trial,) = pd.DataFrame(results.trials).query("au == 'AU12'").itertuples()
    assert trial.condition == "joy"
    assert trial.onset_s == 1
    assert trial.baseline == "0-0.8 s"
    assert results.quality["excluded_s"][0] == pytest.approx(3)
    assert results.quality["measured_share"][0] == pytest.approx(1)

    review.close()
    open_review(video)
    (exclusion,) = (
        mark for mark in window.review.timeline.chart.marks if mark.kind == EXCLUDED_MARK
    )
    editor.select_item(exclusion)
    bar.delete_button.click()
    wait_until_qt(lambda: list_smiles(review) == [(1, 2, False), (4, 5, False)])


def test_face_ids_merge_unless_they_share_a_frame(
    window, open_review, wait_until_qt, tmp_path, problems
):
    pair = scenes.create_smiling_person(x=150), scenes.create_neutral_person(x=480)
    # Mirrored and with swapped colour channels, so that the tracker gives it a new id.
    altered = {"head": scenes.get_smiling_head()[:, ::-1, ::-1].copy(), "x": 300, "y": 300}
    frames = [scenes.render_scene(*pair, background_level=150)] * 9
    frames += [scenes.render_scene(background_level=150)] * 3
    frames += [scenes.render_scene(altered, background_level=40)] * 9
    video = scenes.write_video(tmp_path / "a.mp4", frames)
    review = open_review(video)
    assert review.analysis.face_ids == [0, 1, 2]
    review.display_state.select_face(0)
    review.set_comparison_face(1)
    assert [face.face_id for face in window.review.timeline.chart.faces] == [0, 1]
    review.corrections_editor.merge_face(1)
    assert "Cannot merge faces 0 and 1" in problems.pop()
    review.corrections_editor.merge_face(2)
    wait_until_qt(lambda: review.analysis.face_ids == [0, 1])
    assert {row["face_id"] for row in analyze_to_rows(video)} == {"0", "1", ""}
    trigger_menu_action(window.review.correction_bar.face_button, "Separate")
    wait_until_qt(lambda: review.analysis.face_ids == [0, 1, 2])


def test_correction_is_not_applied_to_another_face_when_ids_change(open_review, tmp_path):
    small = scenes.create_neutral_person(x=480, width=70)
    large = scenes.create_smiling_person(x=170, width=170)
    frames = [scenes.render_scene(small, large)] * 36 + [scenes.render_scene(small)] * 4
    video = scenes.write_video(tmp_path / "a.mp4", frames)
    review = open_review(video)
    review.display_state.select_face(1)
    review.corrections_editor.set_person_name("Grace")
    options = ("--max-faces", 1, "--summary")
    result = run_wsau("analyze", video, "-o", tmp_path / "one.csv", *options, status=1)
    assert "'Grace' fit no face" in result.stderr
    assert {row["face_name"] for row in read_rows(tmp_path / "one.summary.csv")} == {""}


@pytest.mark.parametrize(
    "content", [b"{", b'{"version": 9}', None], ids=["malformed", "newer", "other video"]
)
def test_unusable_corrections_file_is_reported_and_not_overwritten(
    open_review, video, actor_videos, problems, content
):
    corrections_path = video.with_name("a.mp4.corrections.json")
    review = open_review(video)
    review.corrections_editor.set_person_name("Ann")
    review.close()
    if content:
        corrections_path.write_bytes(content)
    else:
        shutil.copy(actor_videos[1], video)
    original_content = corrections_path.read_bytes()
    open_review(video)
    assert corrections_path.name in problems.pop()
    review.corrections_editor.set_person_name("Ben")
    assert corrections_path.name in problems.pop()
    assert corrections_path.name in run_wsau("analyze", video, "-o", "-", status=1).stderr
    assert corrections_path.read_bytes() == original_content


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_edit_is_rejected_while_the_video_is_unreachable(
    open_review, actor_videos, tmp_path, problems, leaves_mount_point
):
    drive = tmp_path / "drive"
    drive.mkdir()
    video = shutil.copy(actor_videos[0], drive / "a.mp4")
    editor = open_review(video).corrections_editor
    editor.set_person_name("Ann")
    drive.rename(tmp_path / "unplugged")
    if leaves_mount_point:
        drive.mkdir()
    editor.select_interval(0, 1)
    editor.add_mark(EXCLUDED_MARK)
    assert f"{video}: is unreachable" in problems.pop()
    assert [path.parent.name for path in tmp_path.rglob("*.json")] == ["unplugged"]
    assert not (get_data_directory() / "corrections").exists()
    assert editor.history.can_undo

    (tmp_path / "unplugged").rename(drive)
    editor.select_interval(0, 1)
    editor.add_mark(EXCLUDED_MARK)
    saved = load_corrections(Source.from_file(video))
    assert [person.name for person in saved.people] == ["Ann"]
    assert [mark.kind for mark in saved.marks] == [EXCLUDED_MARK]


def test_timeline_expands_overlay_hides_and_figure_is_saved(
    window, open_review, video, qtbot, wait_until_qt, tmp_path
):
    open_review(video)
    timeline = window.review.timeline
    old_size = timeline.size()
    qtbot.keyClick(window, Qt.Key.Key_T)
    wait_until_qt(
        lambda: timeline.width() > old_size.width() and timeline.height() > old_size.height()
    )
    image_with_overlay = window.review.face_view.grab().toImage()
    qtbot.keyClick(window, Qt.Key.Key_H)
    assert window.review.face_view.grab().toImage() != image_with_overlay
    for name in ("t.svg", "t.png"):
        window.dialogs.select_save_path = lambda *_, name=name: tmp_path / name
        window.review.prompt_to_save_timeline()
    assert "AU12 Lip corner puller" in (tmp_path / "t.svg").read_text(encoding="utf-8")
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_banner_shows_one_problem_at_a_time_and_only_on_its_page(window):
    banner = window.notification_banner
    banner.show_problem("first")
    banner.show_problem("second")
    assert banner.text_label.text() == "second"
    window.show_page("train")
    assert banner.isHidden()
    window.show_page("live")
    banner.dismiss_button.click()
    assert banner.text_label.text() == "first"
    assert banner.isVisible()


def test_help_opens_the_manual_at_the_current_page(window, qtbot):
    window.show_page("export")
    qtbot.keyClick(window, Qt.Key.Key_F1)
    manual = window.findChild(ManualDialog)
    assert manual.browser.toPlainText().startswith("Export")
    manual.show_page("docs/export.md#a-persons-resting-face")
    assert manual.browser.textCursor().selectedText() == "A person's resting face"
