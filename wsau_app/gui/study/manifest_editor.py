"""The table widget that edits a study's manifest."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from wsau_app.gui.shared.controls import format_tooltip
from wsau_app.gui.study.state import StudyState
from wsau_app.study.manifest import ManifestRow

_HEADING_AND_TOOLTIP_BY_KEY = {
    "path": ("Video", "Double-click to open it in Review"),
    "participant": ("Participant", ""),
    "face": ("Face", "Its number or name in Review. Left empty, it is the main face."),
    "rest": (
        "Rest (s)",
        "Seconds such as 0-1.5. Left empty, it is the rest chosen in Review, if any.",
    ),
    "trials": ("Trial log", "Without one, markers are the trials, or else the whole video is one"),
    "start_s": ("Log at 0:00", "What the log's clock read at the video's first frame, in seconds"),
}
_FILE_KEYS = ("path", "trials")


class ManifestEditor(QTableWidget):
    """An edit applies to every selected row, except in the `participant` and `face` columns."""

    def __init__(self, study: StudyState, open_file: Callable[[str, ManifestRow], None]) -> None:
        super().__init__()
        self._study = study
        self._open_file = open_file
        self._column_keys: list[str] = []
        self._displayed_rows: list[ManifestRow] | None = None
        self.setProperty("role", "plain")
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        # Queued, because the edit repopulates the table, and the cell editor must close first.
        self.cellChanged.connect(self._apply_edit, Qt.ConnectionType.QueuedConnection)
        self.cellDoubleClicked.connect(self._handle_double_click)
        study.changed.connect(self._update_widgets)

    @property
    def selected_rows(self) -> list[ManifestRow]:
        rows = self._study.rows
        row_indices = sorted(index.row() for index in self.selectionModel().selectedRows())
        return [rows[index] for index in row_indices if index < len(rows)]

    def _handle_double_click(self, row_index: int, column_index: int) -> None:
        key = self._column_keys[column_index]
        if key in _FILE_KEYS:
            self._open_file(key, self._study.rows[row_index])

    def _apply_edit(self, row_index: int, column_index: int) -> None:
        if (item := self.item(row_index, column_index)) is None:
            return
        row = self._study.rows[row_index]
        key = self._column_keys[column_index]
        applies_to_selection = key not in ("participant", "face") and row in self.selected_rows
        rows = self.selected_rows if applies_to_selection else [row]
        self._study.set_cells(rows, {key: item.text().strip()})

    def _update_widgets(self) -> None:
        manifest = self._study.manifest
        rows = self._study.rows
        if manifest is None or rows is self._displayed_rows:
            return
        variable_columns = {key: (heading, "") for key, heading in manifest.variables.items()}
        columns = _HEADING_AND_TOOLTIP_BY_KEY | variable_columns
        self._displayed_rows = rows
        self._column_keys = list(columns)
        self.blockSignals(True)
        self.setRowCount(len(rows))
        self.setColumnCount(len(columns))
        for column_index, (key, (heading, tooltip)) in enumerate(columns.items()):
            header_item = QTableWidgetItem(heading)
            header_item.setToolTip(format_tooltip(tooltip))
            self.setHorizontalHeaderItem(column_index, header_item)
            modes = QHeaderView.ResizeMode
            resize_mode = modes.Stretch if key in _FILE_KEYS else modes.Interactive
            self.horizontalHeader().setSectionResizeMode(column_index, resize_mode)
            for row_index, row in enumerate(rows):
                if (item := self.item(row_index, column_index)) is None:
                    item = QTableWidgetItem()
                    self.setItem(row_index, column_index, item)
                item.setText(row[key])
                if key in _FILE_KEYS:
                    item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
                    item.setToolTip(format_tooltip(row[key]))
        self.blockSignals(False)
