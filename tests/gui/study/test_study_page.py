"""The Study page, and its interaction with the Review and Export pages."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from PySide6.QtWidgets import QDialog

from tests.support import studies
from tests.support.commands import read_rows, run_wsau
from tests.support.widgets import trigger_menu_action
from wsau_app import ExportOptions, run_study
from wsau_app.core.paths import get_data_directory
from wsau_app.gui.study.log_dialog import LogDialog
from wsau_app.learning.model import compute_strengths


@pytest.fixture
def study(window, wait_until_qt, actor_videos, tmp_path):
    """The window's `StudyState`, after a directory of three videos was dropped on the page."""
    for video in actor_videos:
        shutil.copy(video, tmp_path)
    window.show_page("study")
    window.study.handle_drop([tmp_path])
    wait_until_qt(lambda: window.workspace.study.rows)
    return window.workspace.study


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_study_built_in_the_window_gives_the_command_line_results(
    window, study, wait_until_qt, tmp_path
):
    page = window.study
    assert [row.participant for row in study.rows] == ["P1", "P2", "P3"]
    (tmp_path / "data").mkdir()
    logs = [
        studies.write_psychopy_log(
            tmp_path / "data" / f"P{n}_exp.csv", (n + 11, 1, "joy"), (n + 13, 1, "calm")
        )
        for n in (3, 1, 2)
    ]
    window.dialogs.select_files = lambda *_: logs
    trigger_menu_action(page.logs_button, "by Name")
    wait_until_qt(lambda: window.findChild(LogDialog))
    dialog = window.findChild(LogDialog)
    assert dialog.summary_label.text() == "2 trials: 1 joy, 1 calm"
    dialog.done(QDialog.DialogCode.Accepted)
    for index in range(3):
        study.set_first_trial(study.rows[index], 1)
    page.manifest_editor.selectAll()
    page.manifest_editor.item(0, 3).setText("0-0.8")
    wait_until_qt(lambda: study.rows[2]["rest"])
    page.manifest_editor.item(0, 1).setText("007")
    wait_until_qt(lambda: study.rows[0].participant == "007")

    page.run_button.click()
    wait_until_qt(lambda: study.results)
    assert page.tabs.tabText(page.tabs.currentIndex()) == "Quality"
    notices = []
    study.notice_posted.connect(notices.append)
    window.dialogs.select_directory = lambda _: tmp_path / "window"
    page.export_button.click()
    wait_until_qt(lambda: notices)
    run_wsau("study", tmp_path / "study.csv", "-o", tmp_path / "command")
    assert read_files(tmp_path / "window") == read_files(tmp_path / "command")
    rows = [row for row in read_rows(tmp_path / "window" / "trials.csv") if row["au"] == "AU12"]
    assert [row["participant"] for row in rows] == ["007", "007", "P2", "P2", "P3", "P3"]
    assert [row["events"] for row in rows] == ["1", "0"] * 3

    study.add_person(study.rows[0])
    assert study.results is None
    assert page.tabs.count() == 1
    assert read_rows(tmp_path / "study.csv")[1]["start_s"] == "11.000"


def test_an_externally_changed_manifest_is_not_overwritten(
    study, wait_until_qt, tmp_path, problems
):
    study.add_variable("group")
    expected = studies.write_manifest(tmp_path / "study.csv", "P1_task.mp4,external").read_bytes()
    study.set_cells(study.rows, {"group": "a"})
    assert "changed elsewhere" in problems.pop()
    wait_until_qt(lambda: len(study.rows) == 1)
    assert (tmp_path / "study.csv").read_bytes() == expected


def test_a_baseline_shared_by_several_recordings_needs_confirmation(
    window, study, wait_until_qt, answer_dialog, actor_videos, tmp_path
):
    baseline_path = get_data_directory() / "resting faces" / "Ann.wsau-rest"
    run_wsau("calibrate", actor_videos[0], "-o", baseline_path, "--end", 0.5)
    window.workspace.library.refresh()
    study.set_cells(study.rows, {"rest": baseline_path})
    window.study.run_button.click()
    answer_dialog(window, "Cancel")
    assert study.progress is None
    assert study.results is None

    output_directory = tmp_path / "out"
    window.export.add_inputs([tmp_path])
    wait_until_qt(lambda: window.export.queue_tree.topLevelItemCount() == len(actor_videos))
    wait_until_qt(lambda: window.workspace.library.baseline_names)
    window.export.baseline_combo_box.show_baseline("Ann")
    window.export.form.flag_checkboxes["summary"].click()
    window.dialogs.select_directory = lambda _: output_directory
    window.export.start_button.click()
    answer_dialog(window, "this person")
    wait_until_qt(lambda: not window.workspace.export.is_running)
    summary_rows = read_rows(output_directory / "P2_task.mp4.summary.csv")
    assert summary_rows[0]["baseline"] == baseline_path.name
    assert baseline_path.name in (output_directory / "P2_task.mp4.wsau.json").read_text()


@pytest.mark.parametrize("baseline", ["1.1-1.9", "smile.wsau-rest"])
def test_review_uses_the_baseline_of_the_manifest(
    window, wait_until_qt, actor_videos, tmp_path, baseline
):
    """The baseline is the smile itself, so it decides whether there are AU12 events."""
    video = shutil.copy(actor_videos[0], tmp_path / "a.mp4")
    run_wsau("calibrate", video, "--start", 1.1, "--end", 1.9, "-o", tmp_path / "smile.wsau-rest")
    manifest = studies.write_manifest(tmp_path / "study.csv", f"a.mp4,A,,{baseline}")
    trials = pd.DataFrame(run_study(manifest).trials).set_index("au")
    window.open_source(manifest)
    wait_until_qt(lambda: window.workspace.study.rows)
    window.study.manifest_editor.cellDoubleClicked.emit(0, 0)
    review = window.workspace.review
    wait_until_qt(lambda: review.is_finished and review.display_state.face)
    au12_index = review.analysis.recording.aus.index(12)
    strengths = compute_strengths(review.analysis.recording["scores"][:, au12_index])
    assert strengths.mean() == pytest.approx(trials.mean_strength["AU12"], abs=1e-3)
    assert [event for event in review.events if event.au == 12] == []
    assert baseline in window.review.baseline_combo_box.currentText()

    window.workspace.export.export_review(review, tmp_path / "a.csv", ExportOptions())
    wait_until_qt((tmp_path / "a.csv").exists)
    assert pd.read_csv(tmp_path / "a.csv").AU12.to_numpy() == pytest.approx(strengths, abs=1e-4)


def test_the_window_starts_without_importing_pandas():
    code = """
import sys
from wsau_app.gui.app import QApplication, create_window

app = QApplication([])
window = create_window()
window.show()
window.show_page("study")
app.processEvents()
window.close()
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
