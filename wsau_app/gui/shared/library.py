"""The user's saved models and baselines, and the selected model."""

import re
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from wsau_app.core.errors import WsauError
from wsau_app.core.paths import get_data_directory
from wsau_app.gui.shared.preferences import Preferences
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.learning.model import MODEL_SUFFIX, PRETRAINED_MODELS, Model, load_model
from wsau_app.recording.baseline import BASELINE_SUFFIX, Baseline, load_baseline
from wsau_app.storage.files import check_not_existing, find_unused_path

_PRETRAINED_TITLES = {"default": "Default model", "paper": "Paper model (49 points)"}


def get_model_title(key: str) -> str:
    """`key` is the name of a pretrained model or the path of a model file."""
    return _PRETRAINED_TITLES.get(key) or Path(key).stem


def sanitize_file_name(text: str) -> str:
    """Convert user input to a name that is valid on every file system."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", text).strip(" .")[:60] or "_"


class Library(QObject):
    contents_changed = Signal()
    model_changed = Signal()

    def __init__(self, tasks: TaskRunner, preferences: Preferences) -> None:
        super().__init__()
        self._tasks = tasks
        self._preferences = preferences
        self._model_directory = get_data_directory() / "models"
        self._baseline_directory = get_data_directory() / "resting faces"
        self._load_task: Task | None = None
        self.model_key = "default"
        self.model = load_model()
        self.model_keys: list[str] = list(PRETRAINED_MODELS)
        self.baseline_names: list[str] = []
        self.refresh()

    def refresh(self) -> None:
        def scan_directories(_: Task) -> tuple[list[str], list[str]]:
            model_paths = list(self._model_directory.glob(f"*{MODEL_SUFFIX}"))
            model_paths.sort(key=lambda path: path.stat().st_mtime)
            model_keys = [str(path) for path in reversed(model_paths)]
            baseline_paths = self._baseline_directory.glob(f"*{BASELINE_SUFFIX}")
            return model_keys, sorted(path.stem for path in baseline_paths)

        def update_contents(contents: tuple[list[str], list[str]]) -> None:
            user_keys, self.baseline_names = contents
            self.model_keys = list(dict.fromkeys([*PRETRAINED_MODELS, *user_keys, self.model_key]))
            self.contents_changed.emit()

        self._tasks.start_task(scan_directories, update_contents)

    def select_model(self, key: str) -> None:
        """Load the model `key` in a worker, then select it. A failure keeps the current model."""

        def set_model(model: Model) -> None:
            self.model_key = key
            self.model = model
            self.model_keys = list(dict.fromkeys([*self.model_keys, key]))
            self._preferences.set("model", key)
            self.model_changed.emit()
            self.contents_changed.emit()

        def handle_error(error: WsauError) -> None:
            self._preferences.set("model", self.model_key)
            self._tasks.report_error(error)
            self.contents_changed.emit()

        cancel_tasks(self._load_task)
        self._load_task = self._tasks.start_task(lambda _: load_model(key), set_model, handle_error)

    def save_model(self, model: Model, name: str) -> str:
        """Save `model` under an unused variant of `name` and return its key. Call from a worker."""
        path = find_unused_path(self._model_directory / f"{sanitize_file_name(name)}{MODEL_SUFFIX}")
        model.save(path)
        return str(path)

    def is_user_model(self, key: str) -> bool:
        return Path(key).parent == self._model_directory

    def copy_model(self, key: str, target: Path, overwrite: bool = False) -> None:
        def write_copy(_: Task) -> None:
            check_not_existing([target], overwrite)
            load_model(key).save(target)

        def handle_error(error: WsauError) -> None:
            self._tasks.report_error(error, lambda: self.copy_model(key, target, overwrite=True))

        self._tasks.start_task(write_copy, on_error=handle_error)

    def delete_model(self, key: str) -> None:
        if key == self.model_key:
            self.model_key = "default"
            self.select_model("default")
        self._tasks.start_task(lambda _: Path(key).unlink(), lambda _: self.refresh())

    def save_baseline(self, baseline: Baseline, name: str, on_saved: Callable[[str], None]) -> None:
        """Save `baseline` under an unused variant of `name`, which is passed to `on_saved`."""

        def write_baseline(_: Task) -> str:
            path = find_unused_path(self.get_baseline_path(sanitize_file_name(name or "Person")))
            baseline.save(path)
            return path.stem

        def register_baseline(saved_name: str) -> None:
            self.baseline_names = sorted({*self.baseline_names, saved_name})
            self.contents_changed.emit()
            on_saved(saved_name)

        self._tasks.start_task(write_baseline, register_baseline)

    def get_baseline_path(self, name: str) -> Path:
        return self._baseline_directory / f"{name}{BASELINE_SUFFIX}"

    def load_named_baseline(self, name: str) -> Baseline | None:
        """Load the baseline `name`, or return None if `name` is empty. Call from a worker."""
        return load_baseline(self.get_baseline_path(name)) if name else None

    def delete_baseline(self, name: str) -> None:
        path = self.get_baseline_path(name)
        self._tasks.start_task(lambda _: path.unlink(), lambda _: self.refresh())
