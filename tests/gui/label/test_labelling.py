"""Labelling images on the Label page, and saving the labels."""

import errno
import os
from pathlib import Path

import pytest
from PySide6.QtCore import Qt

from tests.support import scenes
from tests.support.commands import read_rows


@pytest.fixture
def directory(tmp_path):
    """Three unlabelled images (a smile, a neutral face, no face) and a smile labelled sad."""
    images = {
        "1.png": scenes.render_random_scene(scenes.create_smiling_person, 1),
        "2.png": scenes.render_random_scene(scenes.create_neutral_person, 2),
        "3.png": scenes.render_scene(),
        "sad/4.png": scenes.render_random_scene(scenes.create_smiling_person, 4),
    }
    for name, image in images.items():
        scenes.write_image(tmp_path / "faces" / name, image)
    return tmp_path / "faces"


@pytest.fixture
def label_state(window, directory, wait_until_qt):
    window.open_source(directory)
    wait_until_qt(lambda: len(window.workspace.label.predictions) == 4)
    return window.workspace.label


@pytest.fixture
def read_saved_labels(label_state, wait_until_qt):
    def read_column(column="expression"):
        wait_until_qt(lambda: not label_state.editor.has_unsaved_changes)
        rows = read_rows(label_state.editor.table_path)
        return {Path(row["path"]).name: row[column] for row in rows if row[column]}

    return read_column


def read_images(directory):
    return {path: path.read_bytes() for path in directory.rglob("*.png")}


def raise_read_only_error(*_):
    raise OSError(errno.EROFS, "Read-only file system")


def test_keys_label_advance_and_undo(window, read_saved_labels, directory, qtbot):
    original_images = read_images(directory)
    assert len(original_images) == 4
    grid = window.label.grid
    qtbot.keyClicks(grid, "47")
    assert read_saved_labels() == {"1.png": "happiness", "2.png": "neutral", "4.png": "sadness"}
    qtbot.keyClick(grid, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    qtbot.keyClicks(grid, "1")
    assert list(read_saved_labels().values()) == ["anger"] * 4
    for _ in range(2):
        qtbot.keyClick(grid, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert read_saved_labels() == {"1.png": "happiness", "4.png": "sadness"}
    window.label.redo()
    assert read_saved_labels() == {"1.png": "happiness", "2.png": "neutral", "4.png": "sadness"}
    assert read_images(directory) == original_images


def test_suggestion_becomes_a_label_only_when_accepted(
    window, label_state, read_saved_labels, directory, qtbot
):
    suggestions = [label_state.get_suggestion(index) for index in (0, 2, 3)]
    assert suggestions == ["happiness", "", "happiness"]
    assert label_state.predictions[2].exclusion_reason == "no face"
    assert label_state.count_labels() == {"": 3, "sadness": 1}
    assert not (directory / "labels.csv").exists()
    qtbot.keyClick(window.label.grid, Qt.Key.Key_Return)
    assert read_saved_labels() == {"1.png": "happiness", "4.png": "sadness"}


@pytest.mark.parametrize(
    ("filter_key", "expected_indices"),
    [("UNLABELLED", [0, 1, 2]), ("MISMATCHED", [3]), ("UNUSABLE", [2]), ("sadness", [3])],
)
def test_filter_lists_matching_samples(window, label_state, filter_key, expected_indices):
    combo_box = window.label.filter_combo_box
    combo_box.setCurrentIndex(combo_box.findData(filter_key))
    combo_box.activated.emit(0)
    assert window.label.grid.sample_indices == expected_indices


def test_subject_and_au_labels_are_saved(window, read_saved_labels, qtbot):
    sidebar = window.label.sidebar
    sidebar.subject_edit.setFocus()
    qtbot.keyClicks(sidebar.subject_edit, "p12")
    window.label.grid.select_next_sample()  # commits the text to the previous selection
    assert read_saved_labels("subject") == {"1.png": "p12"}
    for expected in ({"2.png": "1"}, {"2.png": "0"}, {}):
        sidebar.au_buttons[12].click()
        assert read_saved_labels("AU12") == expected


def test_opening_a_smaller_directory_resets_the_selection(
    window, label_state, wait_until_qt, tmp_path
):
    window.label.grid.selectAll()
    scenes.write_image(tmp_path / "small" / "a.png", scenes.render_scene())
    window.open_source(tmp_path / "small")
    wait_until_qt(lambda: len(label_state.samples) == 1)
    assert window.label.grid.selected_sample_indices == [0]


def test_external_edit_of_the_table_is_reloaded(
    window, label_state, read_saved_labels, wait_until_qt
):
    window.label.label_selection("fear")
    assert read_saved_labels()["1.png"] == "fear"
    table_path = label_state.editor.table_path
    table_path.write_text(table_path.read_text("utf-8").replace("sadness", "surprise"), "utf-8")
    window.label.label_selection("anger")
    wait_until_qt(
        lambda: label_state.count_labels() == {"fear": 1, "anger": 1, "surprise": 1, "": 1}
    )


def test_read_only_directory_disables_editing_until_the_table_is_moved(
    window, directory, wait_until_qt, tmp_path, monkeypatch
):
    original_touch = Path.touch

    def touch_file(path):
        if path.parent == directory:
            raise_read_only_error()
        original_touch(path)

    monkeypatch.setattr(Path, "touch", touch_file)
    label_state = window.workspace.label
    window.open_source(directory)
    wait_until_qt(window.label.read_only_banner.isVisible)
    window.label.label_selection("fear")
    assert label_state.count_labels() == {"": 3, "sadness": 1}

    table_path = tmp_path / "elsewhere" / "labels.csv"
    label_state.open(directory, table_path)
    wait_until_qt(lambda: label_state.can_edit)
    window.label.label_selection("fear")
    wait_until_qt(lambda: not label_state.editor.has_unsaved_changes)
    assert {"path": str(directory / "1.png"), "expression": "fear"} in read_rows(table_path)


def test_failed_save_blocks_closing_and_is_retried(
    window, read_saved_labels, wait_until_qt, problems, answer_dialog
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", raise_read_only_error)
        window.label.label_selection("fear")
        wait_until_qt(lambda: problems)
        assert "not saved yet" in problems.pop()
        assert not window.close()
        answer_dialog(window, "Cancel")
    assert read_saved_labels()["1.png"] == "fear"
