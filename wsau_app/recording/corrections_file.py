"""Loads and saves the corrections file of a video, and defines its schema."""

import errno
import hashlib
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from wsau_app.core.errors import WsauError
from wsau_app.core.paths import get_data_directory
from wsau_app.core.progress import CancelCheck, never_cancel
from wsau_app.media.sources import Source
from wsau_app.media.video import read_header
from wsau_app.recording.corrections import (
    Anchor,
    Corrections,
    Edit,
    Interval,
    Mark,
    PersonCorrections,
)
from wsau_app.storage.files import replace_atomically
from wsau_app.storage.versioned_json import Document, JsonFormat, convert_read_errors

CORRECTIONS_SUFFIX = ".corrections.json"

_FORMAT = JsonFormat("wsau corrections")
_MAX_FILE_BYTES = 50 * 10**6


class _SavedFile(NamedTuple):
    corrections: Corrections
    sha256: str
    supersedes_sha256: str
    """The hash of the file beside the video, if this one already includes its content."""


def load_corrections(source: Source, check_cancelled: CancelCheck = never_cancel) -> Corrections:
    """Load the corrections beside the video, merged with any in the data directory."""
    if source.is_image:
        return Corrections()
    primary_path, fallback_path = _get_paths(source)
    primary = _read_file(primary_path, source, check_cancelled)
    fallback = _read_file(fallback_path, source, check_cancelled)
    _require_reachable(source)  # otherwise a disconnected drive looks like having no corrections
    if primary and fallback and fallback.supersedes_sha256 != primary.sha256:
        return primary.corrections.merge(fallback.corrections)
    saved = fallback or primary
    return saved.corrections if saved else Corrections()


def save_corrections(corrections: Corrections, source: Source) -> None:
    """Save beside the video or, if its directory is read-only, in the data directory."""
    primary_path, fallback_path = _get_paths(source)
    is_writable = os.access(primary_path.parent, os.W_OK)
    content = {"video_sha256": source.compute_sha256(), **serialize_corrections(corrections)}
    if not is_writable and (primary := _read_file(primary_path, source)):
        content["supersedes_sha256"] = primary.sha256
    _require_reachable(source)
    with replace_atomically(primary_path if is_writable else fallback_path) as temporary_path:
        temporary_path.write_text(_FORMAT.serialize(content) + "\n")
    if is_writable:
        with suppress(OSError):
            fallback_path.unlink()  # `corrections` includes its content


def _get_paths(source: Source) -> tuple[Path, Path]:
    """The path beside the video, and the fallback in the data directory."""
    is_default_stream = (
        source.stream is None or source.stream == read_header(source.file).stream_index
    )
    stream_suffix = "" if is_default_stream else f".stream{source.stream}"
    name = f"{source.file.name}{stream_suffix}{CORRECTIONS_SUFFIX}"
    directory_hash = hashlib.sha256(bytes(source.file.parent)).hexdigest()[:16]
    return source.file.with_name(name), get_data_directory() / "corrections" / directory_hash / name


def _require_reachable(source: Source) -> None:
    try:
        source.file.stat()
    except OSError as error:
        raise WsauError(
            f"{source.file}: is unreachable ({error.strerror}), so its corrections cannot be read "
            "or changed; reconnect its drive and try again"
        ) from None


def _read_file(
    path: Path, source: Source, check_cancelled: CancelCheck = never_cancel
) -> _SavedFile | None:
    with convert_read_errors(path, "these corrections are damaged; repair or remove the file"):
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_FILE_BYTES)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
                return None
            raise
        content = _FORMAT.parse(data)
        video_sha256 = content["video_sha256"]
        corrections = _deserialize_corrections(content)
    if corrections and video_sha256 != source.compute_sha256(check_cancelled):
        raise WsauError(f"{path}: corrects another video of this name; rename or remove the file")
    sha256 = hashlib.sha256(data).hexdigest()
    return _SavedFile(corrections, sha256, content.get("supersedes_sha256", ""))


# The saved schema


def serialize_corrections(corrections: Corrections) -> dict[str, Any]:
    """The saved schema, which is independent of the classes' names and field order."""
    people = [_serialize_person(person) for person in corrections.people]
    marks = [[mark.onset_s, mark.offset_s, mark.kind, mark.text] for mark in corrections.marks]
    return {"people": people, "marks": marks}


def _serialize_person(person: PersonCorrections) -> Document:
    interval = person.baseline_interval
    return {
        "anchors": [[anchor.time_s, anchor.x, anchor.y] for anchor in person.anchors],
        "name": person.name,
        "rest": [interval.onset_s, interval.offset_s] if interval else None,
        "edits": [[edit.au, edit.onset_s, edit.offset_s, edit.present] for edit in person.edits],
    }


def _deserialize_corrections(content: Document) -> Corrections:
    marks = tuple(
        Mark(_parse_float(onset_s), _parse_float(offset_s), str(kind), str(text))
        for onset_s, offset_s, kind, text in content["marks"]
    )
    return Corrections(tuple(map(_deserialize_person, content["people"])), marks)


def _deserialize_person(content: Document) -> PersonCorrections:
    interval = content["rest"]
    return PersonCorrections(
        anchors=tuple(Anchor(*map(_parse_float, row)) for row in content["anchors"]),
        name=str(content["name"]),
        baseline_interval=Interval(*map(_parse_float, interval)) if interval else None,
        edits=tuple(
            Edit(int(au), _parse_float(onset_s), _parse_float(offset_s), bool(present))
            for au, onset_s, offset_s, present in content["edits"]
        ),
    )


def _parse_float(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(f"{number} is not finite")
    return number
