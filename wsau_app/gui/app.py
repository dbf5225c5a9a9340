"""Creates the main window and runs the Qt event loop."""

import signal
import sys

from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from wsau_app.core.paths import RESOURCE_DIRECTORY
from wsau_app.gui.display import prepare_display
from wsau_app.gui.menus import add_menus
from wsau_app.gui.shared.tasks import convert_to_wsau_error
from wsau_app.gui.shared.theme import theme
from wsau_app.gui.window import MainWindow
from wsau_app.gui.workspace import Workspace

_SIGNAL_POLL_INTERVAL_MS = 250


def create_window(model: str | None = None) -> MainWindow:
    QApplication.setStyle("Fusion")
    QApplication.setWindowIcon(QIcon(str(RESOURCE_DIRECTORY / "gui" / "wsau.svg")))
    workspace = Workspace(model)
    theme.apply(workspace.preferences.get("theme", "system"))
    window = MainWindow(workspace)
    add_menus(window)
    return window


def run_application(source: str | None, model: str | None) -> int:
    def show_exception(_type: object, error: BaseException, _traceback: object) -> None:
        window.notification_banner.show_problem(str(convert_to_wsau_error(error)))

    prepare_display()
    app = QApplication(["wsau"])
    app.setDesktopFileName("wsau")
    window = create_window(model)
    app.styleHints().colorSchemeChanged.connect(lambda _: theme.apply(theme.name))
    sys.excepthook = show_exception
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: QTimer.singleShot(0, window.force_quit))
    # Python runs signal handlers only while it executes bytecode, not while Qt's loop is idle.
    signal_poll_timer = QTimer(interval=_SIGNAL_POLL_INTERVAL_MS)
    signal_poll_timer.timeout.connect(lambda: None)
    signal_poll_timer.start()
    window.show()
    if source:
        window.open_source(source)
    return app.exec()
