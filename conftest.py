"""Without Qt's system libraries, skip the tests that need them and say why."""

import pytest

from wsau_app.core.system_libraries import describe_missing_libraries

QT_PROBLEM = describe_missing_libraries("qt")

pytest_plugins = [] if QT_PROBLEM else ["pytestqt.plugin"]


def pytest_ignore_collect(collection_path):
    return True if QT_PROBLEM and collection_path.name == "gui" else None


def pytest_runtest_setup(item):
    if QT_PROBLEM and item.get_closest_marker("needs_qt"):
        pytest.skip(QT_PROBLEM)


def pytest_terminal_summary(terminalreporter):
    if QT_PROBLEM:
        terminalreporter.write_line(f"The window's tests were skipped: {QT_PROBLEM}")
