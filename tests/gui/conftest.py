"""Fixtures for the GUI tests."""

import threading
from functools import partial

import pytest
from PySide6.QtWidgets import QMessageBox, QPushButton

from tests.support.commands import wait_until
from wsau_app.gui.app import create_window
from wsau_app.gui.workspace import Workspace
from wsau_app.media.feed import loop_video


@pytest.fixture
def wait_until_qt(qtbot):
    """A function that runs the Qt event loop until `condition()` is truthy."""
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=30_000)


@pytest.fixture(autouse=True)
def check_thread_leaks():
    initial_threads = set(threading.enumerate())
    yield
    wait_until(lambda: set(threading.enumerate()) <= initial_threads, seconds=5)


@pytest.fixture
def problems():
    """The error messages shown to the user. A test must remove those that it expects."""
    messages = []
    yield messages
    assert messages == []


@pytest.fixture
def workspace(qapp, problems):
    """The GUI state, without widgets."""
    workspace = Workspace()
    workspace.tasks.problem_reported.connect(problems.append)
    yield workspace
    workspace.shut_down()


@pytest.fixture
def window(qtbot, problems):
    window = create_window()
    window.workspace.tasks.problem_reported.connect(problems.append)
    qtbot.addWidget(window)
    window.show()
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow)
    return window


@pytest.fixture
def start_camera(wait_until_qt, clip):
    """A function that opens a fake camera playing `video` in real time, and waits for a face."""

    def start_fake_camera(workspace, video=clip):
        workspace.live.open_source("camera:0", partial(loop_video, video))
        wait_until_qt(lambda: workspace.live.display_state.face)

    return start_fake_camera


@pytest.fixture
def answer_dialog(wait_until_qt):
    """A function that waits for a message box and clicks its button that contains `text`."""

    def find_message_boxes(window):
        return [box for box in window.findChildren(QMessageBox) if box.isVisible()]

    def answer_message_box(window, text):
        wait_until_qt(lambda: find_message_boxes(window))
        (message_box,) = find_message_boxes(window)
        next(button for button in message_box.buttons() if text in button.text()).click()

    return answer_message_box


@pytest.fixture
def click_button():
    """A function that clicks the only push button in `parent` whose caption is `text`."""

    def click_by_text(parent, text):
        (button,) = (child for child in parent.findChildren(QPushButton) if child.text() == text)
        button.click()

    return click_by_text
