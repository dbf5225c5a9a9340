"""The Train page: the training data and its warnings, the options, progress and result."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QProgressBar, QStackedWidget, QWidget

from wsau_app.gui.shared.controls import (
    STRETCH,
    ValueComboBox,
    create_button,
    create_column,
    create_form_row,
    create_group,
    create_label,
    create_panel,
    create_persistent_checkbox,
    create_row,
)
from wsau_app.gui.shared.dialogs import FileDialogs
from wsau_app.gui.shared.messages import EmptyState
from wsau_app.gui.shared.plots import LossPlot
from wsau_app.gui.train.model_list import ModelList
from wsau_app.gui.train.result_panel import TrainResultPanel
from wsau_app.gui.workspace import Workspace

_METHOD_OPTIONS = {"anatomy": "wsau's own", "paper": "The 2018 paper's"}
_KNOWLEDGE_OPTIONS = {"basic": "The six basic ones", "pain": "Pain alone"}
_BROWSE_OPTION = "?"
_ALPHA_OPTIONS = {
    "": "Use them",
    "0": "Ignore them",
    "0.25": "Count them a little",
    "0.75": "Count them most",
    "1": "Use them alone",
}
_EMPTY_VIEW, _PROGRESS_VIEW, _RESULT_VIEW = range(3)  # indices in `result_stack`


class TrainPage(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        dialogs: FileDialogs,
        open_directory: Callable[[], None],
        use_model: Callable[[str], None],
    ) -> None:
        """`use_model` takes the key of a trained model to select and show on the Live page."""
        super().__init__()
        state = workspace.train
        label_state = workspace.label
        self._state = state
        self._label_state = label_state
        self._dialogs = dialogs
        self._directory_label = create_label(role="heading", wrap=True)
        self._counts_label = create_label(wrap=True)
        self.warnings_label = create_label(role="warning", wrap=True)
        self._open_button = create_button("Open a folder…", open_directory)
        self.train_button = create_button("Train", state.start, "primary")

        self.method_combo_box = ValueComboBox(lambda _: self._apply_options())
        self.method_combo_box.set_options(_METHOD_OPTIONS)
        self.knowledge_combo_box = ValueComboBox(self._select_knowledge)
        self.knowledge_combo_box.setToolTip(
            "Those that you added on the Label page are learnt as well"
        )
        self.alpha_combo_box = ValueComboBox(lambda _: self._apply_options())
        self.alpha_combo_box.set_options(_ALPHA_OPTIONS)
        self.adapt_checkbox = QCheckBox("Build on what wsau knows already")
        self.adapt_checkbox.setToolTip("Without this, the model learns from your pictures alone")
        self.adapt_checkbox.toggled.connect(self._set_adaptation_enabled)
        self._advanced_group = create_group(
            create_column(
                create_form_row("Method", self.method_combo_box),
                create_form_row("Expressions", self.knowledge_combo_box),
                create_form_row("AU marks", self.alpha_combo_box),
                self.adapt_checkbox,
            )
        )
        self._advanced_group.hide()
        advanced_checkbox = create_persistent_checkbox(
            "Advanced", workspace.preferences, "train/advanced", self._advanced_group.setVisible
        )
        data_column = create_column(
            self._directory_label,
            self._counts_label,
            self.warnings_label,
            self._open_button,
            STRETCH,
            advanced_checkbox,
            self._advanced_group,
            self.train_button,
            spacing=10,
        )

        self._stage_label = create_label(role="heading")
        self._progress_bar = QProgressBar(textVisible=False)
        self._loss_plot = LossPlot()
        progress_column = create_column(
            create_row(self._stage_label, STRETCH, create_button("Cancel", state.cancel)),
            self._progress_bar,
            create_label("Errors left as it learns (lower is better)", "muted"),
            (self._loss_plot, 1),
        )
        self.result_panel = TrainResultPanel(use_model)
        empty_state = EmptyState(
            "train",
            "Teach wsau your own faces",
            "wsau learns action units from expression labels alone. Ten to twenty pictures of each "
            "expression, neutral included, are enough to adapt it.",
        )
        self.result_stack = QStackedWidget()
        self.result_stack.addWidget(empty_state)
        self.result_stack.addWidget(create_panel(progress_column))
        self.result_stack.addWidget(create_panel(create_column(self.result_panel)))
        self.model_list = ModelList(workspace.library, dialogs)
        self.setLayout(
            create_row(
                create_panel(data_column, width=320),
                (self.result_stack, 1),
                create_panel(create_column(self.model_list), width=250),
                spacing=10,
            )
        )
        for signal in (
            state.changed,
            label_state.opened,
            label_state.predictions_updated,
            label_state.sample_added,
        ):
            signal.connect(self._update_controls)
        state.progress_changed.connect(self._update_progress)

    def showEvent(self, _: QShowEvent) -> None:
        self._update_controls()

    def _apply_options(self) -> None:
        alpha = self.alpha_combo_box.value
        self._state.method = self.method_combo_box.value
        self._state.alpha = float(alpha) if alpha else None
        self._update_controls()

    def _set_adaptation_enabled(self, is_enabled: bool) -> None:
        if self._state.can_adapt:
            self._state.is_adaptation_enabled = is_enabled

    def _select_knowledge(self, option: str) -> None:
        if option == _BROWSE_OPTION:
            path = self._dialogs.select_file(
                "Open a knowledge file", "Knowledge files (*.toml);;All files (*)"
            )
            option = str(path or self._state.knowledge)
        self._state.select_knowledge(option)

    def _update_controls(self) -> None:
        if not self.isVisible():
            return
        state = self._state
        editor = self._label_state.editor
        counts = state.count_usable_samples()
        if editor:
            count_lines = (f"{label.capitalize()}: {count:,}" for label, count in counts.items())
            self._directory_label.setText(f"Pictures in “{editor.directory.name}”")
            self._counts_label.setText("\n".join(count_lines))
            self.warnings_label.setText("\n\n".join(state.list_data_warnings()))
        else:
            self._directory_label.setText("No pictures yet")
            self._counts_label.setText("Open a labelled folder, or label one on the Label page.")
            self.warnings_label.setText("")
        self._open_button.setVisible(editor is None)
        self.train_button.setEnabled(any(counts.values()) and not state.is_running)
        knowledge_options = {
            state.knowledge: Path(state.knowledge).name,
            **_KNOWLEDGE_OPTIONS,
            _BROWSE_OPTION: "From a knowledge file…",
        }
        self.knowledge_combo_box.set_options(knowledge_options, state.knowledge)
        self.adapt_checkbox.setEnabled(state.can_adapt)
        self.adapt_checkbox.setChecked(state.is_adaptation_enabled and state.can_adapt)
        self._advanced_group.setEnabled(not state.is_running)
        if state.result:
            self.result_panel.show_result(state.result)
        idle_view = _RESULT_VIEW if state.result else _EMPTY_VIEW
        self.result_stack.setCurrentIndex(_PROGRESS_VIEW if state.is_running else idle_view)
        self._update_progress()

    def _update_progress(self) -> None:
        if progress := self._state.progress:
            self._stage_label.setText(f"{progress.stage}…")
            self._progress_bar.setRange(0, round(progress.total))
            self._progress_bar.setValue(round(progress.completed))
            self._loss_plot.plot_losses(self._state.losses)
