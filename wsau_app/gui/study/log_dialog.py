"""The dialog that selects a trial log's columns, with a preview."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QDialog, QDoubleSpinBox, QTableWidget, QTableWidgetItem, QWidget

from wsau_app.core.errors import WsauError
from wsau_app.core.options import StudyOptions
from wsau_app.gui.shared.controls import (
    STRETCH,
    ValueComboBox,
    create_button,
    create_column,
    create_form_row,
    create_label,
    create_row,
)
from wsau_app.gui.shared.theme import theme
from wsau_app.storage.sheets import Sheet, normalize_heading
from wsau_app.study.proposal import propose_columns
from wsau_app.study.trials import parse_trials

_PREVIEW_ROW_COUNT = 40
_FIXED_DURATION = "\0"  # a combo box value that cannot be a heading


class LogDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        log: Sheet,
        current_options: StudyOptions,
        on_accepted: Callable[[StudyOptions], None],
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"The columns of {Path(log.path).name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(900, 560)
        self._log = log
        self._preview_rows = [cells for _, cells in islice(log.iter_records(), _PREVIEW_ROW_COUNT)]
        headings = {heading: heading for heading in log.header if heading.strip()}
        proposal = propose_columns(log, current_options)

        self.onset_combo_box = ValueComboBox(self._update_widgets)
        self.duration_combo_box = ValueComboBox(self._update_widgets)
        self.condition_combo_box = ValueComboBox(self._update_widgets)
        self.onset_combo_box.set_options(headings, proposal.onset)
        self.duration_combo_box.set_options(
            {_FIXED_DURATION: "The same for every trial"} | headings,
            _FIXED_DURATION if proposal.duration_s else str(proposal.duration),
        )
        self.condition_combo_box.set_options({"": "None"} | headings, proposal.condition)
        self.duration_spin_box = QDoubleSpinBox(minimum=0.05, maximum=1e5, suffix=" s")
        self.duration_spin_box.setValue(proposal.duration_s or 2)
        self.duration_spin_box.valueChanged.connect(self._update_widgets)
        self.preview_table = QTableWidget(len(self._preview_rows), 0)
        self.preview_table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.preview_table.verticalHeader().hide()
        self.summary_label = create_label(wrap=True)
        self.use_button = create_button("Use these columns", self.accept, "primary")
        cancel_button = create_button("Cancel", self.reject)
        self.accepted.connect(lambda: on_accepted(self.options))

        duration_row = create_form_row("Duration, end", self.duration_combo_box)
        layout = create_column(
            create_form_row("Onset", self.onset_combo_box),
            create_row((duration_row, 1), self.duration_spin_box),
            create_form_row("Condition", self.condition_combo_box),
            (self.preview_table, 1),
            create_row((self.summary_label, 1), STRETCH, cancel_button, self.use_button),
        )
        layout.setContentsMargins(18, 18, 18, 18)
        self.setLayout(layout)
        self._update_widgets()

    @property
    def options(self) -> StudyOptions:
        duration = self.duration_combo_box.value
        if duration == _FIXED_DURATION:
            duration = f"{self.duration_spin_box.value():g}"
        return StudyOptions(
            onset=self.onset_combo_box.value,
            duration=duration,
            condition=self.condition_combo_box.value,
        )

    def _update_widgets(self, *_: object) -> None:
        self.duration_spin_box.setVisible(self.duration_combo_box.value == _FIXED_DURATION)
        self._refresh_preview()
        self._refresh_summary()

    def _refresh_preview(self) -> None:
        """The selected columns come first, and are highlighted."""
        combo_boxes = self.onset_combo_box, self.duration_combo_box, self.condition_combo_box
        selected = [combo_box.value for combo_box in combo_boxes]
        headings = [
            heading
            for heading in dict.fromkeys(selected + self._log.header)
            if heading.strip() and heading != _FIXED_DURATION
        ]
        self.preview_table.setColumnCount(len(headings))
        self.preview_table.setHorizontalHeaderLabels(headings)
        for column_index, heading in enumerate(headings):
            for row_index, cells in enumerate(self._preview_rows):
                item = QTableWidgetItem(cells[normalize_heading(heading)][:30])
                if heading in selected:
                    item.setBackground(QColor(theme.colours.tint))
                self.preview_table.setItem(row_index, column_index, item)
        self.preview_table.resizeColumnsToContents()

    def _refresh_summary(self) -> None:
        try:
            trials, problems = parse_trials(self._log, self.options, start_s=0)
        except WsauError as error:
            trials, problems = [], [str(error)]
        summary = f"{len(trials)} trials"
        if counts := Counter(trial.condition for trial in trials if trial.condition):
            summary += ": " + ", ".join(f"{count} {name}" for name, count in counts.most_common(6))
        if problems:
            summary += "\n" + problems[0].removeprefix(f"{self._log.path}: ")
        self.summary_label.setText(summary)
        self.use_button.setEnabled(bool(trials))
