"""Reads and writes a live recording's markers, in a CSV file with BIDS events columns."""

import csv
import os
from datetime import datetime
from pathlib import Path

from wsau_app.core.errors import WsauError
from wsau_app.recording.corrections import MARKER_MARK, Mark
from wsau_app.storage.csv_text import escape_formula, unescape_formula
from wsau_app.storage.files import open_text_for_writing
from wsau_app.storage.sheets import read_table

MARKERS_SUFFIX = ".markers.csv"
CAMERA_VIDEO_SUFFIX = ".camera.mp4"
_PARTIAL_MARKERS_SUFFIX = ".markers.partial.csv"
_HEADER = "onset", "duration", "trial_type", "origin", "clock"


def append_marker(path: Path, onset_s: float, text: str, origin: str, clock: datetime) -> None:
    with open_text_for_writing(path, append=True) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        if not stream.tell():
            writer.writerow(_HEADER)
        timestamp = clock.isoformat(timespec="milliseconds")
        row = [f"{onset_s:.4f}", 0, escape_formula(text), escape_formula(origin), timestamp]
        writer.writerow(row)


def get_recording_name(path: Path) -> str:
    """The common stem of a live recording's table and video, or of their partial files."""
    name = path.name.replace(".partial.", ".")
    return name.removesuffix(CAMERA_VIDEO_SUFFIX).removesuffix(".csv")


def find_markers_file(recording_path: Path) -> Path | None:
    """`recording_path` is a table or a video, which may have been renamed with its markers."""
    suffix = _PARTIAL_MARKERS_SUFFIX if ".partial." in recording_path.name else MARKERS_SUFFIX
    stems = get_recording_name(recording_path), recording_path.stem
    candidates = (recording_path.parent / f"{stem}{suffix}" for stem in stems)
    return next(filter(os.path.isfile, candidates), None)


def read_markers(recording_path: Path) -> tuple[Mark, ...]:
    if (path := find_markers_file(recording_path)) is None:
        return ()
    table = read_table(path, "onset", "trial_type")
    markers = []
    for row_number, row in table.iter_records():
        try:
            onset_s = table.parse_number(row["onset"])
            duration_s = table.parse_number(row.get("duration", "")) or 0
        except ValueError as error:
            raise WsauError(f"{path}: row {row_number}: {error}") from None
        if onset_s is not None:
            text = unescape_formula(row["trial_type"])
            markers.append(Mark(onset_s, onset_s + duration_s, MARKER_MARK, text))
    return tuple(sorted(markers))
