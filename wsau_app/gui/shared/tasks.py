"""Runs functions on worker threads and delivers their results on the GUI thread."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from wsau_app.core.errors import OUT_OF_MEMORY_MESSAGE, OverwriteError, WsauError
from wsau_app.core.progress import CancelledError


class Task:
    """The handle shared by a worker and the GUI thread. A cancelled task runs no callback."""

    def __init__(self, dispatch: Callable[[Callable[[], None]], None]) -> None:
        """`dispatch` queues a function for the GUI thread."""
        self._dispatch = dispatch
        self._cancel_event = threading.Event()
        self._pending_arguments: dict[Callable[..., None], tuple[Any, ...]] = {}
        self._lock = threading.Lock()
        self.on_cancel: Callable[[], None] | None = None
        """Called by `cancel`, to wake a worker that may be blocked."""

    def cancel(self) -> None:
        self._cancel_event.set()
        if self.on_cancel:
            self.on_cancel()

    def check_cancelled(self, timeout_s: float = 0) -> None:
        """Raise CancelledError if the task is cancelled within `timeout_s`. Call from a worker."""
        if self._cancel_event.wait(timeout_s):
            raise CancelledError

    def post(self, callback: Callable[..., None], *arguments: Any) -> None:
        """Queue `callback(*arguments)` for the GUI thread."""
        self._dispatch(lambda: None if self._cancel_event.is_set() else callback(*arguments))

    def post_latest(self, callback: Callable[..., None], *arguments: Any) -> None:
        """Like `post`, but if `callback` is already queued, only replace its `arguments`."""
        self.check_cancelled()
        with self._lock:
            is_queued = callback in self._pending_arguments
            self._pending_arguments[callback] = arguments
        if not is_queued:
            self.post(self._invoke_with_latest_arguments, callback)

    def _invoke_with_latest_arguments(self, callback: Callable[..., None]) -> None:
        with self._lock:
            arguments = self._pending_arguments.pop(callback)
        callback(*arguments)


class TaskRunner(QObject):
    problem_reported = Signal(str)
    """An error message for the user, such as that of a task without an error handler."""
    overwrite_requested = Signal(str, object)
    """Output files exist. The arguments are the message and a function that overwrites them."""
    _callback_posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._tasks_by_thread: dict[threading.Thread, Task] = {}
        self._callback_posted.connect(self._invoke_callback, Qt.ConnectionType.QueuedConnection)

    def start_task[Result](
        self,
        function: Callable[[Task], Result],
        on_success: Callable[[Result], None] | None = None,
        on_error: Callable[[WsauError], None] | None = None,
    ) -> Task:
        """Run `function` on a new thread, then `on_success` or `on_error` on the GUI thread."""
        task = Task(self._callback_posted.emit)

        def run_task() -> None:
            try:
                result = function(task)
                if on_success:
                    task.post(on_success, result)
            except CancelledError:
                pass
            except Exception as error:
                task.post(on_error or self.report_error, convert_to_wsau_error(error))

        self._tasks_by_thread = {
            thread: other for thread, other in self._tasks_by_thread.items() if thread.is_alive()
        }
        # A daemon thread, so that a hung camera driver cannot prevent the process from exiting.
        worker = threading.Thread(target=run_task, name="task", daemon=True)
        self._tasks_by_thread[worker] = task
        worker.start()
        return task

    def report_error(
        self, error: WsauError, retry_with_overwrite: Callable[[], None] | None = None
    ) -> None:
        """Show `error`, or offer `retry_with_overwrite` if `error` is an OverwriteError."""
        if retry_with_overwrite and isinstance(error, OverwriteError):
            self.overwrite_requested.emit(str(error), retry_with_overwrite)
        else:
            self.problem_reported.emit(str(error))

    def shut_down(self, timeout_s: float = 20) -> None:
        """Cancel all tasks and wait up to `timeout_s` for the workers to clean up their files."""
        deadline = time.monotonic() + timeout_s
        for task in self._tasks_by_thread.values():
            task.cancel()
        for thread in self._tasks_by_thread:
            thread.join(max(0, deadline - time.monotonic()))

    def _invoke_callback(self, callback: Callable[[], None]) -> None:
        callback()


def convert_to_wsau_error(error: BaseException) -> WsauError:
    if isinstance(error, WsauError):
        return error
    if isinstance(error, MemoryError):
        return WsauError(OUT_OF_MEMORY_MESSAGE.capitalize())
    if isinstance(error, OSError):
        return WsauError(f"{error.filename or 'I/O error'}: {error.strerror or error}")
    logging.getLogger("wsau").error("Unexpected error", exc_info=error)
    return WsauError(f"Unexpected error: {error!r}")


def cancel_tasks(*tasks: Task | None) -> None:
    for task in tasks:
        if task:
            task.cancel()
