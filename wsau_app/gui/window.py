"""The main window, which holds the pages and navigates between them."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, QSize, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QResizeEvent
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from wsau_app.core.paths import SAMPLE_IMAGE
from wsau_app.gui.export.page import ExportPage
from wsau_app.gui.label.page import LabelPage
from wsau_app.gui.live.page import LivePage
from wsau_app.gui.page_rail import NavigationRail
from wsau_app.gui.review.page import ReviewPage
from wsau_app.gui.shared.controls import (
    STRETCH,
    ValueComboBox,
    create_column,
    create_label,
    create_row,
    create_scroll_area,
)
from wsau_app.gui.shared.dialogs import MEDIA_FILTER, FileDialogs
from wsau_app.gui.shared.library import get_model_title
from wsau_app.gui.shared.messages import NotificationBanner, request_confirmation
from wsau_app.gui.study.page import StudyPage
from wsau_app.gui.train.page import TrainPage
from wsau_app.gui.workspace import Workspace
from wsau_app.learning.model import MODEL_SUFFIX
from wsau_app.media.sources import parse_camera_index
from wsau_app.study.proposal import LOG_SUFFIXES


class MainWindow(QMainWindow):
    page_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.workspace = workspace
        self.dialogs = FileDialogs(self, workspace.preferences)
        self.live = LivePage(
            workspace, self.dialogs, self.prompt_for_file, self.open_sample, self.open_source
        )
        self.review = ReviewPage(workspace, self.dialogs, self.prompt_for_file, self.open_sample)
        self.label = LabelPage(
            workspace, self.dialogs, self.prompt_for_directory, self._start_capture
        )
        self.train = TrainPage(
            workspace, self.dialogs, self._prompt_for_training_directory, self._use_model_live
        )
        self.export = ExportPage(workspace, self.dialogs)
        self.study = StudyPage(workspace, self.dialogs, self._review_study_video)
        self.pages: dict[str, QWidget] = {
            "live": self.live,
            "review": self.review,
            "label": self.label,
            "train": self.train,
            "export": self.export,
            "study": self.study,
        }
        self.current_page = "live"
        self._is_quit_forced = False

        self._page_stack = QStackedWidget()
        for page in self.pages.values():
            self._page_stack.addWidget(page)
        self._navigation_rail = NavigationRail(self.pages)
        self._title_label = create_label(role="title")
        self.model_combo_box = ValueComboBox(workspace.library.select_model, width=250)
        header = create_row(
            self._title_label, STRETCH, create_label("Model", "muted"), self.model_combo_box
        )
        content = create_column(header, (self._page_stack, 1), spacing=10)
        content.setContentsMargins(14, 10, 14, 14)
        scroll_area = create_scroll_area(create_row(self._navigation_rail, (content, 1), spacing=0))
        self.setCentralWidget(scroll_area)
        self.notification_banner = NotificationBanner(scroll_area)

        self._navigation_rail.page_selected.connect(self.show_page)
        workspace.tasks.problem_reported.connect(self.notification_banner.show_problem)
        for sender in (workspace.live, workspace.export, workspace.study, self.review):
            sender.notice_posted.connect(self.notification_banner.show_notice)
        workspace.tasks.overwrite_requested.connect(self._confirm_overwrite)
        workspace.library.contents_changed.connect(self._update_model_and_title)
        workspace.live.changed.connect(self._update_model_and_title)
        workspace.label.sample_added.connect(self._report_added_sample)
        workspace.capture.finished.connect(lambda: self.show_page("label"))
        self._update_model_and_title()
        self.show_page("live")
        self.resize(QSize(1280, 720).boundedTo(self.screen().availableSize()))
        self.restoreGeometry(workspace.preferences.get("geometry", QByteArray()))

    def show_page(self, name: str) -> None:
        self.current_page = name
        self._page_stack.setCurrentWidget(self.pages[name])
        self._navigation_rail.buttons[name].setChecked(True)
        self._title_label.setText(name.capitalize())
        self.notification_banner.set_page(name)
        if name != "review" and self.workspace.review.player.is_playing:
            self.workspace.review.player.set_playing(False)
        if name != "live":
            self.workspace.capture.stop()
        focus_widget = self.label.grid if name == "label" else self._page_stack
        focus_widget.setFocus()
        self._update_model_and_title()
        self.page_changed.emit()

    def open_source(self, source: str | Path) -> None:
        """Open a camera, a study manifest, a model, a directory to label, or a file to review."""
        path = Path(source)
        if (camera_index := parse_camera_index(source)) is not None:
            self.show_page("live")
            self.workspace.live.open_camera(camera_index)
        elif path.suffix.lower() in LOG_SUFFIXES:
            self.show_page("study")
            self.workspace.study.open(path)
            self.workspace.preferences.add_recent_path(path)
        elif path.suffix == MODEL_SUFFIX:
            self.workspace.library.select_model(str(path.absolute()))
        else:
            # `is_dir` can block for seconds on a network drive.
            self.workspace.tasks.start_task(
                lambda _: path.is_dir(), lambda is_directory: self._open_path(path, is_directory)
            )

    def open_sample(self) -> None:
        self.open_source(SAMPLE_IMAGE)

    def prompt_for_file(self) -> None:
        if path := self.dialogs.select_file("Open a video or picture", MEDIA_FILTER):
            self.open_source(path)

    def prompt_for_directory(self) -> None:
        if directory := self.dialogs.select_directory("Open a folder of pictures"):
            self.open_source(directory)

    def prompt_for_study(self) -> None:
        self.show_page("study")
        self.study.prompt_for_manifest()

    def force_quit(self) -> None:
        """Close without confirmation. Recordings and labels are still saved if possible."""
        self._is_quit_forced = True
        self.close()

    def _review_study_video(self, path: Path) -> None:
        self.show_page("review")
        self.workspace.review.open(path, study_rows=self.workspace.study.rows)
        self.workspace.preferences.add_recent_path(path)

    def _open_path(self, path: Path, is_directory: bool) -> None:
        if is_directory:
            self.show_page("label")
            self.workspace.label.open(path)
        else:
            self.show_page("review")
            self.workspace.review.open(path)
        if path != SAMPLE_IMAGE:
            self.workspace.preferences.add_recent_path(path)

    def _prompt_for_training_directory(self) -> None:
        if directory := self.dialogs.select_directory("Open a labelled folder"):
            self.workspace.label.open(directory)

    def _start_capture(self, subject: str) -> None:
        self._start_live_view()
        self.workspace.capture.start(subject)

    def _use_model_live(self, model_key: str) -> None:
        self.workspace.library.select_model(model_key)
        self._start_live_view()

    def _start_live_view(self) -> None:
        self.show_page("live")
        if self.workspace.live.source is None and self.workspace.live.cameras:
            self.live.start_camera()

    def _report_added_sample(self) -> None:
        if self.current_page != "label" and not self.workspace.capture.is_running:
            expression = self.workspace.label.samples[-1].expression
            self.notification_banner.show_notice(f"Added an example of {expression}.")

    def _confirm_overwrite(self, cause: str, overwrite: Callable[[], None]) -> None:
        request_confirmation(self, f"{cause}.\n\nReplace what is there?", "Replace", overwrite)

    def _update_model_and_title(self) -> None:
        library = self.workspace.library
        live = self.workspace.live
        model_titles = {key: get_model_title(key) for key in library.model_keys}
        self.model_combo_box.set_options(model_titles, library.model_key)
        self.model_combo_box.setEnabled(live.recorder is None)
        # The camera and streams stay active on other pages, so the window title reports them.
        title = "wsau"
        if live.recorder:
            title += " (recording)"
        elif live.source:
            title += " (camera on)"
        if live.streams.summary:
            title += f" — {live.streams.summary}"
        self.setWindowTitle(title)

    def _list_quit_warnings(self) -> list[str]:
        warnings = []
        if self.workspace.live.recorder:
            warnings.append("A recording is running; quitting saves and ends it.")
        if self.workspace.live.finishing_progress:
            warnings.append(
                "A recording is being finished. Quitting may leave it as it was measured live."
            )
        if save_error := self.workspace.label.save_error:
            warnings.append(f"Some labels are not saved. {save_error}")
        return warnings

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.notification_banner.update_position()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if self.current_page == "study":
            self.study.handle_drop(paths)
        elif len(paths) == 1 and self.current_page != "export":
            self.open_source(paths[0])
        else:
            self.show_page("export")
            self.export.add_inputs(paths)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self.workspace.label.reload_if_changed()
            self.workspace.study.reload_if_changed()
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.workspace.label.flush_labels()
        warnings = self._list_quit_warnings()
        if warnings and not self._is_quit_forced:
            event.ignore()
            request_confirmation(self, "\n\n".join(warnings), "Quit anyway", self.force_quit)
            return
        self.workspace.preferences.set("geometry", self.saveGeometry())
        self.hide()
        self.workspace.shut_down()
