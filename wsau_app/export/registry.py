"""The table formats and companion writers, keyed by their names in `ExportOptions`."""

from collections.abc import Callable, Iterable

from wsau_app.core.options import ExportOptions
from wsau_app.export.companions.annotated_video import AnnotatedVideoWriter
from wsau_app.export.companions.elan import ElanWriter
from wsau_app.export.companions.event_tables import EventTableWriter, SummaryTableWriter
from wsau_app.export.companions.writer import CompanionWriter
from wsau_app.export.formats.native import build_native_columns
from wsau_app.export.formats.openface import build_openface_columns
from wsau_app.recording.recording import Recording
from wsau_app.storage.csv_text import ColumnGroup

TABLE_FORMATS: dict[str, Callable[[Recording, ExportOptions], Iterable[ColumnGroup]]] = {
    "wsau": build_native_columns,
    "openface": build_openface_columns,
}
COMPANION_WRITERS: dict[str, type[CompanionWriter]] = {
    "events": EventTableWriter,
    "summary": SummaryTableWriter,
    "elan": ElanWriter,
    "video": AnnotatedVideoWriter,
}


def select_companion_writers(options: ExportOptions) -> list[type[CompanionWriter]]:
    return [writer for name, writer in COMPANION_WRITERS.items() if getattr(options, name)]
