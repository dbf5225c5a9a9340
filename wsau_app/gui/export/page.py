"""The Export page: a queue of videos, images and directories, and the export options."""

from pathlib import Path

from PySide6.QtGui import QColor
from PySide6.QtWidgets import (
    QDoubleSpinBox,
    QFrame,
    QProgressBar,
    QSpinBox,
    QStackedWidget,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from wsau_app.analysis.analyzer import MAX_FACES_LIMIT
from wsau_app.gui.export.state import QueueEntry
from wsau_app.gui.shared.controls import (
    STRETCH,
    create_button,
    create_column,
    create_form_row,
    create_group,
    create_label,
    create_panel,
    create_persistent_checkbox,
    create_row,
    format_duration,
    format_tooltip,
)
from wsau_app.gui.shared.dialogs import CSV_FILTER, MEDIA_FILTER, FileDialogs
from wsau_app.gui.shared.export_form import ExportForm
from wsau_app.gui.shared.face_actions import BaselineComboBox
from wsau_app.gui.shared.messages import EmptyState, request_confirmation
from wsau_app.gui.shared.theme import theme
from wsau_app.gui.workspace import Workspace
from wsau_app.vision.tracking.search import DEFAULT_MAX_FACES

_PROGRESS_BAR_STEPS = 1000
_MAX_TOOLTIP_LENGTH = 2000


class ExportPage(QWidget):
    def __init__(self, workspace: Workspace, dialogs: FileDialogs) -> None:
        super().__init__()
        self._state = workspace.export
        self._dialogs = dialogs
        self._displayed_statuses: list[tuple[str, float]] = []
        """The status and progress last shown in each row, so that unchanged rows are skipped."""
        empty_state = EmptyState(
            "export",
            "Export per-frame tables",
            "Add videos, pictures or folders, or drop them here. If an export is interrupted, "
            "running it again finishes only what is missing.",
            create_button("Add files…", self._prompt_for_files, "primary"),
            create_button("Add a folder…", self._prompt_for_directory),
        )
        self._queue_stack = QStackedWidget()
        self._queue_stack.addWidget(empty_state)
        self._queue_stack.addWidget(self._create_queue_panel())
        self._options_panel = self._create_options_panel(workspace)
        self.setLayout(create_row((self._queue_stack, 1), self._options_panel, spacing=10))
        self._state.changed.connect(self._update_widgets)
        theme.changed.connect(self._update_widgets)
        self._state.progress_changed.connect(self._update_progress)
        self._update_widgets()

    def _create_queue_panel(self) -> QFrame:
        self.queue_tree = QTreeWidget()
        self.queue_tree.setRootIsDecorated(False)
        self.queue_tree.setUniformRowHeights(True)
        self.queue_tree.setProperty("role", "plain")
        self.queue_tree.setHeaderLabels(["File", "Status"])
        self.queue_tree.setColumnWidth(0, 280)
        edit_row = create_row(
            create_button("Add files…", self._prompt_for_files),
            create_button("Add a folder…", self._prompt_for_directory),
            STRETCH,
            create_button("Clear", lambda: self._state.set_inputs([])),
        )
        self._edit_group = create_group(edit_row)
        self._progress_bar = QProgressBar(textVisible=False, maximum=_PROGRESS_BAR_STEPS)
        self._remaining_time_label = create_label(role="muted")
        cancel_button = create_button("Cancel", self._state.cancel_export)
        self._progress_group = create_group(
            create_row((self._progress_bar, 1), self._remaining_time_label, cancel_button)
        )
        layout = create_column((self.queue_tree, 1), self._edit_group, self._progress_group)
        return create_panel(layout)

    def _create_options_panel(self, workspace: Workspace) -> QFrame:
        self.form = ExportForm(workspace.preferences)
        self.baseline_combo_box = BaselineComboBox(workspace.library)
        self.max_faces_spin_box = QSpinBox(
            minimum=1, maximum=MAX_FACES_LIMIT, value=DEFAULT_MAX_FACES, prefix="Up to "
        )
        self.stream_spin_box = QSpinBox(minimum=-1, maximum=15, value=-1, prefix="Number ")
        self.stream_spin_box.setSpecialValueText("The one a player shows")
        self.frame_rate_spin_box = QDoubleSpinBox(
            maximum=10_000, decimals=3, suffix=" frames/s, as a video"
        )
        self.frame_rate_spin_box.setSpecialValueText("Each by itself")
        self.frame_rate_spin_box.setToolTip(
            "With a frame rate, each folder of numbered pictures is one video"
        )
        self.single_table_checkbox = create_persistent_checkbox(
            "Put everything in one table", workspace.preferences, "export/one"
        )
        self.start_button = create_button("Export to…", self._request_export, "primary")
        layout = create_column(
            create_label("What to export", "heading"),
            create_form_row("Faces", self.max_faces_spin_box),
            create_form_row("Resting face", self.baseline_combo_box),
            create_form_row("Video stream", self.stream_spin_box),
            create_form_row("Pictures", self.frame_rate_spin_box),
            self.form,
            STRETCH,
            self.single_table_checkbox,
            self.start_button,
        )
        return create_panel(layout, width=340)

    def add_inputs(self, paths: list[Path]) -> None:
        self._state.set_inputs([*self._state.inputs, *paths])

    def _prompt_for_files(self) -> None:
        self.add_inputs(self._dialogs.select_files("Add videos or pictures", MEDIA_FILTER))

    def _prompt_for_directory(self) -> None:
        if directory := self._dialogs.select_directory("Add a folder"):
            self.add_inputs([directory])

    def _request_export(self) -> None:
        """Start the export, after confirmation if one baseline would apply to several sources."""
        baseline_name = self.baseline_combo_box.value
        if baseline_name and self._state.source_count > 1:
            question = (
                f"The resting face of “{baseline_name}” would be applied to the main face of "
                "every one of these files. For anyone else, that gives wrong results.\n\n"
                "On the Study page, each person has their own."
            )
            request_confirmation(self, question, "They all show this person", self._start_export)
        else:
            self._start_export()

    def _start_export(self) -> None:
        if self.single_table_checkbox.isChecked():
            output = self._dialogs.select_save_path("Export to", "action units.csv", CSV_FILTER)
        else:
            output = self._dialogs.select_directory("Choose a folder for the tables")
        if output:
            stream_index = self.stream_spin_box.value()
            self._state.run_queue(
                output,
                self.form.options,
                self.baseline_combo_box.value,
                max_faces=self.max_faces_spin_box.value(),
                video_stream=None if stream_index < 0 else stream_index,
                frame_rate=self.frame_rate_spin_box.value() or None,
            )

    def _update_widgets(self) -> None:
        state = self._state
        self._queue_stack.setCurrentIndex(1 if state.entries else 0)
        self._edit_group.setVisible(not state.is_running)
        self._progress_group.setVisible(state.is_running)
        self._options_panel.setEnabled(not state.is_running)
        self.start_button.setEnabled(bool(state.inputs))
        self.queue_tree.clear()
        items = [QTreeWidgetItem([Path(entry.name).name]) for entry in state.entries]
        self.queue_tree.addTopLevelItems(items)
        self._displayed_statuses = [("", 0)] * len(state.entries)
        self._update_progress()

    def _update_progress(self) -> None:
        self._progress_bar.setValue(round(_PROGRESS_BAR_STEPS * self._state.progress))
        remaining_s = self._state.remaining_s
        text = "" if remaining_s is None else f"About {format_duration(remaining_s)} left"
        self._remaining_time_label.setText(text)
        for index, entry in enumerate(self._state.entries):
            status = entry.status, round(entry.progress, 2)
            if status != self._displayed_statuses[index]:
                self._displayed_statuses[index] = status
                self._update_row(index, entry)

    def _update_row(self, index: int, entry: QueueEntry) -> None:
        item = self.queue_tree.topLevelItem(index)
        assert item
        messages = entry.problem.splitlines() + entry.note.splitlines()
        if messages:
            text = _summarize_messages(messages, row_name=item.text(0))
            colour = theme.colours.danger if entry.problem else theme.colours.warning
        else:
            text = f"{entry.progress:.0%}" if entry.status == "Running" else entry.status
            colour = theme.colours.muted
        item.setText(1, text)
        item.setForeground(1, QColor(colour))
        item.setToolTip(0, format_tooltip(entry.name))
        item.setToolTip(1, format_tooltip("\n".join(messages)[:_MAX_TOOLTIP_LENGTH]))


def _summarize_messages(messages: list[str], row_name: str) -> str:
    """Shorten the first of `messages`, which have the form "path: cause", and count the others."""
    path, _, cause = messages[0].partition(": ")
    file_name = Path(path).name
    if not cause:
        summary = path
    elif file_name == row_name:
        summary = cause
    else:  # The row of an image directory does not identify the image.
        summary = f"{file_name}: {cause}"
    if len(messages) > 1:
        summary += f" (and {len(messages) - 1} more)"
    return summary
