"""The cache: checksummed entries that can be computed again, under one size limit.

An entry's format may change freely, and a failure to read or write one only costs time. The cache
directory may hold the user's files too, so only files with an entry's name are ever deleted.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import time
import weakref
import zlib
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

from wsau_app import __version__
from wsau_app.core.errors import UsageError, convert_os_error
from wsau_app.core.paths import get_cache_directory
from wsau_app.core.versions import get_library_versions
from wsau_app.storage.legacy_cache import delete_legacy_entries

CACHE_VERSION = 4
"""Increment it with any change to a cached value, so that earlier entries are not read."""
DEFAULT_LIMIT_MB = 5000

_RESERVED_DISK_BYTES = 500e6  # left free for results
_PARTIAL_TIMEOUT_S = 24 * 3600  # an older partial entry belongs to a killed process
_CHECKSUM_BYTES = 4
_READ_BYTES = 2**20
_FILE_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{8})?\.wsau-cache")

_bytes_until_eviction: dict[Path, float] = {}
"""By directory. A scan after each of 20,000 images would take longer than measuring them."""


def compute_key(kind: str, **dependencies: object) -> str:
    """Hash the JSON of `dependencies` with the versions of wsau and its libraries."""
    versions = [CACHE_VERSION, __version__, get_library_versions()]
    text = json.dumps([kind, dependencies, versions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def open_entry(key: str) -> BinaryIO | None:
    """Open the entry's payload; None if it is missing or fails its checksum.

    The whole entry is verified first, because a caller may stream results from it.
    """
    path = _get_entry_path(key)
    with suppress(OSError), ExitStack() as on_failure:
        file = on_failure.enter_context(path.open("rb"))
        expected = file.read(_CHECKSUM_BYTES)
        checksum = zlib.crc32(key.encode())
        while block := file.read(_READ_BYTES):
            checksum = zlib.crc32(block, checksum)
        if checksum.to_bytes(_CHECKSUM_BYTES) == expected:
            file.seek(_CHECKSUM_BYTES)
            on_failure.pop_all()
            with suppress(OSError):
                os.utime(path)  # eviction is by modification time
            return file
    return None


def read_entry(key: str) -> bytes | None:
    if file := open_entry(key):
        with file, suppress(OSError):
            return file.read()
    return None


def write_entry(key: str, payload: bytes) -> None:
    with closing(EntryWriter(key)) as writer:
        writer.write(payload)
        writer.commit()


class EntryWriter:
    """Streams one entry. On an I/O error or past the size limit, it discards the entry."""

    def __init__(self, key: str) -> None:
        self._path = _get_entry_path(key)
        self._partial_path = self._path.with_stem(f"{key}.{secrets.token_hex(4)}")
        # Also runs at exit, for an interrupt that comes before the caller can guard this writer.
        weakref.finalize(self, _delete_file, self._partial_path)
        self._checksum = zlib.crc32(key.encode())
        self._size = _CHECKSUM_BYTES
        self._max_size = _get_limit_bytes()
        self._file: BinaryIO | None = None
        if self._max_size:
            with suppress(OSError):
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                free_bytes = shutil.disk_usage(self._path.parent).free
                self._max_size = min(self._max_size, free_bytes - _RESERVED_DISK_BYTES)
                self._file = self._partial_path.open("xb")
                self._file.seek(_CHECKSUM_BYTES)

    def write(self, data: bytes) -> None:
        self._size += len(data)
        if self._file and self._size <= self._max_size:
            with suppress(OSError):
                self._file.write(data)
                self._checksum = zlib.crc32(data, self._checksum)
                return
        self.close()

    def commit(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.seek(0)
                self._file.write(self._checksum.to_bytes(_CHECKSUM_BYTES))
                self._file.close()
                self._partial_path.replace(self._path)
                self._file = None
                _evict_entries(self._path.parent, self._size)

    def close(self) -> None:
        """Discard the entry unless it was committed."""
        if self._file:
            with suppress(OSError):
                self._file.close()
            self._file = None
        _delete_file(self._partial_path)


def clear_cache() -> int:
    """Delete every entry, and return their size in bytes."""
    try:
        size = delete_legacy_entries(get_cache_directory())
        for path, status in _list_entries(_get_entry_directory()):
            path.unlink(missing_ok=True)
            size += status.st_size
    except OSError as error:
        raise convert_os_error(error.filename or get_cache_directory(), error) from None
    return size


def _delete_file(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _get_entry_directory() -> Path:
    return get_cache_directory() / "wsau-cache"


def _get_entry_path(key: str) -> Path:
    return _get_entry_directory() / f"{key}.wsau-cache"


def _get_limit_bytes() -> float:
    megabytes = os.environ.get("WSAU_CACHE_LIMIT_MB") or str(DEFAULT_LIMIT_MB)
    if not megabytes.replace(".", "", 1).isdecimal():
        raise UsageError(f"WSAU_CACHE_LIMIT_MB is '{megabytes}', not a number of megabytes")
    return 1e6 * float(megabytes)


def _list_entries(directory: Path) -> list[tuple[Path, os.stat_result]]:
    """Complete and partial entries, least recently used first."""
    entries = []
    for path in directory.glob("*.wsau-cache"):
        if _FILE_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another process evicted it
                entries.append((path, path.lstat()))
    return sorted(entries, key=lambda entry: entry[1].st_mtime_ns)


def _evict_entries(directory: Path, added_bytes: int) -> None:
    is_first_write = directory not in _bytes_until_eviction
    _bytes_until_eviction[directory] = _bytes_until_eviction.get(directory, 0) - added_bytes
    if _bytes_until_eviction[directory] > 0:
        return
    if is_first_write:
        with suppress(OSError):
            delete_legacy_entries(directory.parent)
    limit_bytes = _get_limit_bytes()
    entries = _list_entries(directory)
    total_bytes = sum(status.st_size for _, status in entries)
    target_bytes = limit_bytes if total_bytes <= limit_bytes else 0.9 * limit_bytes
    for path, status in entries[:-1]:
        is_partial = len(path.suffixes) > 1
        is_abandoned = status.st_mtime < time.time() - _PARTIAL_TIMEOUT_S
        should_delete = is_abandoned if is_partial else total_bytes > target_bytes
        if should_delete:
            with suppress(OSError):
                path.unlink()
                total_bytes -= status.st_size
    _bytes_until_eviction[directory] = min(limit_bytes - total_bytes, limit_bytes / 100)
