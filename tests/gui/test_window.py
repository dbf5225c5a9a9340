"""End-to-end tests of the main window."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog

from tests.support import scenes
from tests.support.commands import WSAU_COMMAND, read_rows, run_wsau, run_wsau_process, wait_until
from wsau_app.core.options import ExportOptions
from wsau_app.gui.app import create_window
from wsau_app.gui.shared.theme import theme

IMPORT_CHECK_SCRIPT = """
import sys
from wsau_app.gui.app import QApplication, create_window
app = QApplication([])
window = create_window()
window.show()
app.processEvents()
print("ai_edge_litert" in sys.modules)
window.close()
"""


def copy_environment_without(*names):
    return {name: value for name, value in os.environ.items() if name not in names}


def test_label_train_live_export_workflow_matches_the_cli(
    window, start_camera, wait_until_qt, click_button, qtbot, clip, tmp_path
):
    workspace = window.workspace
    image_directory = tmp_path / "faces"
    for index in range(12):
        create_person = scenes.create_neutral_person if index % 2 else scenes.create_smiling_person
        image = scenes.render_random_scene(create_person, index)
        scenes.write_image(image_directory / f"{index}.png", image)
    window.open_source(image_directory)
    wait_until_qt(window.label.grid.isVisible)
    qtbot.keyClicks(window.label.grid, "47" * 6)

    qtbot.keyClick(window, Qt.Key.Key_4, Qt.KeyboardModifier.ControlModifier)
    assert window.current_page == "train"
    warnings = window.train.warnings_label.text()
    assert "no pictures of anger, disgust, fear, sadness or surprise" in warnings
    window.train.train_button.click()
    wait_until_qt(window.train.result_panel.isVisible)
    training = workspace.train.result
    assert workspace.train.losses[-1] < workspace.train.losses[0]
    assert window.train.result_panel.metric_labels["rank_agreement"][1].text().endswith("%")

    start_camera(workspace)
    window.train.result_panel.use_button.click()
    expected_sha256 = training.training_result.model.sha256
    wait_until_qt(
        lambda: workspace.live.display_state.displayed_frame.model.sha256 == expected_sha256
    )
    assert window.current_page == "live"

    gui_table = tmp_path / "gui.csv"
    window.open_source(clip)
    wait_until_qt(window.review.export_button.isEnabled)
    window.dialogs.select_save_path = lambda *_: gui_table
    window.review.export_button.click()
    click_button(window.review.findChild(QDialog), "Save as…")
    wait_until_qt(gui_table.exists)

    cli_model = tmp_path / "model"
    cli_table = tmp_path / "cli.csv"
    run_wsau("train", image_directory, "-o", cli_model, "--start-from", "default")
    for model in (training.model_key, cli_model):
        run_wsau("analyze", clip, "-o", cli_table, "--model", model, "--overwrite")
        assert cli_table.read_bytes() == gui_table.read_bytes()


def test_each_training_saves_a_model_unless_cancelled(workspace, labelled_directory, wait_until_qt):
    workspace.label.open(labelled_directory)
    wait_until_qt(lambda: workspace.label.editor)
    workspace.train.start()
    workspace.train.cancel()
    trained_keys = []
    for _ in range(2):
        workspace.train.start()
        wait_until_qt(lambda: workspace.train.result)
        trained_keys.append(workspace.train.result.model_key)
    wait_until_qt(lambda: trained_keys[-1] in workspace.library.model_keys)
    assert sorted(workspace.library.model_keys) == sorted(["default", "paper", *trained_keys])


def test_quitting_during_tasks_saves_user_data_and_removes_partial_exports(
    window, start_camera, answer_dialog, wait_until_qt, labelled_directory, tmp_path
):
    workspace = window.workspace
    output_directory = tmp_path / "output"
    frame = scenes.render_random_scene(scenes.create_smiling_person, 0)
    video = scenes.write_video(tmp_path / "long.mp4", [frame] * 1500)
    window.open_source(labelled_directory)
    start_camera(workspace)
    workspace.live.start_recording(tmp_path / "live.csv", ExportOptions(), with_video=True)
    workspace.review.open(video)
    workspace.export.set_inputs([video])
    workspace.export.run_queue(output_directory, ExportOptions(video=True), baseline_name="")
    wait_until_qt(
        lambda: workspace.export.progress and (tmp_path / "live.camera.partial.mp4").exists()
    )
    workspace.train.start()
    window.label.label_selection("fear")

    assert not window.close()
    answer_dialog(window, "Quit anyway")
    assert not window.isVisible()
    assert os.listdir(output_directory) == []
    assert read_rows(tmp_path / "live.csv")
    assert "fear" in (labelled_directory / "labels.csv").read_text(encoding="utf-8")


def test_preferences_and_recent_paths_persist(window, wait_until_qt, clip, qtbot):
    window.open_source(clip)
    window.workspace.library.select_model("paper")
    window.live.inspector.all_aus_checkbox.click()
    wait_until_qt(
        lambda: window.model_combo_box.value == "paper" and window.current_page == "review"
    )
    window.close()

    new_window = create_window()
    qtbot.addWidget(new_window)
    wait_until_qt(lambda: new_window.model_combo_box.value == "paper")
    assert new_window.live.inspector.all_aus_checkbox.isChecked()
    assert new_window.workspace.preferences.recent_paths == [str(clip)]


@pytest.mark.parametrize(("theme_name", "is_light"), [("light", True), ("dark", False)])
def test_every_page_fits_1280_by_720_in_both_themes(
    window, wait_until_qt, clip, theme_name, is_light
):
    theme.apply(theme_name)
    window.resize(1280, 680)  # 40 pixels are reserved for the title bar
    window.open_source(clip)
    wait_until_qt(lambda: window.workspace.review.display_state.face)
    scroll_area = window.centralWidget()
    assert len(window.pages) == 6
    for name in window.pages:
        window.show_page(name)
        QApplication.processEvents()  # applies the pending layout requests
        lightness = window.grab().toImage().pixelColor(20, 600).lightness()
        assert (lightness > 128) == is_light
        assert scroll_area.widget().size() == scroll_area.size()


@pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
def test_window_opens_on_an_x_display_and_exits_on_sigterm(clip):
    # Without -noreset, the server resets each time that xdotool disconnects.
    server_command = ["Xvfb", "-displayfd", "1", "-noreset"]
    search_command = ["xdotool", "search", "--onlyvisible", "--name", "^wsau$"]
    app_command = [*WSAU_COMMAND, "gui", clip]
    environment = copy_environment_without("QT_QPA_PLATFORM", "WAYLAND_DISPLAY")

    def is_window_visible():
        return subprocess.call(search_command, env=environment) == 0

    with subprocess.Popen(server_command, stdout=subprocess.PIPE, text=True) as server:
        try:
            environment["DISPLAY"] = f":{server.stdout.readline().strip()}"
            with subprocess.Popen(app_command, env=environment, stderr=subprocess.PIPE) as app:
                wait_until(lambda: app.poll() is not None or is_window_visible())
                was_running = app.poll() is None
                app.send_signal(signal.SIGTERM)
                _, stderr = app.communicate(timeout=30)
                assert stderr == b""
                assert was_running
                assert app.returncode == 0
        finally:
            server.terminate()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")
def test_missing_display_is_reported():
    environment = copy_environment_without("QT_QPA_PLATFORM", "DISPLAY", "WAYLAND_DISPLAY")
    result = run_wsau_process(env=environment)
    assert result.returncode == 1
    assert result.stderr.startswith("wsau: there is no display")


def test_window_is_shown_before_litert_is_imported():
    output = subprocess.check_output([sys.executable, "-c", IMPORT_CHECK_SCRIPT], text=True)
    assert output.strip() == "False"


def test_gui_and_cli_training_exclude_the_same_samples(
    workspace, labelled_directory, wait_until_qt, tmp_path
):
    lines = ["path,expression", "Happy/0.png,happiness", "Happy/0.png,anger", "missing.png,sad"]
    (labelled_directory / "labels.csv").write_text("\n".join(lines))
    workspace.label.open(labelled_directory)
    wait_until_qt(lambda: len(workspace.label.predictions) == 13)
    reasons = [prediction.exclusion_reason for prediction in workspace.label.predictions.values()]
    assert reasons.count("unreadable") == 1

    workspace.train.start()
    wait_until_qt(lambda: workspace.train.result)
    model, exclusions, _ = workspace.train.result.training_result
    assert model.training["faces"] == 11
    assert model.training["expressions"]["anger"] == 0

    cli_result = run_wsau(
        "train", labelled_directory, "-o", tmp_path / "model", "--start-from", "default", status=1
    )
    assert len(exclusions.format_lines()) == 2
    for line in exclusions.format_lines():
        assert f"Left out: {line}" in cli_result.stderr
