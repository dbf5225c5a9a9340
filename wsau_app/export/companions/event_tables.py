"""Writes the event table and the summary table."""

import csv
from collections.abc import Callable, Iterable
from math import nan
from pathlib import Path

from wsau_app.analysis.events import Event, EventFinder
from wsau_app.analysis.summary import Summarizer, Summary
from wsau_app.core.facs import format_au, get_action_unit
from wsau_app.export.companions.writer import CompanionWriter
from wsau_app.recording.recording import NO_FACE, Provenance, Recording
from wsau_app.storage.csv_text import escape_formula, escape_path, format_number
from wsau_app.storage.files import open_text_for_writing

# The heading, format specification and value getter of each numeric column.
type _Schema[Row] = list[tuple[str, str, Callable[[Row], float]]]

_EVENT_SCHEMA: _Schema[Event] = [
    ("onset_s", ".4f", lambda event: event.onset_s),
    ("peak_s", ".4f", lambda event: event.peak_s),
    ("offset_s", ".4f", lambda event: event.offset_s),
    ("peak_strength", ".4f", lambda event: event.peak_strength),
    ("onset_frame", ".0f", lambda event: event.onset_frame),
    ("peak_frame", ".0f", lambda event: event.peak_frame),
    ("offset_frame", ".0f", lambda event: event.offset_frame),
    ("corrected", ".0f", lambda event: event.corrected),
]
_SUMMARY_SCHEMA: _Schema[Summary] = [
    ("measured_s", ".4f", lambda row: row.measured_s),
    ("share_of_time", ".4f", lambda row: row.share_of_time),
    ("events", ".0f", lambda row: row.events),
    ("events_per_minute", ".4f", lambda row: row.events_per_minute),
    ("mean_strength", ".4f", lambda row: row.mean_strength),
    ("measured_s_not_speaking", ".4f", lambda row: row.measured_s_not_speaking),
    ("share_of_time_not_speaking", ".4f", lambda row: row.share_of_time_not_speaking),
    ("mean_strength_not_speaking", ".4f", lambda row: row.mean_strength_not_speaking),
    ("corrected", ".0f", lambda row: row.corrected),
]


class _SharedTableWriter(CompanionWriter):
    """Appends one video's rows to a CSV file that all the videos of an AU table share."""

    IS_SHARED = True

    def __init__(self, path: Path, provenance: Provenance) -> None:
        super().__init__(path, provenance)
        self._face_ids_with_baseline: set[int] = set()

    def write(self, chunk: Recording) -> None:
        self._face_ids_with_baseline.update(chunk["face_id"][chunk["baseline"]].tolist())

    def _get_baseline_name(self, face_id: int) -> str:
        if face_id not in self._face_ids_with_baseline:
            return ""
        names = self.provenance.baseline_names
        return names.get(face_id, names.get(None, ""))

    def _append_rows[Row: Event | Summary](self, schema: _Schema[Row], rows: Iterable[Row]) -> None:
        numeric_headings = [heading for heading, _, _ in schema]
        header = ["source", "face_id", "au", "name", *numeric_headings, "face_name", "baseline"]
        source = escape_path(self.provenance.source.label)
        with open_text_for_writing(self.path, append=True) as stream:
            csv_writer = csv.writer(stream, lineterminator="\n")
            if not stream.tell():
                csv_writer.writerow(header)
            for row in rows:
                if row.face_id == NO_FACE:
                    cells = [source, "", "", "", 0]  # `measured_s` is 0
                    csv_writer.writerow(cells + [""] * (len(header) - len(cells)))
                    continue
                csv_writer.writerow(
                    [
                        source,
                        row.face_id,
                        format_au(row.au),
                        get_action_unit(row.au).name,
                        *(format_number(get_value(row), spec) for _, spec, get_value in schema),
                        escape_formula(self.provenance.get_face_name(row.face_id)),
                        escape_formula(self._get_baseline_name(row.face_id)),
                    ]
                )


class EventTableWriter(_SharedTableWriter):
    SUFFIX = ".events.csv"

    def __init__(self, path: Path, provenance: Provenance) -> None:
        super().__init__(path, provenance)
        self._event_finder = EventFinder()

    def write(self, chunk: Recording) -> None:
        super().write(chunk)
        self._event_finder.add(chunk)

    def finish(self) -> None:
        self._append_rows(_EVENT_SCHEMA, self._event_finder.finish())


class SummaryTableWriter(_SharedTableWriter):
    SUFFIX = ".summary.csv"

    def __init__(self, path: Path, provenance: Provenance) -> None:
        super().__init__(path, provenance)
        self._summarizer = Summarizer()

    def write(self, chunk: Recording) -> None:
        super().write(chunk)
        self._summarizer.add(chunk)

    def finish(self) -> None:
        no_face_row = Summary(NO_FACE, 0, 0, nan, nan, nan, nan)
        self._append_rows(_SUMMARY_SCHEMA, list(self._summarizer.finish()) or [no_face_row])
