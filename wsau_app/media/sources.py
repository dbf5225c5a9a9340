"""Input sources (videos, images, image sequences and cameras), and their discovery on disk."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from wsau_app.core.errors import convert_os_error
from wsau_app.core.progress import CancelCheck, never_cancel
from wsau_app.storage import cache

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".webp", ".heic", ".heif", ".bmp"}
    | {".pgm", ".ppm"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".wmv", ".gif", ".mpg", ".mpeg", ".mts"}
    | {".m2ts", ".ts", ".flv", ".ogv", ".3gp", ".mxf", ".asf", ".dv"}
)
_SYSTEM_DIRECTORIES = {
    "__macosx",
    "$recycle.bin",
    "system volume information",
    "@eadir",
    "lost+found",
}
_HASH_CACHE_MIN_BYTES = 2e6


@dataclass(eq=False)
class Source:
    """One input: a file or, if `path` is None, a camera or an array in memory."""

    label: str
    """The input as the user specified it."""
    path: Path | None = None
    """Absolute, so that it is valid in a worker with another working directory."""
    size: int = 0
    name: str = ""
    """Unique among the inputs, and usable in a file name."""
    stream: int | None = None
    """The index of the video stream; None for the one that a player shows by default."""
    image_paths: Sequence[Path] = ()
    """If `path` is a directory of frames, their paths in order."""
    frame_rate: float = 0
    is_live: bool = False
    """Whether its frames have a `capture_time`."""
    _sha256: str = field(default="", repr=False)
    _hashed_fingerprint: str | None = field(default=None, repr=False)

    @classmethod
    def from_file(cls, path: Path | str, name: str = "") -> Source:
        try:
            size = os.stat(path).st_size
        except OSError as error:
            raise convert_os_error(path, error) from None
        return cls(str(path), Path(os.path.abspath(path)), size, name)

    @property
    def file(self) -> Path:
        assert self.path
        return self.path

    @property
    def files(self) -> Sequence[Path]:
        return self.image_paths or [self.file]

    @property
    def is_image(self) -> bool:
        return self.path is not None and is_image(self.path) and not self.image_paths

    def compute_sha256(self, check_cancelled: CancelCheck = never_cancel) -> str:
        """Hash the content once, and reuse that result; empty if a file is unreadable."""
        if self._hashed_fingerprint is None:
            try:
                fingerprint = self._compute_fingerprint()
                self._sha256 = self._hash_files(fingerprint, check_cancelled)
            except OSError:
                return ""
            self._hashed_fingerprint = fingerprint
        return self._sha256

    def is_unchanged(self) -> bool:
        """Whether the files were hashed, and have not been modified since."""
        if self._hashed_fingerprint is not None:
            with suppress(OSError):
                return self._hashed_fingerprint == self._compute_fingerprint()
        return False

    def _compute_fingerprint(self) -> str:
        """Hash metadata that changes with any write, even one that restores size and mtime."""
        statuses = ((path, path.stat()) for path in self.files)
        files = [
            (str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            for path, status in statuses
        ]
        return cache.compute_key("file hash", files=files)

    def _hash_files(self, fingerprint: str, check_cancelled: CancelCheck) -> str:
        """A large file's hash is cached, so that reopening a video does not read all of it."""
        is_large = self.size > _HASH_CACHE_MIN_BYTES
        if is_large and (cached := cache.read_entry(fingerprint)):
            return cached.hex()
        names = "".join(path.name for path in self.image_paths)
        digest = hashlib.sha256(names.encode(errors="replace"))
        for path in self.files:
            with path.open("rb") as file:
                while block := file.read(2**17):
                    check_cancelled()
                    digest.update(block)
        if is_large:
            cache.write_entry(fingerprint, digest.digest())
        return digest.hexdigest()


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_media(path: Path) -> bool:
    return is_image(path) or path.suffix.lower() in VIDEO_SUFFIXES


def parse_camera_index(source: str | Path) -> int | None:
    """Return N for `camera:N`, and None for anything else."""
    match = re.fullmatch(r"camera:(\d{1,4})", str(source))
    return int(match[1]) if match else None


def compute_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Sort `frame2` before `frame10`."""
    tokens = re.split(r"([0-9]+)", name.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], name


def find_files(
    directory: Path, suffixes: frozenset[str], on_error: Callable[[str], None] | None = None
) -> Iterator[Path]:
    """Yield the files under `directory` in natural order, skipping hidden and system files.

    An unreadable subdirectory raises `WsauError`, unless `on_error` is given to take the message.
    """

    def handle_error(error: OSError) -> None:
        if on_error is None:
            raise convert_os_error(error.filename, error)
        on_error(str(convert_os_error(error.filename, error)))

    visited: set[str] = set()
    entries = os.walk(directory, onerror=handle_error, followlinks=True)
    for parent, subdirectories, file_names in entries:
        real_path = os.path.realpath(parent)
        if real_path in visited:  # a symbolic link to a directory that was already read
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = _sort_visible_names(subdirectories)
        for name in _sort_visible_names(file_names):
            path = Path(parent, name)
            if path.suffix.lower() in suffixes:
                yield path


def _sort_visible_names(names: list[str]) -> list[str]:
    return sorted(filter(_is_visible, names), key=compute_natural_sort_key)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.casefold() not in _SYSTEM_DIRECTORIES
