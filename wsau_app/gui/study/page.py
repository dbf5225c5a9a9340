"""The Study page: the manifest editor, its menus, and the result tabs."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QDoubleSpinBox, QMenu, QProgressBar, QStackedWidget, QTabWidget

from wsau_app.core.errors import WsauError
from wsau_app.core.options import StudyOptions
from wsau_app.gui.shared.controls import (
    STRETCH,
    add_action,
    create_button,
    create_column,
    create_group,
    create_label,
    create_menu_button,
    create_panel,
    create_row,
    escape_mnemonics,
    make_shrinkable,
)
from wsau_app.gui.shared.dialogs import (
    BASELINE_FILTER,
    CSV_FILTER,
    MEDIA_FILTER,
    SHEET_FILTER,
    FileDialogs,
)
from wsau_app.gui.shared.messages import EmptyState, prompt_for_text, request_confirmation
from wsau_app.gui.study.log_dialog import LogDialog
from wsau_app.gui.study.manifest_editor import ManifestEditor
from wsau_app.gui.study.results_panel import create_result_tabs
from wsau_app.gui.workspace import Workspace
from wsau_app.storage.sheets import Sheet
from wsau_app.study.manifest import LOG_COLUMNS, ManifestRow, find_shared_baselines
from wsau_app.study.proposal import LOG_SUFFIXES, preview_log
from wsau_app.study.results import StudyResults


class StudyPage(QStackedWidget):
    def __init__(
        self, workspace: Workspace, dialogs: FileDialogs, open_in_review: Callable[[Path], None]
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._dialogs = dialogs
        self._open_in_review = open_in_review
        self._study = study = workspace.study
        self._displayed_results: StudyResults | None = None
        empty_state = EmptyState(
            "study",
            "Turn recordings into results",
            "Drop a folder of videos here. You get each participant's AUs by trial and condition, "
            "a check of every recording, figures and a report.",
            create_button("Open a folder of videos…", self.prompt_for_directory, "primary"),
            create_button("Open a study table…", self.prompt_for_manifest),
        )
        self.manifest_editor = ManifestEditor(study, self._open_cell)
        self.logs_button = create_menu_button("Trial logs", self._populate_logs_menu)
        self.baseline_button = create_menu_button(
            "Rest", self._populate_baseline_menu, "For the selected rows, or else for all"
        )
        self.first_trial_button = create_button(
            "First trial…",
            self._prompt_for_first_trial,
            tooltip="Say when the selected row's first trial starts",
        )
        self.rows_button = create_menu_button("Rows", self._populate_rows_menu)
        self._path_label = make_shrinkable(create_label(role="muted"))
        toolbar = create_row(
            self.logs_button,
            self.baseline_button,
            self.first_trial_button,
            self.rows_button,
            (self._path_label, 1),
        )
        self._editor_panel = create_panel(create_column(toolbar, self.manifest_editor), "", 8)
        self.tabs = QTabWidget(documentMode=True)
        self.tabs.tabBar().setDrawBase(False)
        self.tabs.addTab(self._editor_panel, "Recordings")

        self.pre_onset_spin_box = QDoubleSpinBox(maximum=600, singleStep=0.5, suffix=" s")
        self.pre_onset_spin_box.setKeyboardTracking(False)
        self.pre_onset_spin_box.valueChanged.connect(self._set_pre_onset_duration)
        self.pre_onset_spin_box.setValue(workspace.preferences.get("study/before", 1.0))
        self._progress_bar = QProgressBar(textVisible=False, maximum=1000)
        self._stage_label = create_label(role="muted")
        cancel_button = create_button("Cancel", study.cancel)
        self._progress_group = create_group(
            create_row(self._stage_label, (self._progress_bar, 1), cancel_button)
        )
        self.run_button = create_button("Run", self._run_study, "primary")
        self.export_button = create_button(
            "Export…", self._export_results, tooltip="The tables, figures and report"
        )
        action_row = create_row(
            create_label("Measure change from the", "muted"),
            self.pre_onset_spin_box,
            create_label("before onset", "muted"),
            STRETCH,
            (self._progress_group, 3),
            self.run_button,
            self.export_button,
        )
        tabs_panel = create_panel(create_column(self.tabs), margin=8)
        self.addWidget(empty_state)
        self.addWidget(create_group(create_column((tabs_panel, 1), action_row, spacing=10)))
        study.changed.connect(self._update_widgets)
        study.progress_changed.connect(self._show_progress)
        study.finished.connect(lambda: self.tabs.setCurrentIndex(1))
        self.manifest_editor.itemSelectionChanged.connect(self._update_widgets)
        self._update_widgets()

    def prompt_for_directory(self) -> None:
        if directory := self._dialogs.select_directory("Open a folder of videos"):
            self._study.open(directory)

    def prompt_for_manifest(self) -> None:
        if path := self._dialogs.select_file("Open a study table", SHEET_FILTER):
            self._study.open(path)

    def handle_drop(self, paths: Sequence[Path]) -> None:
        """Open a directory as a study. If a study is open, attach logs or add videos to it."""
        sheets = [path for path in paths if path.suffix.lower() in LOG_SUFFIXES]
        if paths[0].is_dir() or (self._study.manifest is None and sheets):
            self._study.open(sheets[0] if sheets else paths[0])
        elif self._study.manifest is None:
            self._study.open(paths[0].parent)
        elif sheets:
            self._attach_logs(sheets)
        else:
            self._study.add_videos(paths)

    def prompt_for_log_columns(self, only_if_needed: bool = False) -> None:
        """Preview the first log of `_target_rows`, and apply the selection to all of them."""
        rows = [row for row in self._target_rows if row.log_path]

        def set_columns(options: StudyOptions) -> None:
            values = options.onset, str(options.duration), options.condition
            self._study.set_cells(rows, dict(zip(LOG_COLUMNS, values, strict=True)))

        def show_dialog(log: Sheet) -> None:
            options = rows[0].resolve_options(StudyOptions())
            are_columns_known = options.onset or {"onset", "duration"} <= set(log.column_keys)
            if not (only_if_needed and are_columns_known):
                LogDialog(self, log, options, set_columns).open()

        if rows and (log_path := rows[0].log_path):
            self._workspace.tasks.start_task(lambda _: preview_log(log_path), show_dialog)

    @property
    def _target_rows(self) -> list[ManifestRow]:
        return self.manifest_editor.selected_rows or self._study.rows

    def _open_cell(self, key: str, row: ManifestRow) -> None:
        if key == "trials":
            if log_path := self._dialogs.select_file("Attach a trial log", SHEET_FILTER):
                self._attach_logs([log_path])
        elif row["path"]:
            self._open_in_review(row.video_path)

    def _attach_logs(self, logs: Sequence[Path]) -> None:
        if len(logs) > 1:
            self.manifest_editor.clearSelection()
        if logs:
            self._study.attach_logs(logs, self.manifest_editor.selected_rows)
            self.prompt_for_log_columns(only_if_needed=True)

    def _populate_logs_menu(self, menu: QMenu) -> None:
        def set_log(log_path: Path | str) -> None:
            self._study.set_cells(self._target_rows, {"trials": log_path})
            self.prompt_for_log_columns(only_if_needed=True)

        def prompt_for_logs() -> None:
            self._attach_logs(self._dialogs.select_files("Attach trial logs", SHEET_FILTER))

        def prompt_for_shared_log() -> None:
            if log_path := self._dialogs.select_file("Attach a trial log", SHEET_FILTER):
                set_log(log_path)

        scope = "the Selected Rows" if self.manifest_editor.selected_rows else "Everyone"
        has_logs = any(row.log_path for row in self._target_rows)
        add_action(menu, "Attach by Name…", prompt_for_logs)
        add_action(menu, f"One Log for {scope}…", prompt_for_shared_log)
        add_action(menu, "Choose the Columns…", self.prompt_for_log_columns).setEnabled(has_logs)
        add_action(menu, "No Log", partial(set_log, "")).setEnabled(has_logs)

    def _populate_baseline_menu(self, menu: QMenu) -> None:
        def set_baseline(baseline: Path | str) -> None:
            self._study.set_cells(self._target_rows, {"rest": baseline})

        def prompt_for_interval() -> None:
            prompt = "Seconds in which they rest, such as 0-1.5"
            prompt_for_text(self, prompt, "0-1.5", set_baseline)

        def prompt_for_file() -> None:
            if path := self._dialogs.select_file("A resting face", BASELINE_FILTER):
                set_baseline(path)

        library = self._workspace.library
        add_action(menu, "Seconds of the Video…", prompt_for_interval)
        add_action(
            menu, "Select It in Review", lambda: self._open_cell("path", self._target_rows[0])
        )
        library_menu = menu.addMenu("A Resting Face Set on the Live Page")
        library_menu.setEnabled(bool(library.baseline_names))
        for name in library.baseline_names:
            path = library.get_baseline_path(name)
            add_action(library_menu, escape_mnemonics(name), partial(set_baseline, path))
        add_action(menu, "A File…", prompt_for_file)
        add_action(menu, "None", partial(set_baseline, ""))

    def _populate_rows_menu(self, menu: QMenu) -> None:
        study = self._study
        selected_rows = self.manifest_editor.selected_rows

        def prompt_for_videos() -> None:
            study.add_videos(self._dialogs.select_files("Add", MEDIA_FILTER))

        def prompt_for_variable() -> None:
            prompt_for_text(self, "Its name, such as group or visit", "", study.add_variable)

        def confirm_removal() -> None:
            question = f"Remove {len(selected_rows)} row(s) from the study? The videos stay."
            remove_rows = partial(study.remove_rows, selected_rows)
            request_confirmation(self, question, "Remove", remove_rows)

        def prompt_for_save_path() -> None:
            path = self._dialogs.select_save_path("Save the study table", "study.csv", CSV_FILTER)
            if path:
                study.save_as(path)

        add_action(menu, "Add Videos…", prompt_for_videos)
        add_action(menu, "Add a Variable…", prompt_for_variable)
        add_person_action = add_action(
            menu, "Add Another Person in This Video", lambda: study.add_person(selected_rows[0])
        )
        add_person_action.setEnabled(len(selected_rows) == 1)
        remove_action = add_action(menu, "Remove the Selected Rows", confirm_removal)
        remove_action.setEnabled(bool(selected_rows))
        menu.addSeparator()
        add_action(menu, "Save the Table As…", prompt_for_save_path)
        add_action(menu, "Open Another Folder…", self.prompt_for_directory)

    def _prompt_for_first_trial(self) -> None:
        (row,) = self.manifest_editor.selected_rows

        def set_first_trial(text: str) -> None:
            minutes_text, _, seconds_text = text.rpartition(":")
            try:
                minutes = row.sheet.parse_number(minutes_text) or 0
                seconds = row.sheet.parse_number(seconds_text) or 0
            except ValueError as error:
                self._workspace.tasks.report_error(WsauError(str(error)))
            else:
                self._study.set_first_trial(row, 60 * minutes + seconds)

        prompt = "At which second of this video does the log's first trial start?"
        prompt_for_text(self, prompt, "", set_first_trial)

    def _set_pre_onset_duration(self, seconds: float) -> None:
        self._workspace.preferences.set("study/before", seconds)
        self._study.set_pre_onset_duration(seconds)

    def _run_study(self) -> None:
        if shared := find_shared_baselines(self._study.rows, key=lambda row: row.row_number):
            path, rows = next(iter(shared.items()))
            participants = ", ".join(dict.fromkeys(row.participant for row in rows[:12]))
            question = (
                f"The resting face {path.name} would be applied to {len(rows)} recordings, of "
                f"{participants}. For anyone but its owner, that gives wrong results."
            )
            request_confirmation(self, question, "They all show this person", self._study.run)
        else:
            self._study.run()

    def _export_results(self) -> None:
        if directory := self._dialogs.select_directory("Choose a folder for the results"):
            self._study.export_results(directory)

    def _update_widgets(self) -> None:
        study = self._study
        is_running = study.progress is not None
        selected_rows = self.manifest_editor.selected_rows
        is_one_log_selected = len(selected_rows) == 1 and selected_rows[0].log_path is not None
        self.setCurrentIndex(0 if study.manifest is None else 1)
        self._path_label.setText(f"  {study.manifest.path}" if study.manifest else "")
        self._editor_panel.setEnabled(not is_running)
        self._progress_group.setVisible(is_running)
        self.first_trial_button.setEnabled(is_one_log_selected)
        self.baseline_button.setEnabled(bool(study.rows))
        self.run_button.setEnabled(bool(study.rows) and not is_running)
        self.export_button.setEnabled(study.results is not None)
        if study.results is not self._displayed_results:
            self._show_results(study.results)
        self._show_progress()

    def _show_results(self, results: StudyResults | None) -> None:
        self._displayed_results = results
        while old_tab := self.tabs.widget(1):
            self.tabs.removeTab(1)
            old_tab.deleteLater()
        if results:
            for title, tab in create_result_tabs(results).items():
                self.tabs.addTab(tab, title)

    def _show_progress(self) -> None:
        if progress := self._study.progress:
            self._stage_label.setText(progress.stage)
            self._progress_bar.setValue(round(1000 * progress.completed / progress.total))
