"""Checks that Qt can open a window, because Qt aborts the process if it cannot."""

import ctypes
import os
import sys

from PySide6.QtCore import QLibraryInfo, QMessageLogContext, QtMsgType, qInstallMessageHandler

from wsau_app.core.errors import WsauError
from wsau_app.core.system_libraries import convert_load_error


def prepare_display() -> None:
    qInstallMessageHandler(_handle_qt_message)
    default_platform = "wayland" if "WAYLAND_DISPLAY" in os.environ else "xcb"
    platform = os.environ.get("QT_QPA_PLATFORM") or default_platform
    if sys.platform != "linux" or platform != "xcb":
        return
    if not os.environ.get("DISPLAY"):
        raise WsauError(
            "there is no display for the window (DISPLAY is not set); "
            "`wsau --help` lists the commands that run without one"
        )
    plugin_directory = QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath)
    try:
        ctypes.CDLL(f"{plugin_directory}/platforms/libqxcb.so")
    except OSError as error:
        raise convert_load_error(error) from None


def _handle_qt_message(message_type: QtMsgType, _: QMessageLogContext, text: str) -> None:
    if message_type == QtMsgType.QtFatalMsg:
        cause = "the display cannot be opened" if "platform plugin" in text else text
        print(f"wsau: {cause}", file=sys.stderr, flush=True)
        os._exit(1)
    if "could not connect to display" in text or message_type == QtMsgType.QtCriticalMsg:
        print(f"wsau: {text}", file=sys.stderr)
