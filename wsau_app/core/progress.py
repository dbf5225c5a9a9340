"""Progress reporting and cancellation for long-running work."""

from collections.abc import Callable
from typing import NamedTuple


class ProgressUpdate(NamedTuple):
    stage: str
    completed: float
    total: float
    """0 if unknown."""
    loss: float | None = None


type ProgressCallback = Callable[[ProgressUpdate], None]
"""Called often. It cancels the work by raising `CancelledError`."""


type CancelCheck = Callable[[], None]
"""Like `ProgressCallback`, but only for cancellation."""


class CancelledError(Exception):
    """The user cancelled the work."""


def never_cancel() -> None:
    """The default `CancelCheck`."""


def ignore_progress(_: ProgressUpdate) -> None:
    """The default `ProgressCallback`."""
