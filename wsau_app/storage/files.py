"""Atomic writes, so that no crash, full disk or concurrent run destroys a result or an input."""

import os
import secrets
import shutil
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from wsau_app.core.errors import OverwriteError, UsageError, WsauError, convert_os_error

_MAX_LISTED_FILES = 8
_MAX_HIDDEN_NAME_LENGTH = 50


def check_not_existing(paths: Iterable[Path], overwrite: bool = False) -> None:
    """The error lists all existing `paths`, because `overwrite` would apply to all of them."""
    existing = [path for path in paths if os.path.lexists(path)]
    if directory := next(filter(Path.is_dir, existing), None):
        raise UsageError(f"{directory}: is a directory, but the output must be a file")
    if existing and not overwrite:
        other_names = [path.name for path in existing[1:_MAX_LISTED_FILES]]
        if len(existing) > _MAX_LISTED_FILES:
            other_names.append(f"{len(existing) - _MAX_LISTED_FILES} more")
        message = f"{existing[0]}: exists already"
        if other_names:
            message += f", and so do {', '.join(other_names)}"
        raise OverwriteError(message)


def check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Compare by device and inode, so that links and other spellings of a path are detected."""
    outputs_by_id = {file_id: path for path in outputs if (file_id := _get_file_id(path))}
    if not outputs_by_id:
        return
    for path in filter(None, inputs):
        file_id = _get_file_id(path)
        if file_id in outputs_by_id:
            raise UsageError(f"{outputs_by_id[file_id]}: is an input, and would be overwritten")


def check_writable(path: Path) -> None:
    """Raise before the work starts if no file can be written at `path`."""
    with _use_temporary_path(path) as temporary_path:
        temporary_path.touch()


class StagedFiles:
    """A set of files that is committed entirely or not at all, and is locked against other runs.

    Until `commit`, the files have hidden temporary names. If `durable`, they are named
    `name.partial.ext` instead, and survive an error or a crash. The presence of `main_path` marks
    the set as complete.
    """

    def __init__(self, main_path: Path, durable: bool = False) -> None:
        from filelock import FileLock  # most commands never stage files

        self._main_path = main_path
        self._is_durable = durable
        self._temporary_paths: dict[Path, Path] = {}
        """By final path."""
        self._temporary_suffix = f"{_compute_name_checksum(main_path)}.part"
        self._lock = FileLock(_get_hidden_path(main_path, "lock"), timeout=0, thread_local=False)

    def __enter__(self) -> StagedFiles:
        directory = self._main_path.parent
        try:
            directory.mkdir(parents=True, exist_ok=True)
            had_lock_file = Path(self._lock.lock_file).exists()
            self._lock.acquire()
            if had_lock_file:  # the previous run was killed
                for stale_path in directory.glob(f".*.{self._temporary_suffix}"):
                    stale_path.unlink()
        except TimeoutError:
            raise WsauError(f"{self._main_path}: another run of wsau is writing it") from None
        except OSError as error:
            raise convert_os_error(self._main_path, error) from None
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        uncommitted = [] if self._is_durable else self._temporary_paths.values()
        for path in [*uncommitted, Path(self._lock.lock_file)]:
            with suppress(OSError):
                path.unlink()
        self._lock.release()
        if isinstance(error, OSError):
            raise convert_os_error(self._main_path, error) from None

    def stage(self, path: Path) -> Path:
        """Return the temporary path to write, which `commit` renames to `path`."""
        if path not in self._temporary_paths:
            if self._is_durable:
                partial_path = path.with_suffix(f".partial{path.suffix}")
                self._temporary_paths[path] = find_unused_path(partial_path)
            else:
                self._temporary_paths[path] = _get_hidden_path(path, self._temporary_suffix)
                self._temporary_paths[path].unlink(missing_ok=True)
        return self._temporary_paths[path]

    @property
    def file_names(self) -> list[str]:
        return [path.name for path in self._temporary_paths]

    def commit(
        self, replaced_paths: Collection[Path] = (), archive_directory: Path | None = None
    ) -> None:
        """Replace `replaced_paths` with the staged files. On failure, keep both sets and raise.

        The replaced files are deleted, or moved into `archive_directory`, which is created.
        """
        for temporary_path in self._temporary_paths.values():
            _sync_file(temporary_path)
        # The main file is removed first and added last, because it marks a complete set.
        backup_paths = {
            path: _create_backup_path(path, archive_directory)
            for path in sorted(replaced_paths, key=lambda path: path != self._main_path)
            if os.path.lexists(path)
        }
        final_paths = sorted(self._temporary_paths, key=lambda path: path == self._main_path)
        staged_moves = [(self._temporary_paths[path], path) for path in final_paths]
        try:
            check_not_existing(path for path in final_paths if path not in backup_paths)
            if archive_directory:
                archive_directory.mkdir(parents=True)
            _move_files([*backup_paths.items(), *staged_moves])
        except OSError as error:
            cause = convert_os_error(error.filename or self._main_path, error)
            raise self.save_conflicting_files(cause) from None
        except WsauError as error:
            raise self.save_conflicting_files(error) from None
        self._temporary_paths.clear()
        if not archive_directory:
            for backup_path in backup_paths.values():
                with suppress(OSError):
                    backup_path.unlink()

    def save_conflicting_files(self, cause: WsauError) -> WsauError:
        """Move the staged files into a new directory, and return an error that names it."""
        name = f"{self._main_path.stem.replace('.', ' ')} (new)"
        directory = find_unused_path(self._main_path.with_name(name))
        directory.mkdir()
        moves = [(source, directory / path.name) for path, source in self._temporary_paths.items()]
        _move_files(moves)
        self._temporary_paths.clear()
        return WsauError(f"{cause}. Nothing was replaced, and the new results are in {directory}")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, which replaces `path` if the block succeeds."""
    target = Path(os.path.realpath(path))  # preserves a symbolic link at `path`
    with _use_temporary_path(target) as temporary_path:
        yield temporary_path
        with suppress(OSError):
            shutil.copymode(target, temporary_path)
        _sync_file(temporary_path)
        temporary_path.replace(target)


def find_unused_path(path: Path) -> Path:
    """Return the first of `path`, `name 2.ext`, `name 3.ext`, ... that does not exist."""
    candidate = path
    counter = 1
    while os.path.lexists(candidate):
        counter += 1
        candidate = path.with_stem(f"{path.stem} {counter}")
    return candidate


def open_text_for_writing(path: Path, append: bool = False) -> TextIO:
    """Write UTF-8, with backslash escapes for file names that are not valid Unicode."""
    mode = "a" if append else "w"
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")  # type: ignore[return-value]


@contextmanager
def _use_temporary_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path in the directory of `path`, and delete any file there on exit."""
    temporary_path = _get_hidden_path(path, f"{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
    except OSError as error:
        raise convert_os_error(path, error) from None
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _move_files(moves: list[tuple[Path, Path]]) -> None:
    """Apply every (source, target) move, or roll back on an error or Ctrl-C."""
    completed: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            source.replace(target)
            completed.append((source, target))
    except BaseException:
        for source, target in reversed(completed):
            target.replace(source)
        raise


def _sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _create_backup_path(path: Path, archive_directory: Path | None) -> Path:
    if archive_directory:
        return archive_directory / path.name
    return _get_hidden_path(path, f"{secrets.token_hex(4)}.old")


def _get_hidden_path(path: Path, suffix: str) -> Path:
    # The name may already have the maximum length, so a checksum replaces the start of a long one.
    name = path.name
    if len(name) > _MAX_HIDDEN_NAME_LENGTH:
        name = _compute_name_checksum(path) + name[-_MAX_HIDDEN_NAME_LENGTH:]
    return path.with_name(f".{name}.{suffix}")


def _compute_name_checksum(path: Path) -> str:
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"


def _get_file_id(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
