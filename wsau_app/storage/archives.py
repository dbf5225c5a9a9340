"""The container for models and baselines: a versioned zip of JSON and arrays, with no pickle."""

import hashlib
import io
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import WsauError
from wsau_app.storage.files import replace_atomically
from wsau_app.storage.versioned_json import JsonFormat, OtherKindError, convert_read_errors

type Header = dict[str, Any]
type Arrays = Mapping[str, FloatArray]

_MAX_BYTES = 50 * 2**20
_HEADER_FILE_NAME = "header.json"


def _migrate_version_1(header: Header) -> Header:
    """Version 1 had one fixed feature vector, and no settings, profiles or occluded regions."""
    blocks_by_features = {"points49+hog12x12x12+pose/1": ["points/1", "gradients/1", "pose/1"]}
    blocks = blocks_by_features[header["features"]]
    defaults: Header = {"settings": {}, "profiles": {}, "hidden": []}
    return {**header, "blocks": blocks, "rest_blocks": blocks, **defaults}


_MIGRATIONS = [_migrate_version_1]


def _get_header_format(kind: str) -> JsonFormat:
    return JsonFormat(f"wsau-{kind}", _MIGRATIONS, kind_key="format")


class SavedArchive(ABC):
    """An immutable value that users keep as a file."""

    KIND: ClassVar[str]
    file: Path | None = None
    """The path that it was loaded from."""

    @abstractmethod
    def _serialize(self) -> tuple[Header, Arrays]: ...

    @classmethod
    @abstractmethod
    def _deserialize(cls, header: Header, arrays: Arrays, path: Path) -> Self:
        """`load` reports an exception from a missing key or an invalid value as a damaged file."""

    @cached_property
    def sha256(self) -> str:
        """The hash of its file."""
        return hashlib.sha256(self._archive_bytes).hexdigest()

    def save(self, path: Path | str) -> None:
        """Write it to `path`, replacing any file of that name: `model.save("mine.wsau")`."""
        with replace_atomically(Path(path)) as temporary_path:
            temporary_path.write_bytes(self._archive_bytes)

    @classmethod
    def load(cls, path: Path) -> Self:
        with convert_read_errors(path, f"not a wsau {cls.KIND}, or damaged"):
            with path.open("rb") as file:
                content = file.read(_MAX_BYTES)
            header, arrays = _parse_archive(content, cls.KIND, path)
            loaded = cls._deserialize(header, arrays, path)
        # Keep the original bytes, so that a migration changes neither `sha256` nor a saved copy.
        vars(loaded).update(_archive_bytes=content, file=path.absolute())
        return loaded

    @cached_property
    def _archive_bytes(self) -> bytes:
        """Deterministic: equal values give equal bytes."""
        header, arrays = self._serialize()
        header_text = _get_header_format(self.KIND).serialize(header, indent=2)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(_create_zip_info(_HEADER_FILE_NAME), header_text)
            for name, array in arrays.items():
                with archive.open(_create_zip_info(f"{name}.npy"), "w") as member:
                    np.save(member, np.ascontiguousarray(array, "<f4"))
        return buffer.getvalue()


def _create_zip_info(name: str) -> zipfile.ZipInfo:
    zip_info = zipfile.ZipInfo(name)
    zip_info.create_system = 3  # Unix; the default differs on Windows
    return zip_info


def _parse_archive(content: bytes, kind: str, path: Path) -> tuple[Header, Arrays]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise ValueError(f"the uncompressed size exceeds {_MAX_BYTES} bytes")
        try:
            header = _get_header_format(kind).parse(archive.read(_HEADER_FILE_NAME))
        except OtherKindError as error:
            if not str(error.kind).startswith("wsau-"):
                raise
            other_kind = str(error.kind).removeprefix("wsau-")
            raise WsauError(f"{path}: this is a {other_kind}, where a {kind} is needed") from None
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
            for name in archive.namelist()
            if name.endswith(".npy")
        }
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("an array contains NaN or infinity")
    return header, arrays
