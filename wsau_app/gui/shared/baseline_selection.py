"""Assigns saved baselines to the displayed faces."""

from collections.abc import Callable

from wsau_app.core.errors import WsauError
from wsau_app.gui.shared.display_state import DisplayState
from wsau_app.gui.shared.library import Library
from wsau_app.gui.shared.tasks import TaskRunner
from wsau_app.recording.baseline import Baseline


class BaselineSelection:
    def __init__(
        self,
        tasks: TaskRunner,
        library: Library,
        display_state: DisplayState,
        on_change: Callable[[], None],
    ) -> None:
        self._tasks = tasks
        self._library = library
        self._display_state = display_state
        self._on_change = on_change
        self._assignments: dict[int | None, tuple[str, Baseline]] = {}
        """(name, baseline) by face ID.

        The key None means the main face; it holds a selection made before any face was detected.
        """

    @property
    def baselines(self) -> dict[int | None, Baseline]:
        return {face_id: baseline for face_id, (_, baseline) in self._assignments.items()}

    @property
    def selected_name(self) -> str:
        """The name of the current face's baseline, or "" if it has none."""
        name, _ = self._assignments.get(self._current_key, ("", None))
        return name

    def select_baseline(self, name: str) -> None:
        """Assign the baseline `name` to the current face. An empty `name` removes its baseline."""
        key = self._current_key
        # Bound now, so that a load that completes after `clear` updates the discarded dict.
        assignments = self._assignments

        def assign_baseline(baseline: Baseline | None) -> None:
            assignments.pop(key, None)
            if baseline:
                assignments[key] = name, baseline
            self._on_change()

        def handle_error(error: WsauError) -> None:
            self._tasks.report_error(error)
            self._on_change()

        self._tasks.start_task(
            lambda _: self._library.load_named_baseline(name), assign_baseline, handle_error
        )

    def clear(self) -> None:
        self._assignments = {}

    @property
    def _current_key(self) -> int | None:
        face_id = self._display_state.face_id
        displayed = self._display_state.displayed_frame
        is_main_face = displayed is not None and face_id == displayed.main_face_id
        return None if is_main_face and None in self._assignments else face_id
