"""Expands the input paths into uniquely named sources, and hashes them for the sidecar."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from wsau_app.core.errors import UsageError, WsauError
from wsau_app.core.progress import CancelCheck, never_cancel
from wsau_app.export.companions.annotated_video import AnnotatedVideoWriter
from wsau_app.media.sequence import parse_frame_numbers
from wsau_app.media.sources import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Source, find_files
from wsau_app.recording.corrections import Corrections
from wsau_app.recording.corrections_file import load_corrections, serialize_corrections

_MAX_NAME_BYTES = 150  # leaves room for suffixes within any file system's limit


def find_sources(
    inputs: Iterable[Path | str], frame_rate: float | None = None, stream: int | None = None
) -> tuple[list[Source], list[str]]:
    """The deduplicated sources, and a problem message for each input that yields none.

    With a `frame_rate`, the images in each directory are the frames of one video.
    """
    sources: dict[Path, Source] = {}
    problems: list[str] = []
    for input_path in map(Path, inputs):
        is_directory = os.path.isdir(input_path)
        named_paths = [(input_path, input_path.name)]
        if is_directory:
            media_paths = find_files(input_path, IMAGE_SUFFIXES | VIDEO_SUFFIXES, problems.append)
            named_paths = [
                (path, "__".join(path.relative_to(input_path).parts))
                for path in media_paths
                if not path.name.endswith(AnnotatedVideoWriter.SUFFIX)
            ]
            if not named_paths:
                problems.append(f"{input_path}: the directory contains no videos or images")
        input_sources: list[Source] = []
        for path, name in named_paths:
            try:
                source = Source.from_file(path, name)
            except WsauError as error:
                problems.append(str(error))
                continue
            if path.is_file():
                input_sources.append(source)
            else:
                problems.append(f"{path}: not a regular file")
        if frame_rate and is_directory:
            input_sources = _group_image_sequences(input_sources, frame_rate, problems)
        for source in input_sources:
            sources.setdefault(source.file, source).stream = stream
    if frame_rate and not problems and not any(source.image_paths for source in sources.values()):
        raise UsageError(
            f"a frame rate ({frame_rate:g}) was given, "
            "but no input is a directory of numbered images"
        )
    return _make_names_unique(list(sources.values())), problems


def _group_image_sequences(
    sources: list[Source], frame_rate: float, problems: list[str]
) -> list[Source]:
    """Replace the images of each directory with one video source. Appends to `problems`."""
    groups: dict[Path, list[Source]] = defaultdict(list)
    for source in sources:
        groups[source.file.parent if source.is_image else source.file].append(source)
    videos = []
    for directory, group in groups.items():
        first = group[0]
        if not first.is_image:
            videos.append(first)
            continue
        image_paths = [source.file for source in group]
        try:
            parse_frame_numbers(image_paths)
        except WsauError as error:
            problems.append(str(error))
            continue
        video = Source(
            label=str(Path(first.label).parent),
            path=directory,
            size=sum(source.size for source in group),
            name=first.name.removesuffix(first.file.name).removesuffix("__") or directory.name,
            image_paths=image_paths,
            frame_rate=frame_rate,
        )
        videos.append(video)
    return videos


def _make_names_unique(sources: list[Source]) -> list[Source]:
    """Prefix a duplicate or overlong name with its directory, then if needed with a path hash."""

    def prefix_with_directory(source: Source) -> str:
        component_count = source.name.count("__") + 2  # one more than the name has
        return "__".join(source.file.parts[1:][-component_count:])

    def prefix_with_hash(source: Source) -> str:
        return f"{hashlib.sha256(bytes(source.file)).hexdigest()[:8]}__{source.name[-35:]}"

    for create_name in (prefix_with_directory, prefix_with_hash):
        # Case-insensitive, like the file systems of Windows and macOS.
        name_counts = Counter(source.name.casefold() for source in sources)
        renamed_sources = []
        for source in sources:
            is_unique = name_counts[source.name.casefold()] == 1
            is_usable = is_unique and len(os.fsencode(source.name)) <= _MAX_NAME_BYTES
            renamed_sources.append(
                source if is_usable else replace(source, name=create_name(source))
            )
        sources = renamed_sources
    return sources


def describe_sources(
    sources: list[Source], check_cancelled: CancelCheck = never_cancel
) -> dict[str, Any]:
    """The sidecar's `inputs`, which identify `sources` by path and content."""
    if len(sources) == 1:
        (source,) = sources
        sha256 = source.compute_sha256(check_cancelled)
        return {"path": str(source.path), "bytes": source.size, "sha256": sha256}
    # Released sidecars hold a hash of this exact text, so it must not change.
    listing = repr(
        [(str(source.path), source.compute_sha256(check_cancelled)) for source in sources]
    )
    return {"files": len(sources), "listing_sha256": hashlib.sha256(listing.encode()).hexdigest()}


def compute_corrections_digest(sources: list[Source]) -> str:
    """The SHA-256 of the corrections of `sources`, or "" if there are none."""
    all_corrections: list[Corrections] = []
    for source in sources:
        with suppress(WsauError):  # the analysis of `source` reports this error
            if corrections := load_corrections(source):
                all_corrections.append(corrections)
    text = f"[{', '.join(map(_format_digest_input, all_corrections))}]"
    return hashlib.sha256(text.encode()).hexdigest() if all_corrections else ""


def _format_digest_input(corrections: Corrections) -> str:
    """Released sidecars hold a hash of this exact text, so it must not change."""

    def format_tuple(items: list[str]) -> str:
        return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"

    def format_rows(template: str, rows: list[list[Any]]) -> str:
        return format_tuple([template.format(*row) for row in rows])

    def format_person(person: dict[str, Any]) -> str:
        anchors = format_rows("Anchor(time_s={}, x={}, y={})", person["anchors"])
        edits = format_rows("Edit(au={}, onset_s={}, offset_s={}, present={})", person["edits"])
        interval = person["rest"] and "Span(onset_s={}, offset_s={})".format(*person["rest"])
        return f"Person(anchors={anchors}, name={person['name']!r}, rest={interval}, edits={edits})"

    content = serialize_corrections(corrections)
    people = format_tuple([format_person(person) for person in content["people"]])
    marks = format_rows("Mark(onset_s={}, offset_s={}, kind={!r}, text={!r})", content["marks"])
    return f"Corrections(people={people}, marks={marks})"
