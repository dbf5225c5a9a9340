"""User-facing errors, whose messages name the file and the cause."""

from pathlib import Path

OUT_OF_MEMORY_MESSAGE = "there is not enough memory; close other programs, or use fewer workers"


class WsauError(Exception):
    """An error that the user can fix. Interfaces show its message, never a traceback."""


class UsageError(WsauError):
    """The options contradict each other, or the data they are used on."""


class OverwriteError(UsageError):
    """Output files exist. The user may choose another path, or allow overwriting."""


class BrokenVideoError(WsauError):
    """A video is truncated or damaged. The frames yielded before this error are valid."""


class InstallError(WsauError):
    """A file of wsau or a system dependency is missing, so every input would fail."""


def convert_os_error(path: Path | str, error: OSError) -> WsauError:
    """Return an error with the message `path: cause`."""
    return WsauError(f"{path}: {error.strerror or error}")
