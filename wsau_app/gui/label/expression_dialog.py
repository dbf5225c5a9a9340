"""The dialog that adds, changes or removes a directory's custom expression."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QGridLayout, QWidget

from wsau_app.core.facs import format_au, get_action_unit
from wsau_app.datasets.custom_expressions import describe_name_error, load_preset_expressions
from wsau_app.gui.label.state import LabelState
from wsau_app.gui.shared.controls import (
    STRETCH,
    create_button,
    create_column,
    create_form_row,
    create_label,
    create_row,
    create_scroll_area,
)
from wsau_app.learning.knowledge import (
    TYPICAL_AU_INTERVAL,
    ProbabilityInterval,
    normalize_expression_name,
)

_MAX_UNDEFINED_NAMES = 20


class ExpressionDialog(QDialog):
    def __init__(
        self, parent: QWidget, label_state: LabelState, selected_indices: list[int]
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("An expression of your own")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(700, 720)
        self._label_state = label_state
        self._selected_indices = selected_indices
        self._definitions = {**load_preset_expressions(), **label_state.custom_expressions}
        self._au_intervals: dict[int, ProbabilityInterval] = {}
        # Labels in use that have no definition, such as a subdirectory `confused`, come first.
        undefined = sorted({*label_state.count_labels()} - {"", *label_state.knowledge.labels})
        names = [
            *undefined[:_MAX_UNDEFINED_NAMES],
            *label_state.custom_expressions,
            *self._definitions,
        ]
        self.name_combo_box = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        self.name_combo_box.addItems(list(dict.fromkeys(names)))
        self.name_combo_box.setCurrentText("")
        if line_edit := self.name_combo_box.lineEdit():
            line_edit.setPlaceholderText("Type a name, or choose a ready-made one")
        self.au_checkboxes = {
            au: QCheckBox(f"{format_au(au)} {get_action_unit(au).name}") for au in label_state.aus
        }
        au_grid = QGridLayout()
        for row, (au, checkbox) in enumerate(self.au_checkboxes.items()):
            au_grid.addWidget(checkbox, row, 0)
            au_grid.addWidget(create_label(get_action_unit(au).description, "muted"), row, 1)
            checkbox.toggled.connect(self._update_controls)
        self.detected_aus_button = create_button("", self._select_detected_aus)
        self.problem_label = create_label(role="warning", wrap=True)
        self.remove_button = create_button("Remove", lambda: self._save_definition({}))
        self.add_button = create_button(
            "Add", lambda: self._save_definition(self._get_checked_intervals()), "primary"
        )
        self.add_button.setDefault(True)
        instruction_label = create_label("Tick the action units that it usually shows.")
        cancel_button = create_button("Cancel", self.reject)
        layout = create_column(
            create_form_row("Name", self.name_combo_box),
            create_row(instruction_label, STRETCH, self.detected_aus_button),
            (create_scroll_area(au_grid), 1),
            self.problem_label,
            create_row(self.remove_button, STRETCH, cancel_button, self.add_button),
            spacing=12,
        )
        layout.setContentsMargins(18, 18, 18, 18)
        self.setLayout(layout)
        self.name_combo_box.currentTextChanged.connect(self._handle_name_change)
        label_state.predictions_updated.connect(self._update_controls)
        self._update_controls()

    @property
    def _name(self) -> str:
        return normalize_expression_name(self.name_combo_box.currentText())

    def _list_example_indices(self) -> list[int]:
        """Return the usable samples among those labelled `_name`, or else among the selected."""
        name = self._name
        predictions = self._label_state.predictions
        labelled_indices = [
            index
            for index, sample in enumerate(self._label_state.samples)
            if name and sample.expression == name
        ]
        return [
            index
            for index in labelled_indices or self._selected_indices
            if index in predictions and not predictions[index].exclusion_reason
        ]

    def _handle_name_change(self) -> None:
        # Load the new name's definition, or clear the AUs that were loaded for another name.
        if self._name in self._definitions or self._au_intervals in self._definitions.values():
            self._set_au_intervals(dict(self._definitions.get(self._name, {})))
        self._update_controls()

    def _select_detected_aus(self) -> None:
        indices = self._list_example_indices()
        self._set_au_intervals(self._label_state.estimate_au_intervals(indices))
        if not self._au_intervals:
            self.problem_label.setText("wsau sees no action unit in a third of these pictures.")

    def _set_au_intervals(self, au_intervals: dict[int, ProbabilityInterval]) -> None:
        self._au_intervals = au_intervals
        for au, checkbox in self.au_checkboxes.items():
            checkbox.setChecked(au in au_intervals)

    def _get_checked_intervals(self) -> dict[int, ProbabilityInterval]:
        return {
            au: self._au_intervals.get(au, TYPICAL_AU_INTERVAL)
            for au, checkbox in self.au_checkboxes.items()
            if checkbox.isChecked()
        }

    def _update_controls(self, *_: object) -> None:
        name = self._name
        built_in_labels = self._label_state.built_in_knowledge.labels
        problem = describe_name_error(name, built_in_labels) if name else ""
        self.problem_label.setText(problem)
        image_count = len(self._list_example_indices())
        noun = "picture" if image_count == 1 else "pictures"
        self.detected_aus_button.setText(f"Tick those that wsau sees in {image_count:,} {noun}")
        self.detected_aus_button.setEnabled(image_count > 0)
        is_defined = name in self._label_state.custom_expressions
        self.remove_button.setVisible(is_defined)
        self.add_button.setText("Change" if is_defined else "Add")
        self.add_button.setEnabled(bool(name and not problem and self._get_checked_intervals()))

    def _save_definition(self, au_intervals: dict[int, ProbabilityInterval]) -> None:
        self._label_state.define_expression(self._name, au_intervals)
        self.accept()
