"""The Label page: a directory's images, labelled with one key per expression."""

from collections.abc import Callable

from PySide6.QtWidgets import QInputDialog, QStackedWidget

from wsau_app.datasets.label_table import LABELS_FILE_NAME
from wsau_app.gui.label.image_grid import ImageGrid
from wsau_app.gui.label.preview import ImagePreview
from wsau_app.gui.label.sidebar import LABEL_KEYS, LabelSidebar
from wsau_app.gui.shared.controls import (
    ValueComboBox,
    create_button,
    create_column,
    create_group,
    create_label,
    create_panel,
    create_row,
    make_shrinkable,
)
from wsau_app.gui.shared.dialogs import FileDialogs
from wsau_app.gui.shared.messages import EmptyState
from wsau_app.gui.workspace import Workspace

# Labels are lowercase, so these keys cannot collide with one.
_FILTERS = {
    "ALL": "All pictures",
    "UNLABELLED": "Not labelled",
    "MISMATCHED": "Doubted labels",
    "UNUSABLE": "No usable face",
}
_CLEAR_KEYS = "0\b\x7f"  # 0, Backspace and Delete
_ENTER_KEYS = "\r\n\x03"  # the last is the keypad's Enter on macOS
_ESCAPE_KEY = "\x1b"


class LabelPage(QStackedWidget):
    def __init__(
        self,
        workspace: Workspace,
        dialogs: FileDialogs,
        open_directory: Callable[[], None],
        start_capture: Callable[[str], None],
    ) -> None:
        """`start_capture` takes the subject id for a guided capture."""
        super().__init__()
        state = workspace.label
        self._state = state
        self._dialogs = dialogs
        self._start_capture = start_capture
        empty_state = EmptyState(
            "label",
            "Label pictures by expression",
            "Open a folder of pictures, or an empty one to fill from your camera. Subfolder names "
            "become the first labels. Your pictures are never moved or changed.",
            create_button("Open a folder…", open_directory, "primary"),
        )
        self.grid = ImageGrid(state, workspace.thumbnails)
        self.preview = ImagePreview(self.grid, state, workspace.tasks)
        self.sidebar = LabelSidebar(
            state, self.grid, workspace.preferences, self.label_selection, self.accept_suggestions
        )
        self.filter_combo_box = ValueComboBox(lambda _: self._apply_filter(), width=170)
        self.status_label = make_shrinkable(create_label(role="muted"))
        self._undo_button = create_button("Undo", self.undo)
        self._redo_button = create_button("Redo", self.redo)
        self._capture_button = create_button(
            "Guided capture…",
            self._prompt_to_capture,
            tooltip="Let the camera prompt each expression in turn",
        )
        self._read_only_label = create_label(role="warning", wrap=True)
        relocate_button = create_button("Keep labels elsewhere…", self._prompt_for_labels_directory)
        self.read_only_banner = create_panel(
            create_row((self._read_only_label, 1), relocate_button), margin=10
        )
        preview_button = create_button(
            "Enlarge",
            self.preview.toggle_visibility,
            tooltip="Show the selected picture large (Space)",
        )
        toolbar = create_row(
            self.filter_combo_box,
            (self.status_label, 1),
            preview_button,
            self._undo_button,
            self._redo_button,
            self._capture_button,
            create_button("Open…", open_directory),
        )
        grid_panel = create_panel(create_column(self.grid), margin=6)
        main_column = create_column(toolbar, self.read_only_banner, (grid_panel, 1), spacing=10)
        self.addWidget(empty_state)
        self.addWidget(create_group(create_row((main_column, 1), self.sidebar, spacing=10)))

        self.grid.key_typed.connect(self._handle_key)
        state.opened.connect(self._reset_filter)
        state.sample_added.connect(self._apply_filter)
        for signal in (state.edited, state.predictions_updated, state.save_status_changed):
            signal.connect(self._update_controls)
        self._update_controls()

    def label_selection(self, expression: str) -> None:
        self._state.set_expression(self.grid.selected_sample_indices, expression)
        self._advance_selection()

    def accept_suggestions(self) -> None:
        self._state.accept_suggestions(self.grid.selected_sample_indices)
        self._advance_selection()

    def undo(self) -> None:
        self._select_first_sample(self._state.undo())

    def redo(self) -> None:
        self._select_first_sample(self._state.redo())

    def _select_first_sample(self, indices: list[int]) -> None:
        if indices:
            self.grid.select_sample(indices[0])

    def _handle_key(self, key: str) -> None:
        label_by_key = dict(zip(LABEL_KEYS, self._state.labels, strict=False))
        label_by_key |= dict.fromkeys(_CLEAR_KEYS, "")
        if key in label_by_key:
            self.label_selection(label_by_key[key])
        elif key in _ENTER_KEYS:
            self.accept_suggestions()
        elif key == " " or (key == _ESCAPE_KEY and not self.preview.isHidden()):
            self.preview.toggle_visibility()

    def _advance_selection(self) -> None:
        if self.sidebar.auto_advance_switch.isChecked() and self._state.can_edit:
            self.grid.select_next_sample()
        self.grid.setFocus()

    def _reset_filter(self) -> None:
        labels = [*self._state.labels, *filter(None, self._state.count_labels())]
        label_filters = {label: label.capitalize() for label in labels}
        self.filter_combo_box.set_options(_FILTERS | label_filters, "ALL")
        self._apply_filter()
        self.grid.setFocus()

    def _apply_filter(self) -> None:
        """Not called after an edit, so that cells do not move while the user labels them."""
        state = self._state
        filter_key = self.filter_combo_box.value

        def matches_filter(index: int) -> bool:
            match filter_key:
                case "ALL":
                    return True
                case "UNLABELLED":
                    return not state.samples[index].votes
                case "MISMATCHED":
                    return bool(state.samples[index].votes and state.get_suggestion(index))
                case "UNUSABLE":
                    prediction = state.predictions.get(index)
                    return bool(prediction and prediction.exclusion_reason)
                case _:
                    return state.samples[index].expression == filter_key

        self.grid.filter_samples(matches_filter)
        self._update_controls()

    def _update_controls(self, *_: object) -> None:
        state = self._state
        editor = state.editor
        self.setCurrentIndex(editor is not None)
        if editor is None:
            return
        sample_count = len(editor.samples)
        listed_count = len(self.grid.sample_indices)
        status = f"{editor.directory.name}: {listed_count:,} of {sample_count:,} pictures"
        if len(state.predictions) < sample_count:
            status += f" · finding faces {len(state.predictions) / sample_count:.0%}"
        if state.save_error:
            status += " · NOT SAVED"
        self.status_label.setText(status)
        self._undo_button.setEnabled(editor.history.can_undo)
        self._redo_button.setEnabled(editor.history.can_redo)
        self._capture_button.setEnabled(state.can_edit)
        self.read_only_banner.setVisible(not state.can_edit)
        self._read_only_label.setText(
            f"Labels cannot be saved here, so labelling is off. {editor.read_only_reason}"
        )

    def _prompt_for_labels_directory(self) -> None:
        editor = self._state.editor
        directory = self._dialogs.select_directory("Choose a folder for the labels")
        if editor and directory:
            self._state.open(editor.directory, directory / LABELS_FILE_NAME)

    def _prompt_to_capture(self) -> None:
        subject, is_confirmed = QInputDialog.getText(
            self, "Guided capture", "Who is posing? (optional subject id)"
        )
        if is_confirmed:
            self._start_capture(subject)
