"""Creates and connects the state objects of all pages, without any widget."""

from wsau_app.gui.export.state import ExportState
from wsau_app.gui.label.capture import GuidedCapture
from wsau_app.gui.label.state import LabelState
from wsau_app.gui.label.thumbnails import ThumbnailCache
from wsau_app.gui.live.state import LiveState
from wsau_app.gui.review.state import ReviewState
from wsau_app.gui.shared.library import Library
from wsau_app.gui.shared.preferences import Preferences
from wsau_app.gui.shared.tasks import TaskRunner
from wsau_app.gui.study.state import StudyState
from wsau_app.gui.train.state import TrainState


class Workspace:
    def __init__(self, model: str | None = None) -> None:
        self.preferences = Preferences()
        self.tasks = TaskRunner()
        self.library = Library(self.tasks, self.preferences)
        self.live = LiveState(self.tasks, self.library)
        self.review = ReviewState(self.tasks, self.library)
        self.label = LabelState(self.tasks, self.library)
        self.thumbnails = ThumbnailCache(self.tasks)
        self.capture = GuidedCapture(self.live, self.label)
        self.train = TrainState(self.tasks, self.library, self.label)
        self.export = ExportState(self.tasks, self.library)
        self.study = StudyState(self.tasks, self.library)
        self.review.corrections_editor.saved.connect(self.study.invalidate_results)
        model_key = model or self.preferences.get("model", "default")
        if model_key != self.library.model_key:
            self.library.select_model(model_key)

    def shut_down(self) -> None:
        self.live.shut_down()
        self.review.close()
        self.label.flush_labels()
        self.tasks.shut_down()
        self.preferences.save()
