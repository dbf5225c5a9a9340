"""The open study: its manifest, which is saved after every edit, and its results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from wsau_app.core.errors import WsauError
from wsau_app.core.options import StudyOptions
from wsau_app.core.progress import ProgressUpdate
from wsau_app.gui.shared.library import Library
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.storage.files import check_not_existing, find_unused_path
from wsau_app.storage.sheets import WORKBOOK_SUFFIXES
from wsau_app.study.manifest import Manifest, ManifestRow
from wsau_app.study.proposal import add_videos, attach_logs, load_or_propose_manifest
from wsau_app.study.results import StudyResults
from wsau_app.study.run import run_study
from wsau_app.study.trials import read_log


class StudyState(QObject):
    changed = Signal()
    progress_changed = Signal()
    finished = Signal()
    notice_posted = Signal(str)

    def __init__(self, tasks: TaskRunner, library: Library) -> None:
        super().__init__()
        self._tasks = tasks
        self._library = library
        self.manifest: Manifest | None = None
        self.rows: list[ManifestRow] = []
        self.options = StudyOptions()
        self.results: StudyResults | None = None
        """None once any of their inputs has changed."""
        self.progress: ProgressUpdate | None = None
        """None unless the study is running."""
        self._task: Task | None = None
        self._known_mtime_ns: int | None = None
        library.model_changed.connect(self.invalidate_results)

    def open(self, path: Path) -> None:
        """`path` is a manifest, or a directory of videos with or without one."""
        self.cancel()
        self._task = self._tasks.start_task(
            lambda _: load_or_propose_manifest(path), self._set_manifest
        )

    def reload_if_changed(self) -> bool:
        """Start a reload if another program changed the manifest, and return whether it did."""
        if self.manifest is None or self._read_mtime_ns() in (None, self._known_mtime_ns):
            return False
        self.open(self.manifest.path)
        return True

    def set_cells(self, rows: Iterable[ManifestRow], cells: Mapping[str, str | Path]) -> None:
        def apply_edit(manifest: Manifest) -> None:
            for row in rows:
                for key, value in cells.items():
                    manifest.set_cell(row.row_number, key, value)

        self._edit_manifest(apply_edit)

    def add_videos(self, videos: Sequence[Path]) -> None:
        self._edit_manifest(lambda manifest: add_videos(manifest, videos))

    def attach_logs(self, logs: Sequence[Path], rows: Sequence[ManifestRow]) -> None:
        """A single log is attached to all of `rows`; otherwise logs are matched by name."""
        if len(logs) == 1 and rows:
            self.set_cells(rows, {"trials": logs[0]})
        elif logs:
            self._edit_manifest(lambda manifest: attach_logs(manifest, logs, rows or manifest.rows))
            if missing_count := sum(row.log_path is None for row in self.rows):
                self.notice_posted.emit(
                    f"{missing_count} row(s) have no log. Select one to give it its log."
                )

    def set_first_trial(self, row: ManifestRow, video_onset_s: float) -> None:
        """Set `start_s` so that the log's first trial starts at `video_onset_s` in the video."""
        assert row.log_path
        try:
            trials, _ = read_log(row.log_path, row.resolve_options(self.options), start_s=0)
        except WsauError as error:
            self._tasks.report_error(error)
        else:
            log_onset_s = min(trial.onset_s for trial in trials)
            self.set_cells([row], {"start_s": f"{log_onset_s - video_onset_s:.3f}"})

    def add_person(self, row: ManifestRow) -> None:
        """Add a row with the video, trials and variables of `row`."""
        omitted_keys = "", "participant", "face", "rest"
        cells = {key: row[key] for key in row.cells if key not in omitted_keys}
        self._edit_manifest(lambda manifest: manifest.add_row(cells, after=row.row_number))

    def add_variable(self, name: str) -> None:
        if name:
            self._edit_manifest(lambda manifest: manifest.add_column(name))

    def remove_rows(self, rows: Sequence[ManifestRow]) -> None:
        def apply_edit(manifest: Manifest) -> None:
            for row_number in sorted((row.row_number for row in rows), reverse=True):
                manifest.remove_row(row_number)

        self._edit_manifest(apply_edit)

    def set_pre_onset_duration(self, seconds: float) -> None:
        self.options = replace(self.options, before_s=seconds)
        self.invalidate_results()

    def save_as(self, path: Path, overwrite: bool = False) -> None:
        assert self.manifest
        try:
            check_not_existing([path], overwrite)
        except WsauError as error:
            self._tasks.report_error(error, lambda: self.save_as(path, overwrite=True))
        else:
            self._edit_manifest(lambda manifest: manifest.move_to(path))

    def run(self) -> None:
        if self.manifest is None:
            return
        if self.reload_if_changed():
            self.notice_posted.emit("The table was changed elsewhere. Check it, and run again.")
            return
        if self._known_mtime_ns is None:
            self._edit_manifest(lambda _: None)  # saves a proposed manifest
        manifest = self.manifest
        model = self._library.model
        options = self.options

        def compute_results(task: Task) -> StudyResults:
            post_progress = partial(task.post_latest, on_progress)
            results = run_study(manifest, model, options, progress=post_progress)
            post_progress(ProgressUpdate("Drawing", 1, 1))
            _ = results.figures  # a cached property, rendered here to keep the GUI thread free
            return results

        def on_progress(update: ProgressUpdate) -> None:
            self.progress = update
            self.progress_changed.emit()

        def on_success(results: StudyResults) -> None:
            self.results = results
            self.cancel()
            self.finished.emit()

        def on_error(error: WsauError) -> None:
            self.cancel()
            self._tasks.report_error(error)

        self.results = None
        self.progress = ProgressUpdate("Reading", 0, 1)
        self._task = self._tasks.start_task(compute_results, on_success, on_error)
        self.changed.emit()

    def cancel(self) -> None:
        cancel_tasks(self._task)
        self.progress = None
        self.changed.emit()

    def invalidate_results(self) -> None:
        self.results = None
        self.cancel()

    def export_results(self, directory: Path, overwrite: bool = False) -> None:
        def on_success(archive_directory: Path | None) -> None:
            notice = f"Exported to {directory}"
            if archive_directory:
                notice += f"\nThe earlier results are now in {archive_directory}"
            self.notice_posted.emit(notice)

        def on_error(error: WsauError) -> None:
            self._tasks.report_error(error, lambda: self.export_results(directory, overwrite=True))

        if results := self.results:
            self._tasks.start_task(
                lambda _: results.save(directory, overwrite), on_success, on_error
            )

    def _set_manifest(self, manifest: Manifest) -> None:
        self.rows = manifest.rows
        self.manifest = manifest
        self._known_mtime_ns = self._read_mtime_ns()
        self.invalidate_results()

    def _edit_manifest(self, apply_edit: Callable[[Manifest], object]) -> None:
        if (manifest := self.manifest) is None:
            return
        if self.reload_if_changed():
            message = f"{manifest.path}: was changed elsewhere and is reloaded; repeat the edit"
            self._tasks.report_error(WsauError(message))
            return
        apply_edit(manifest)
        if manifest.path.suffix.lower() in WORKBOOK_SUFFIXES:  # wsau cannot write workbooks
            manifest.move_to(find_unused_path(manifest.path.with_suffix(".csv")))
            self.notice_posted.emit(
                f"The workbook stays as it is. The study is now {manifest.path.name}"
            )
        try:
            manifest.sheet.write()
        except WsauError as error:
            self._tasks.report_error(WsauError(f"The study is not saved; use Save as. {error}"))
        self._set_manifest(manifest)

    def _read_mtime_ns(self) -> int | None:
        try:
            return self.manifest.path.stat().st_mtime_ns if self.manifest else None
        except OSError:
            return None
