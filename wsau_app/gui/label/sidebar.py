"""The Label page's sidebar: each expression's key and count, and the selection's details."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtGui import QColor, QIcon, QPixmap
from PySide6.QtWidgets import QGridLayout, QLabel, QLineEdit, QScrollArea, QWidget

from wsau_app.core.facs import ACTION_UNITS, BLINK, SPEECH, format_au, get_action_unit
from wsau_app.gui.label.expression_dialog import ExpressionDialog
from wsau_app.gui.label.image_grid import ImageGrid, get_expression_colour
from wsau_app.gui.label.state import LabelState
from wsau_app.gui.shared.controls import (
    STRETCH,
    create_button,
    create_column,
    create_group,
    create_label,
    create_panel,
    create_persistent_checkbox,
    create_row,
    set_role,
)
from wsau_app.gui.shared.preferences import Preferences

LABEL_KEYS = "123456789"
_AU_BUTTONS_PER_ROW = 8
# These map an AU label, which is None while it is unknown.
_AU_LABEL_STYLES = {None: "unknown", True: "present", False: "absent"}
_AU_LABEL_SIGNS = {None: "", True: "+", False: "-"}
_NEXT_AU_LABEL = {None: True, True: False, False: None}


class LabelSidebar(QWidget):
    def __init__(
        self,
        label_state: LabelState,
        grid: ImageGrid,
        preferences: Preferences,
        label_selection: Callable[[str], None],
        accept_suggestions: Callable[[], None],
    ) -> None:
        super().__init__()
        self.setFixedWidth(272)
        self._label_state = label_state
        self._grid = grid
        self._label_selection = label_selection
        self._count_labels: dict[str, QLabel] = {}
        self._expression_list = QScrollArea(widgetResizable=True)
        self._expression_list.setFrameShape(QScrollArea.Shape.NoFrame)
        self._expression_list.setStyleSheet(
            "QScrollArea, QScrollArea > QWidget > QFrame { background: transparent }"
        )
        self.auto_advance_switch = create_persistent_checkbox(
            "Move on after labelling", preferences, "label/advance", default=True
        )
        self._selection_heading = create_label(role="heading")
        self.subject_edit = QLineEdit(placeholderText="Subject id (optional)")
        self.subject_edit.editingFinished.connect(self._commit_subject)
        self._displayed_indices: list[int] = []
        """The samples whose details are displayed: the selection at the last update."""
        au_grid = QGridLayout()
        au_grid.setSpacing(3)
        self.au_buttons = {
            au: create_button(
                str(au),
                partial(self._cycle_au_label, au),
                "chip",
                f"{format_au(au)} {get_action_unit(au).name}",
            )
            for au in ACTION_UNITS
            if au not in (BLINK, SPEECH)
        }
        for index, button in enumerate(self.au_buttons.values()):
            au_grid.addWidget(button, *divmod(index, _AU_BUTTONS_PER_ROW))
        self._accept_button = create_button("Accept suggestion (Enter)", accept_suggestions)
        hint_label = create_label(
            "AU marks (optional): click for present, again for absent, again for unknown.",
            "muted",
            wrap=True,
        )
        self._details_panel = create_panel(
            create_column(
                self._selection_heading, self._accept_button, self.subject_edit, hint_label, au_grid
            )
        )
        self.add_expression_button = create_button(
            "Add…",
            lambda: ExpressionDialog(self, label_state, grid.selected_sample_indices).open(),
            tooltip="Add an expression of your own, or change one",
        )
        heading_row = create_row(
            create_label("Expressions", "heading"), STRETCH, self.add_expression_button
        )
        expressions_column = create_column(
            heading_row, (self._expression_list, 1), self.auto_advance_switch, spacing=6
        )
        expressions_panel = create_panel(expressions_column)
        self.setLayout(create_column((expressions_panel, 1), self._details_panel, spacing=10))

        label_state.opened.connect(self._populate_expression_list)
        selection_changed = grid.selectionModel().selectionChanged
        for signal in (label_state.edited, label_state.sample_added, selection_changed):
            signal.connect(self._update_controls)
        label_state.predictions_updated.connect(self._update_accept_button)
        self._populate_expression_list()

    def _populate_expression_list(self) -> None:
        self.subject_edit.setModified(False)  # its text was typed for the previous samples
        self._count_labels = {}
        state = self._label_state
        key_by_label = dict(zip(state.labels, LABEL_KEYS, strict=False)) | {"": "0"}
        rows = []
        for expression in (*state.labels, ""):
            key = key_by_label.get(expression, " ")
            text = f" {key}   {expression.capitalize() or 'No label'}"
            button = create_button(text, partial(self._label_selection, expression), "row")
            colour = get_expression_colour(state, expression) if expression else "transparent"
            swatch = QPixmap(4, 14)
            swatch.fill(QColor(colour))
            button.setIcon(QIcon(swatch))
            button.setIconSize(QSize(4, 14))
            self._count_labels[expression] = create_label(role="muted")
            rows.append(create_row((button, 1), self._count_labels[expression]))
        self._expression_list.setWidget(create_group(create_column(*rows, STRETCH, spacing=1)))
        self._update_controls()

    def _update_controls(self, *_: object) -> None:
        state = self._label_state
        counts = state.count_labels()
        for expression, count_label in self._count_labels.items():
            count_label.setText(f"{counts[expression]:,}")
        self._commit_subject()
        self._displayed_indices = self._grid.selected_sample_indices
        samples = [state.samples[index] for index in self._displayed_indices]
        self._selection_heading.setText(f"{len(samples):,} selected")
        self.add_expression_button.setEnabled(state.can_edit)
        self._details_panel.setEnabled(bool(samples) and state.can_edit)
        subjects = {sample.subject for sample in samples}
        self.subject_edit.setText(subjects.pop() if len(subjects) == 1 else "")
        for au, button in self.au_buttons.items():
            au_label = self._get_common_au_label(au)
            set_role(button, _AU_LABEL_STYLES[au_label], "mark")
            button.setText(f"{au}{_AU_LABEL_SIGNS[au_label]}")
        self._update_accept_button()

    def _update_accept_button(self) -> None:
        suggestions = map(self._label_state.get_suggestion, self._displayed_indices)
        self._accept_button.setEnabled(any(suggestions))

    def _get_common_au_label(self, au: int) -> bool | None:
        """Return the label that every displayed sample has for `au`, or None if they differ."""
        samples = self._label_state.samples
        labels = (samples[index].aus.get(au) for index in self._displayed_indices)
        first = next(labels, None)
        return first if first is not None and all(label == first for label in labels) else None

    def _cycle_au_label(self, au: int) -> None:
        next_label = _NEXT_AU_LABEL[self._get_common_au_label(au)]
        self._label_state.set_au_label(self._grid.selected_sample_indices, au, next_label)

    def _commit_subject(self) -> None:
        """Apply the typed subject id to the samples that were selected while it was typed."""
        if self.subject_edit.isModified():
            self.subject_edit.setModified(False)
            self._label_state.set_subject(self._displayed_indices, self.subject_edit.text())
            self._grid.setFocus()
