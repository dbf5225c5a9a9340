"""Deletes the face data that releases up to 0.2.0 cached, which nothing reads any more.

Their directories have ordinary names, so a file must match by both name and content.
"""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

_ARCHIVE_NAME = re.compile(r"[0-9a-f]{64}\.zip")
_DIGEST_NAME = re.compile(r"[0-9a-f]{64}\.sha256")
_PARTIAL_NAME = re.compile(r"([0-9a-f]{64}|\.[0-9a-f]{54}\.zip)\.[0-9a-f]{8}\.part")
_DIGEST_BYTES = 32
_FEATURE_SCHEMA = b"CREATE TABLE picture (key BLOB PRIMARY KEY, faces, features"


def delete_legacy_entries(cache_directory: Path) -> int:
    """Return the number of bytes deleted."""
    paths = [path for path in cache_directory.glob("recordings/*") if _is_recording_entry(path)]
    if _is_feature_database(database := cache_directory / "faces" / "features.sqlite"):
        paths += [database, *database.parent.glob("features.sqlite-journal")]
    size = 0
    for path in paths:
        with suppress(FileNotFoundError):  # another process deleted it
            size += path.stat().st_size
            path.unlink()
    for directory in {path.parent for path in paths}:
        with suppress(OSError):  # it is not empty
            directory.rmdir()
    return size


def _is_recording_entry(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile):
        if _DIGEST_NAME.fullmatch(path.name):
            return path.stat().st_size == _DIGEST_BYTES
        if _ARCHIVE_NAME.fullmatch(path.name):
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
            return names == ["rows", "annotations"] or "facts.npy" in names
    return bool(_PARTIAL_NAME.fullmatch(path.name))


def _is_feature_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return _FEATURE_SCHEMA in file.read(2**16)  # SQLite stores the schema in the first page
    return False
