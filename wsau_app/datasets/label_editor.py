"""Editing a directory's labels, with undo, and saving them to `labels.csv`."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path

from wsau_app.core.errors import WsauError
from wsau_app.core.undo import UndoStack
from wsau_app.datasets.label_table import LabelTable
from wsau_app.datasets.listing import find_label_table, list_label_tables, list_samples
from wsau_app.datasets.sample import Sample, create_votes
from wsau_app.media.sources import compute_natural_sort_key
from wsau_app.storage.files import check_writable

type _IndexedTable = tuple[LabelTable, dict[Path, list[int]]]
"""A table, and its row indices by image path."""


class LabelEditor:
    """Edit on one thread; `save` may run on another."""

    def __init__(
        self, directory: Path, expressions: Collection[str], table_path: Path | None = None
    ) -> None:
        """`table_path` stores the labels elsewhere, for a read-only `directory`."""
        self.directory = Path(os.path.abspath(directory))
        self.table_path = table_path or find_label_table(self.directory)
        self._expressions = expressions
        self._table_signature = _read_file_signature(self.table_path)
        self._was_edited_externally = False

        samples_by_path: dict[Path, list[Sample]] = defaultdict(list)
        for sample in list_samples(self.directory, expressions, table_path=self.table_path):
            samples_by_path[sample.path].append(sample)
        paths = sorted(samples_by_path, key=_compute_path_sort_key)
        self.samples = [_merge_samples(samples_by_path[path]) for path in paths]
        self._duplicates_by_path = {
            path: samples for path, samples in samples_by_path.items() if len(samples) > 1
        }

        self.read_only_reason = self._describe_write_error()
        self.history = UndoStack(self._swap_samples)
        self._saved_samples: dict[int, Sample] = {}
        """The last saved state of each sample that has unsaved changes, by index."""
        self._samples_lock = threading.Lock()
        self._save_lock = threading.RLock()
        self._last_written: _IndexedTable | None = None

    @property
    def has_unsaved_changes(self) -> bool:
        return bool(self._saved_samples)

    def edit_samples(
        self, indices: Iterable[int], transform: Callable[[Sample], Sample]
    ) -> list[int]:
        """Apply `transform` as one undo step, and return the indices of the changed samples."""
        changed = {
            index: sample
            for index in indices
            if (sample := transform(self.samples[index])) != self.samples[index]
        }
        if changed:
            self.history.push(self._swap_samples(changed))
        return list(changed)

    def add_sample(self, sample: Sample) -> None:
        self.samples.append(Sample(sample.path))
        self._swap_samples({len(self.samples) - 1: sample})

    def undo(self) -> list[int]:
        return list(self.history.undo() or ())

    def redo(self) -> list[int]:
        return list(self.history.redo() or ())

    def is_outdated(self) -> bool:
        """Whether another program has changed the table since it was read. Accesses the disk."""
        with self._save_lock:
            return self._was_edited_externally or self._has_table_changed()

    def save(self) -> None:
        """Apply the changes to the table as it is on disk now, which preserves external edits."""
        with self._save_lock:
            self._write_changes()

    def _write_changes(self) -> None:
        with self._samples_lock:
            old_samples = dict(self._saved_samples)
            samples = list(self.samples)
        self._was_edited_externally = self.is_outdated()
        table, rows_by_path = self._load_table()
        is_complete = self._last_written is not None and self._last_written[0] is table
        self._last_written = None  # until the write has succeeded
        # Copy labels from subdirectory names, so that the table is self-contained. Do not if there
        # is another table: the copies would shadow later changes to it.
        has_other_table = {*list_label_tables(self.directory)} - {self.table_path}
        copied_labels = () if has_other_table else self._expressions
        for index in old_samples if is_complete else range(len(samples)):
            sample = samples[index]
            row_indices = rows_by_path[sample.path]
            is_changed = index in old_samples
            if row_indices and is_changed:
                self._update_rows(table, row_indices, old_samples[index], sample)
            elif not row_indices and (is_changed or sample.expression in copied_labels):
                row_indices.append(table.append_sample(sample))
        table.sheet.write()
        self._last_written = table, rows_by_path
        self._table_signature = _read_file_signature(self.table_path)
        with self._samples_lock:
            # Samples that were edited during the write remain unsaved.
            self._saved_samples = {
                index: samples[index] if index in old_samples else saved_sample
                for index, saved_sample in self._saved_samples.items()
                if index not in old_samples or self.samples[index] is not samples[index]
            }

    def _update_rows(
        self, table: LabelTable, row_indices: list[int], old: Sample, new: Sample
    ) -> None:
        # Undoing an edit to an image with several rows restores each row's original labels.
        duplicates = self._duplicates_by_path.get(new.path, [])
        originals = duplicates if duplicates and new == _merge_samples(duplicates) else []
        for row_index, sample in zip(row_indices, chain(originals, repeat(new)), strict=False):
            table.update_row(row_index, old, sample)

    def _has_table_changed(self) -> bool:
        return self._table_signature != _read_file_signature(self.table_path)

    def _load_table(self) -> _IndexedTable:
        if self._last_written and not self._has_table_changed():
            return self._last_written
        path = self.table_path
        table = LabelTable.read(path) if path.exists() else LabelTable.create_empty(path)
        rows_by_path: dict[Path, list[int]] = defaultdict(list)
        for row_index, sample in table.iter_samples(self._expressions):
            rows_by_path[sample.path].append(row_index)
        return table, rows_by_path

    def _swap_samples(self, samples: dict[int, Sample]) -> dict[int, Sample]:
        """Store `samples` by index, and return the samples that they replace."""
        previous = {index: self.samples[index] for index in samples}
        with self._samples_lock:
            for index, sample in samples.items():
                self._saved_samples.setdefault(index, previous[index])
                self.samples[index] = sample
        return previous

    def _describe_write_error(self) -> str:
        if self.table_path.exists() and not os.access(self.table_path, os.W_OK):
            return f"{self.table_path}: is read-only"
        try:
            check_writable(self.table_path)
        except WsauError as error:
            return str(error)
        return ""


def _merge_samples(samples: list[Sample]) -> Sample:
    """Merge one image's rows. Conflicting labels are joined, which excludes it from training."""
    labels = dict.fromkeys(sample.expression for sample in samples if sample.expression)
    first = max(samples, key=lambda sample: bool(sample.votes))
    return replace(first, votes=create_votes("/".join(labels))) if len(labels) > 1 else first


def _compute_path_sort_key(path: Path) -> tuple[list[object], object]:
    return _compute_directory_sort_key(path.parent), compute_natural_sort_key(path.name)


@lru_cache
def _compute_directory_sort_key(directory: Path) -> list[object]:
    return [compute_natural_sort_key(name) for name in directory.parts]


def _read_file_signature(path: Path) -> tuple[int, int]:
    """The modification time in nanoseconds and the size, or zeros if `stat` fails."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_mtime_ns, status.st_size
