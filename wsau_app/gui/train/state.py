"""The Train page's state: training on the directory that the Label page has open."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from wsau_app.core.errors import WsauError
from wsau_app.core.progress import ProgressUpdate
from wsau_app.datasets.training import TrainingOptions, TrainingResult, list_data_warnings, train
from wsau_app.gui.label.state import LabelState
from wsau_app.gui.shared.library import Library, get_model_title
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.learning.knowledge import Knowledge, load_knowledge
from wsau_app.learning.model import PRETRAINED_MODELS


@dataclass(frozen=True)
class CompletedTraining:
    model_key: str
    training_result: TrainingResult
    reference_title: str
    has_leakage_risk: bool
    """Whether the reference model may have been trained on the held-out images."""


class TrainState(QObject):
    changed = Signal()
    progress_changed = Signal()

    def __init__(self, tasks: TaskRunner, library: Library, label_state: LabelState) -> None:
        super().__init__()
        self._tasks = tasks
        self._library = library
        self._label_state = label_state
        self.method = "anatomy"
        self.knowledge = "basic"
        self.alpha: float | None = None
        self.is_adaptation_enabled = True
        self.progress: ProgressUpdate | None = None
        self.losses: list[float] = []
        self.result: CompletedTraining | None = None
        self._task: Task | None = None

    @property
    def is_running(self) -> bool:
        return self._task is not None

    @property
    def can_adapt(self) -> bool:
        """The pretrained models cover only the basic expressions."""
        return self.knowledge == "basic"

    def count_usable_samples(self) -> dict[str, int]:
        counts = self._label_state.count_labels(usable_only=True)
        return {label: counts[label] for label in self._label_state.knowledge.labels}

    def list_data_warnings(self) -> list[str]:
        return list_data_warnings(self.count_usable_samples(), self.method)

    def select_knowledge(self, name_or_path: str) -> None:
        def apply_knowledge(knowledge: Knowledge) -> None:
            self.knowledge = name_or_path
            self._label_state.set_knowledge(knowledge)
            self.changed.emit()

        def handle_failure(error: WsauError) -> None:
            self._tasks.report_error(error)
            self.changed.emit()

        self._tasks.start_task(
            lambda _: load_knowledge(name_or_path), apply_knowledge, handle_failure
        )

    def start(self) -> None:
        editor = self._label_state.editor
        if editor is None or self.is_running:
            return
        pretrained_key = "default" if self.method == "anatomy" else "paper"
        start_from = pretrained_key if self.is_adaptation_enabled and self.can_adapt else None
        options = TrainingOptions(
            self.method, self.knowledge, alpha=self.alpha, start_from=start_from
        )
        reference = self._library.model
        reference_key = self._library.model_key

        def train_model(task: Task) -> CompletedTraining:
            def report_progress(progress: ProgressUpdate) -> None:
                if progress.loss is not None:
                    task.post(self.losses.append, progress.loss)
                task.post_latest(self._set_progress, progress)

            if editor.has_unsaved_changes:
                editor.save()
            directory = editor.directory
            result = train([directory], options, report_progress, editor.table_path, reference)
            task.check_cancelled()
            return CompletedTraining(
                model_key=self._library.save_model(result.model, _create_model_name(directory)),
                training_result=result,
                reference_title=get_model_title(reference_key),
                has_leakage_risk=reference_key not in PRETRAINED_MODELS,
            )

        def handle_failure(error: WsauError) -> None:
            self.cancel()
            self._tasks.report_error(error)

        self.losses = []
        self.result = None
        self.progress = ProgressUpdate("Starting", 0, 0)
        self._task = self._tasks.start_task(train_model, self._set_result, handle_failure)
        self.changed.emit()

    def cancel(self) -> None:
        cancel_tasks(self._task)
        self._task = None
        self.changed.emit()

    def _set_progress(self, progress: ProgressUpdate) -> None:
        self.progress = progress
        self.progress_changed.emit()

    def _set_result(self, result: CompletedTraining) -> None:
        self._task = None
        self.result = result
        self._library.refresh()
        self.changed.emit()


def _create_model_name(directory: Path) -> str:
    return f"{directory.name[:40]} {datetime.now():%Y-%m-%d %H.%M}"
