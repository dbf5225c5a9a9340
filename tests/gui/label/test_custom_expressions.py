"""Defining a custom expression on the Label page, training on it and displaying it."""

import json

import pytest
from PySide6.QtCore import Qt

from tests.support import scenes
from tests.support.commands import analyze_to_rows, run_wsau
from wsau_app import load_model
from wsau_app.gui.label.expression_dialog import ExpressionDialog


def create_closed_eye_smile(**placement):
    return {"head": scenes.paint_closed_eyes(scenes.get_smiling_head()), **placement}


@pytest.fixture
def directory(tmp_path):
    factories = {"Blissful": create_closed_eye_smile, "neutral": scenes.create_neutral_person}
    for label, create_person in factories.items():
        for seed in range(8):
            path = tmp_path / "faces" / label / f"{seed}.png"
            scenes.write_image(path, scenes.render_random_scene(create_person, seed))
    return tmp_path / "faces"


@pytest.fixture
def dialog(window, directory, wait_until_qt):
    window.open_source(directory)
    wait_until_qt(lambda: len(window.workspace.label.predictions) == 16)
    window.label.sidebar.add_expression_button.click()
    return window.findChild(ExpressionDialog)


def test_custom_expression_is_saved_trained_and_displayed(
    window, dialog, directory, wait_until_qt, tmp_path
):
    workspace = window.workspace
    dialog.name_combo_box.setCurrentIndex(0)  # the subdirectory name that has no definition
    dialog.detected_aus_button.click()
    assert dialog.au_checkboxes[12].isChecked()
    assert dialog.au_checkboxes[43].isChecked()
    dialog.add_button.click()
    wait_until_qt(lambda: "blissful" in workspace.label.knowledge.labels)
    workspace.train.start()
    wait_until_qt(lambda: workspace.train.result)

    model_path = tmp_path / "m.wsau"
    run_wsau("train", directory, "-o", model_path, "--start-from", "default")
    model = load_model(model_path)
    default_model = load_model()
    assert model.weights == pytest.approx(workspace.train.result.training_result.model.weights)
    assert model.aus == default_model.aus
    assert {*model.knowledge.labels} == {*default_model.knowledge.labels, "blissful"}
    image_paths = [
        scenes.write_image(tmp_path / f"{index}.png", scenes.render_random_scene(create_person, 50))
        for index, create_person in enumerate(
            (create_closed_eye_smile, scenes.create_smiling_person)
        )
    ]
    rows = analyze_to_rows(*image_paths, "--model", model_path, "--expressions")
    assert [row["expression"] for row in rows] == ["blissful", "happiness"]

    model_key = workspace.train.result.model_key
    workspace.library.select_model(model_key)
    wait_until_qt(lambda: workspace.library.model_key == model_key)
    window.open_source(image_paths[0])
    wait_until_qt(lambda: workspace.review.display_state.face)
    tags = window.review.face_view.format_face_tags(workspace.review.display_state.face)
    assert tags == "looks like blissful"


def test_preset_expression_can_be_added_and_removed(window, dialog, directory, wait_until_qt):
    label_state = window.workspace.label
    dialog.name_combo_box.setCurrentText("Contempt")
    dialog.add_button.click()
    wait_until_qt(lambda: label_state.custom_expressions)
    saved = json.loads((directory / "expressions.json").read_text())
    assert saved["version"] == 1
    assert list(saved["expressions"]["contempt"]) == ["AU12", "AU14"]
    second_dialog = ExpressionDialog(window, label_state, [])
    second_dialog.name_combo_box.setCurrentText("contempt")
    second_dialog.remove_button.click()
    wait_until_qt(lambda: not label_state.custom_expressions)


@pytest.mark.parametrize("name", ["Happy", "rest", "a/b", "votes", ""])
def test_reserved_or_invalid_name_is_rejected(dialog, name):
    dialog.au_checkboxes[4].setChecked(True)
    dialog.name_combo_box.setCurrentText(name)
    assert not dialog.add_button.isEnabled()
    assert bool(dialog.problem_label.text()) == bool(name)  # an empty name needs no message


def test_image_can_be_labelled_while_previewed(window, directory, wait_until_qt, qtbot):
    grid = window.label.grid
    preview = window.label.preview
    window.open_source(directory)
    wait_until_qt(lambda: grid.selected_sample_indices)
    qtbot.keyClick(grid, Qt.Key.Key_Space)
    wait_until_qt(lambda: preview.image.width() == 320)
    qtbot.keyClicks(grid, "1")
    assert window.workspace.label.samples[0].expression == "anger"
    assert preview.isVisible()
    qtbot.keyClick(grid, Qt.Key.Key_Escape)
    assert not preview.isVisible()
