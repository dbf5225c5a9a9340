"""The undo and redo history of an editor."""

from collections.abc import Callable


class UndoStack[State]:
    """Holds the states that edits replaced.

    `restore` applies a state and returns the one that it replaced. If it returns None, it has
    failed, and the history stays as it was.
    """

    def __init__(self, restore: Callable[[State], State | None]) -> None:
        self._restore = restore
        self._undo_states: list[State] = []
        self._redo_states: list[State] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_states)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_states)

    def push(self, replaced: State) -> None:
        self._undo_states.append(replaced)
        self._redo_states.clear()

    def undo(self) -> State | None:
        """Return the state that was restored, if any."""
        return self._restore_last(self._undo_states, self._redo_states)

    def redo(self) -> State | None:
        """Return the state that was restored, if any."""
        return self._restore_last(self._redo_states, self._undo_states)

    def clear(self) -> None:
        self._undo_states.clear()
        self._redo_states.clear()

    def _restore_last(self, source: list[State], destination: list[State]) -> State | None:
        if not source or (replaced := self._restore(source[-1])) is None:
            return None
        destination.append(replaced)
        return source.pop()
