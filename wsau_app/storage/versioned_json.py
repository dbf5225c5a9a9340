"""JSON documents that users keep: each names its kind and version, and migrates when read."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsau_app.core.errors import WsauError, convert_os_error

type Document = dict[str, Any]
type Migration = Callable[[Document], Document]

# What the parsers of JSON, zip and `.npy` raise, and what a wrong key or value does after them.
_DAMAGE_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, RuntimeError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, EOFError),
)


class NewerVersionError(Exception):
    """A file holds something that only a later wsau can read."""


class OtherKindError(ValueError):
    """The JSON is valid, but is of another kind, or another program's if `kind` is None."""

    def __init__(self, kind: object) -> None:
        super().__init__(kind)
        self.kind = kind


@dataclass(frozen=True)
class JsonFormat:
    kind: str
    migrations: Sequence[Migration] = ()
    """From version 1 to 2, from 2 to 3, and so on. Appending one raises the version."""
    kind_key: str = "kind"

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def serialize(self, content: Document, indent: int | None = None) -> str:
        document = {self.kind_key: self.kind, "version": self.version, **content}
        return json.dumps(document, indent=indent)

    def parse(self, data: bytes) -> Document:
        """Return the document in the current version. Call it inside `convert_read_errors`."""
        document = json.loads(data)
        kind = document.get(self.kind_key) if isinstance(document, dict) else None
        if kind != self.kind:
            raise OtherKindError(kind)
        if document["version"] > self.version:
            raise NewerVersionError
        for migrate in self.migrations[document["version"] - 1 :]:
            document = migrate(document)
        return dict(document)

    def matches_file(self, path: Path) -> bool:
        """Whether wsau wrote `path` as this kind, even if it has been damaged since."""
        return path.is_file() and self.kind.encode() in path.read_bytes()


@contextmanager
def convert_read_errors(path: Path, damage_message: str) -> Iterator[None]:
    """Raise any failure to read or parse `path` in the block as a `WsauError` that names it."""
    try:
        yield
    except OSError as error:
        raise convert_os_error(path, error) from None
    except NewerVersionError:
        raise WsauError(f"{path}: was saved by a newer wsau; upgrade wsau to open it") from None
    except _DAMAGE_ERRORS:
        raise WsauError(f"{path}: {damage_message}") from None
