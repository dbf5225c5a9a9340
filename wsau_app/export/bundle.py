"""Writes one AU table, its sidecar and its companion files from the same chunks."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from wsau_app.core.options import ExportOptions
from wsau_app.export.companions.writer import CompanionWriter
from wsau_app.export.sidecar import Sidecar, get_sidecar_path, list_sidecar_paths
from wsau_app.export.table import TableWriter
from wsau_app.recording.recording import Provenance, Recording
from wsau_app.storage.files import StagedFiles, open_text_for_writing


class Messages(NamedTuple):
    problems: Sequence[str] = ()
    notes: Sequence[str] = ()
    """Informational messages, which do not count as failures."""


class OutputBundle:
    """Stages its outputs in `files` and updates `sidecar`. The caller commits `files`.

    If `sidecar.row_count` is nonzero, the table is finished and only companions are added.
    """

    def __init__(
        self,
        files: StagedFiles,
        table_path: Path,
        sidecar: Sidecar,
        options: ExportOptions,
        writer_classes: Sequence[type[CompanionWriter]],
        video_names: Mapping[Path | None, str],
    ) -> None:
        self._files = files
        self._table_path = table_path
        self._sidecar = sidecar
        self._options = options
        self._writer_classes = writer_classes
        self._video_names = video_names
        self._is_new_table = not sidecar.row_count
        self._table_writer: TableWriter | None = None
        self._provenance: Provenance | None = None
        self._companion_writers: list[CompanionWriter] = []
        self._exit_stack = ExitStack()

    def write(self, chunk: Recording) -> None:
        sidecar = self._sidecar
        if self._is_new_table:
            sidecar.notes += chunk.notes
        sidecar.problems += [text for text in chunk.problems if text not in sidecar.problems]
        if not chunk:
            return
        if chunk.provenance is not self._provenance:
            self._start_source(chunk.provenance)
        if self._table_writer:
            self._table_writer.write(chunk)
            sidecar.row_count = self._table_writer.row_count
            if chunk.provenance.source.is_live:  # live rows cannot be measured again
                self._table_stream.flush()
        for writer in self._companion_writers:
            writer.write(chunk)

    def finish(self) -> bool:
        """Close the outputs and stage the sidecar. Return whether there is anything to commit."""
        self._finish_companions()
        self._exit_stack.close()
        if self._provenance is None:
            return False
        sidecar = self._sidecar
        staged_path = self._files.stage(get_sidecar_path(self._table_path, self._options))
        sidecar.file_names = list(dict.fromkeys([*sidecar.file_names, *self._files.file_names]))
        sidecar.write(staged_path)
        return True

    def close(self) -> None:
        with suppress(OSError):  # must not mask the error that aborted the writing
            self._exit_stack.close()

    def _start_source(self, provenance: Provenance) -> None:
        """Open the outputs only at a source's first row, because the source may be unreadable."""
        self._finish_companions()
        self._provenance = provenance
        self._sidecar.baseline_names = sorted(
            {*self._sidecar.baseline_names, *provenance.baseline_names.values()}
        )
        if self._is_new_table and not self._table_writer:
            staged_path = self._files.stage(self._table_path)
            self._table_stream = self._exit_stack.enter_context(open_text_for_writing(staged_path))
            self._table_writer = TableWriter(self._table_stream, self._options)
        source = provenance.source
        if source.is_image:
            return
        if source.path:
            self._sidecar.video_labels[str(source.path)] = source.label
        for writer_class in self._writer_classes:
            path = writer_class.get_path(self._table_path, self._video_names.get(source.path, ""))
            if self._is_new_table or not path.exists():
                writer = writer_class(self._files.stage(path), provenance)
                self._companion_writers.append(writer)
                self._exit_stack.callback(writer.close)

    def _finish_companions(self) -> None:
        while self._companion_writers:
            self._companion_writers.pop().finish()


def list_output_paths(
    table_path: Path,
    options: ExportOptions,
    writer_classes: Sequence[type[CompanionWriter]],
    video_names: Iterable[str],
) -> list[Path]:
    """The paths of the table, its sidecar and its companions, in that order."""
    companion_paths = (
        writer_class.get_path(table_path, video_name)
        for video_name in video_names
        for writer_class in writer_classes
    )
    return [table_path, get_sidecar_path(table_path, options), *dict.fromkeys(companion_paths)]


def list_replaced_paths(table_path: Path, output_paths: list[Path]) -> list[Path]:
    """What overwriting replaces: `output_paths`, and the old table's sidecar and companions."""
    stale_paths = []
    if old_sidecar := Sidecar.read(table_path):
        stale_paths = list_sidecar_paths(table_path) + old_sidecar.list_companion_paths(table_path)
    return list(dict.fromkeys([*output_paths, *stale_paths]))
