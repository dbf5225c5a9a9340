"""Opens and closes the Live page's LSL and OSC streams, which are all off at startup."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Signal

from wsau_app.core.errors import WsauError
from wsau_app.core.options import ExportOptions, LiveOptions
from wsau_app.gui.shared.library import Library
from wsau_app.gui.shared.tasks import Task, TaskRunner
from wsau_app.live.marker_inlet import Marker, MarkerInlet
from wsau_app.live.outlets import Outlet
from wsau_app.live.streams import Streams, open_streams

_STREAMED_COLUMN_OPTIONS = ExportOptions(sides=True, expressions=True)


class StreamManager(QObject):
    changed = Signal()

    def __init__(
        self, tasks: TaskRunner, library: Library, on_marker: Callable[[Marker], None]
    ) -> None:
        super().__init__()
        self._tasks = tasks
        self._library = library
        self._on_marker = on_marker
        self.options = LiveOptions()
        self.is_changing = False
        self._streams = Streams()

    @property
    def outlets(self) -> list[Outlet]:
        return self._streams.outlets

    @property
    def inlet(self) -> MarkerInlet | None:
        return self._streams.inlet

    @property
    def summary(self) -> str:
        """A description of the open streams, or "" if there are none."""
        destinations = []
        if self.options.lsl:
            scope = "the network" if self.options.lsl_network else "this computer"
            destinations.append(f"LSL to {scope}")
        if self.options.osc:
            destinations.append(f"OSC to {self.options.osc}")
        phrases = [f"Sending {' and '.join(destinations)}"] if destinations else []
        if inlet := self.inlet:
            status = "Markers from" if inlet.is_connected else "Waiting for"
            phrases.append(f"{status} “{inlet.name}”")
        return ", ".join(phrases)

    def apply_options(self, options: LiveOptions) -> None:
        def reopen_streams(_: Task) -> Streams:
            previous_streams.close()
            return open_streams(options, _STREAMED_COLUMN_OPTIONS, model, self._on_marker)

        def set_streams(streams: Streams) -> None:
            self._streams = streams
            self.options = options
            self.is_changing = False
            self.changed.emit()

        def handle_error(error: WsauError) -> None:
            self.is_changing = False
            self._tasks.report_error(WsauError(f"All streams are off: {error}"))

        if options == self.options or self.is_changing:
            return
        previous_streams = self._streams
        model = self._library.model
        self._streams = Streams()
        self.options = LiveOptions()
        self.is_changing = True
        self.changed.emit()
        self._tasks.start_task(reopen_streams, set_streams, handle_error)

    def shut_down(self) -> None:
        self._streams.close()
