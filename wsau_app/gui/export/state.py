"""The state of the Export page: exports a queue of files, or the video under review."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.batch.executors import run_jobs
from wsau_app.batch.inputs import find_sources
from wsau_app.batch.jobs import ExportJob
from wsau_app.batch.plan import Plan, create_plan
from wsau_app.core.errors import WsauError
from wsau_app.core.options import ExportOptions
from wsau_app.core.progress import ProgressUpdate
from wsau_app.export.bundle import Messages
from wsau_app.gui.review.state import ReviewState
from wsau_app.gui.shared.library import Library
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.media.sources import Source

_MAX_LISTED_SOURCES = 2000
_UNFINISHED_STATUSES = ("Waiting", "Running")


@dataclass
class QueueEntry:
    """One row of the export queue."""

    name: str
    progress: float = 0.0
    status: str = "Waiting"
    problem: str = ""
    note: str = ""


class ExportState(QObject):
    changed = Signal()
    progress_changed = Signal()
    notice_posted = Signal(str)

    def __init__(self, tasks: TaskRunner, library: Library) -> None:
        super().__init__()
        self._tasks = tasks
        self._library = library
        self.inputs: list[Path] = []
        self.entries: list[QueueEntry] = []
        self.progress = 0.0
        self.source_count = 0
        """The number of videos and images in `inputs`."""
        self._job_entries: list[QueueEntry] = []
        """The members of `entries` that have a job, by job index."""
        self._export_task: Task | None = None
        self._scan_task: Task | None = None
        self._start_time_s = 0.0

    @property
    def is_running(self) -> bool:
        return self._export_task is not None

    @property
    def remaining_s(self) -> float | None:
        elapsed_s = time.monotonic() - self._start_time_s
        if not self.progress or elapsed_s <= 1:
            return None
        return elapsed_s * (1 - self.progress) / self.progress

    def set_inputs(self, paths: Iterable[Path]) -> None:
        if self.is_running:
            return
        self.inputs = inputs = list(dict.fromkeys(paths))
        # Until the scan completes, assume that each input is a directory with several sources.
        self.source_count = 2 * len(inputs)
        self.entries = [QueueEntry(str(path)) for path in inputs]
        cancel_tasks(self._scan_task)
        self._scan_task = self._tasks.start_task(lambda _: find_sources(inputs), self._set_sources)
        self.changed.emit()

    def run_queue(
        self, output: Path, options: ExportOptions, baseline_name: str, **analyzer_options: Any
    ) -> None:
        """Export `inputs` to `output`, a directory or a table path."""
        model = self._library.model

        def create_analyzer() -> Analyzer:
            baseline = self._library.load_named_baseline(baseline_name)
            return Analyzer(model, baseline=baseline, **analyzer_options)

        self._start_export(self.inputs, output, create_analyzer, options)

    def export_review(self, review: ReviewState, table_path: Path, options: ExportOptions) -> None:
        assert review.path
        analyzer = review.analysis.analyzer
        self._start_export([review.path], table_path, lambda: analyzer, options)

    def cancel_export(self) -> None:
        cancel_tasks(self._export_task)
        self._end_export()

    def _set_sources(self, scan_result: tuple[list[Source], list[str]]) -> None:
        sources, problems = scan_result
        self.source_count = len(sources)
        self.entries = _create_failed_entries(problems)
        self.entries += [QueueEntry(source.name) for source in sources[:_MAX_LISTED_SOURCES]]
        unlisted_count = len(sources) - _MAX_LISTED_SOURCES
        if unlisted_count > 0:
            self.entries.append(QueueEntry(f"and {unlisted_count:,} more"))
        self.changed.emit()

    def _start_export(
        self,
        inputs: list[Path],
        output: Path,
        create_analyzer: Callable[[], Analyzer],
        options: ExportOptions,
        overwrite: bool = False,
    ) -> None:
        if self.is_running:
            message = "Another export is running; wait for it to finish, or cancel it."
            self._tasks.report_error(WsauError(message))
            return

        def run_export(task: Task) -> None:
            analyzer = create_analyzer()
            plan = create_plan(inputs, output, analyzer, options, overwrite, task.check_cancelled)
            task.post(self._set_plan, plan)
            job_fractions: dict[int, float] = {}

            def report_progress(update: ProgressUpdate) -> None:
                task.post_latest(self._set_progress, update.completed, dict(job_fractions))

            results = run_jobs(plan.jobs, None, None, report_progress, job_fractions.__setitem__)
            for job_index, messages in results:
                del job_fractions[job_index]
                task.post(self._set_job_result, job_index, messages)

        def handle_success(_: None) -> None:
            self._end_export()
            problem_count = sum(1 for entry in self.entries if entry.problem)
            if problem_count:
                message = (
                    f"Exported to {output}, but {problem_count} had problems, "
                    "listed in the export queue."
                )
                self._tasks.report_error(WsauError(message))
            else:
                notes = [entry.note for entry in self.entries if entry.note]
                self.notice_posted.emit("\n".join([f"Exported to {output}", *notes]))

        def handle_error(error: WsauError) -> None:
            self._end_export()
            self._tasks.report_error(error, retry_with_overwrite)

        def retry_with_overwrite() -> None:
            self._start_export(inputs, output, create_analyzer, options, overwrite=True)

        cancel_tasks(self._scan_task)
        self.progress = 0.0
        self._start_time_s = time.monotonic()
        self._job_entries = []
        self._export_task = self._tasks.start_task(run_export, handle_success, handle_error)
        self.changed.emit()

    def _set_plan(self, plan: Plan) -> None:
        note_entries = [
            QueueEntry(note.rpartition(": ")[0] or "Note", status="Note", note=note)
            for note in plan.notes
        ]
        finished_entries = [
            QueueEntry(_format_job_name(job), progress=1, status="Done earlier")
            for job in plan.finished_jobs
        ]
        failed_entries = _create_failed_entries(plan.problems)
        self._job_entries = [QueueEntry(_format_job_name(job)) for job in plan.jobs]
        self.entries = failed_entries + note_entries + finished_entries + self._job_entries
        self.changed.emit()

    def _set_progress(self, total_fraction: float, job_fractions: dict[int, float]) -> None:
        self.progress = total_fraction
        for job_index, fraction in job_fractions.items():
            entry = self._job_entries[job_index]
            if entry.status in _UNFINISHED_STATUSES:
                entry.progress = fraction
                entry.status = "Running"
        self.progress_changed.emit()

    def _set_job_result(self, job_index: int, messages: Messages) -> None:
        entry = self._job_entries[job_index]
        entry.progress = 1
        entry.problem = "\n".join(messages.problems)
        entry.note = "\n".join(messages.notes)
        entry.status = "Problem" if entry.problem else "Done"
        self.progress_changed.emit()

    def _end_export(self) -> None:
        self._export_task = None
        for entry in self._job_entries:
            if entry.status in _UNFINISHED_STATUSES:
                entry.progress = 0
                entry.status = "Cancelled"
        self.changed.emit()


def _format_job_name(job: ExportJob) -> str:
    if len(job.sources) == 1:
        return job.sources[0].name
    return f"{job.table_path.name} ({len(job.sources)} files)"


def _create_failed_entries(problems: list[str]) -> list[QueueEntry]:
    """Each of `problems` has the form "path: cause"."""
    return [
        QueueEntry(problem.rpartition(": ")[0], status="Failed", problem=problem)
        for problem in problems
    ]
