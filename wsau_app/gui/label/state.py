"""The Label page's state: label edits, saved immediately, and each image's prediction."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import batched, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from PySide6.QtCore import QObject, QTimer, Signal

from wsau_app.core.errors import WsauError
from wsau_app.datasets.custom_expressions import read_custom_expressions, write_custom_expressions
from wsau_app.datasets.extraction import extract_features
from wsau_app.datasets.label_editor import LabelEditor
from wsau_app.datasets.sample import Sample, create_votes
from wsau_app.gui.shared.library import Library, sanitize_file_name
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.learning.expressions import compute_expression_probabilities
from wsau_app.learning.knowledge import (
    TYPICAL_AU_INTERVAL,
    ExpressionPriors,
    Knowledge,
    ProbabilityInterval,
    load_knowledge,
)
from wsau_app.learning.model import Model, get_baseline_model, load_model
from wsau_app.media.frame import PlanarImage
from wsau_app.recording.results import FaceResult
from wsau_app.storage.files import find_unused_path, replace_atomically

_PREDICTION_BATCH_SIZE = 96
_SAVE_RETRY_MS = 2000
_MIN_LABEL_PROBABILITY = 0.02  # below this, another expression is suggested
_MIN_AU_FRACTION = 0.33
_EXAMPLE_SIDE = 384  # pixels


class SamplePrediction(NamedTuple):
    """The model's output for one image."""

    exclusion_reason: str
    """Why the image cannot be used for training; empty if it can."""
    probabilities: dict[str, float]
    present_aus: tuple[int, ...]


class LabelState(QObject):
    opened = Signal()
    """Emitted when the list of samples or of expressions is replaced."""
    edited = Signal()
    sample_added = Signal()
    predictions_updated = Signal()
    save_status_changed = Signal()

    def __init__(self, tasks: TaskRunner, library: Library) -> None:
        super().__init__()
        self._tasks = tasks
        self._library = library
        self.editor: LabelEditor | None = None
        self.built_in_knowledge = load_knowledge()
        self.custom_expressions: ExpressionPriors = {}
        """The expressions that the user has defined for this directory."""
        self.predictions: dict[int, SamplePrediction] = {}
        """By index into `samples`."""
        self.save_error = ""
        self._open_task: Task | None = None
        self._prediction_task: Task | None = None
        self._is_saving = False
        self._is_opening = False
        """Blocks edits, which would come after the previous directory's final save."""
        self._retry_timer = QTimer(self, interval=_SAVE_RETRY_MS, singleShot=True)
        self._retry_timer.timeout.connect(self._start_save)
        library.model_changed.connect(self._restart_prediction)

    @property
    def knowledge(self) -> Knowledge:
        return self.built_in_knowledge.merge_expressions(self.custom_expressions)

    @property
    def labels(self) -> list[str]:
        """In the order of their shortcut keys, which adding an expression must not change."""
        return list(dict.fromkeys([*self.built_in_knowledge.labels, *self.custom_expressions]))

    @property
    def aus(self) -> tuple[int, ...]:
        """The AUs that a custom expression can include."""
        return load_model().aus

    @property
    def samples(self) -> list[Sample]:
        return self.editor.samples if self.editor else []

    @property
    def can_edit(self) -> bool:
        return self.editor is not None and not self.editor.read_only_reason

    def count_labels(self, usable_only: bool = False) -> Counter[str]:
        """Count the samples by label; the key "" counts the unlabelled ones."""
        excluded = set()
        if usable_only:
            predictions = self.predictions.items()
            excluded = {index for index, prediction in predictions if prediction.exclusion_reason}
        return Counter(
            sample.expression for index, sample in enumerate(self.samples) if index not in excluded
        )

    def get_suggestion(self, index: int) -> str:
        """Return the likeliest expression if the label is missing or improbable, otherwise ""."""
        probabilities = self.predictions[index].probabilities if index in self.predictions else {}
        label = self.samples[index].expression
        if not probabilities or (label and probabilities.get(label, 1) >= _MIN_LABEL_PROBABILITY):
            return ""
        return max(probabilities, key=probabilities.__getitem__)

    def open(self, directory: Path, table_path: Path | None = None) -> None:
        if self.save_error:
            self._tasks.report_error(WsauError(f"Some labels are not saved yet: {self.save_error}"))
            return
        previous_editor = self.editor
        built_in_knowledge = self.built_in_knowledge
        self._is_opening = True

        def load_directory(_: Task) -> tuple[LabelEditor, ExpressionPriors]:
            if previous_editor and previous_editor.has_unsaved_changes:
                previous_editor.save()
            expressions = read_custom_expressions(table_path.parent if table_path else directory)
            labels = built_in_knowledge.merge_expressions(expressions).labels
            return LabelEditor(directory, labels, table_path), expressions

        def handle_loaded(result: tuple[LabelEditor, ExpressionPriors]) -> None:
            self.editor, self.custom_expressions = result
            self._is_opening = False
            self._restart_prediction()
            self.opened.emit()

        def handle_failure(error: WsauError) -> None:
            self._is_opening = False
            self._tasks.report_error(error)

        cancel_tasks(self._open_task)
        self._open_task = self._tasks.start_task(load_directory, handle_loaded, handle_failure)

    def reload_if_changed(self) -> None:
        """Reopen the directory if another program has edited its label table."""
        editor = self.editor
        if editor is None:
            return

        def reopen_if_outdated(is_outdated: bool) -> None:
            if is_outdated and editor is self.editor and not self._is_opening:
                self.open(editor.directory, editor.table_path)

        self._tasks.start_task(lambda _: editor.is_outdated(), reopen_if_outdated)

    def set_knowledge(self, knowledge: Knowledge) -> None:
        self.built_in_knowledge = knowledge
        self._restart_prediction()
        self.opened.emit()
        if self.editor:  # `knowledge` decides which subdirectory names are expressions
            self.open(self.editor.directory, self.editor.table_path)

    def define_expression(self, name: str, au_intervals: dict[int, ProbabilityInterval]) -> None:
        """Add or replace a custom expression, or remove it if `au_intervals` is empty."""
        editor = self.editor
        if editor is None or not self.can_edit:
            return

        def save_expressions(_: Task) -> None:
            directory = editor.table_path.parent
            expressions = {**read_custom_expressions(directory), name: au_intervals}
            non_empty = {label: intervals for label, intervals in expressions.items() if intervals}
            write_custom_expressions(directory, non_empty)

        def reopen_directory(_: None) -> None:
            if editor is self.editor:
                self.open(editor.directory, editor.table_path)

        self._tasks.start_task(save_expressions, reopen_directory)

    def estimate_au_intervals(self, indices: list[int]) -> dict[int, ProbabilityInterval]:
        """Return a probability interval for each AU detected in at least a third of `indices`."""
        counts = Counter(au for index in indices for au in self.predictions[index].present_aus)
        fractions = {au: round(count / len(indices), 2) for au, count in counts.items()}
        return {
            au: TYPICAL_AU_INTERVAL if fraction >= TYPICAL_AU_INTERVAL[0] else (fraction, fraction)
            for au, fraction in fractions.items()
            if fraction >= _MIN_AU_FRACTION
        }

    def set_expression(self, indices: Iterable[int], expression: str) -> None:
        self._edit_samples(indices, lambda sample: replace(sample, votes=create_votes(expression)))

    def accept_suggestions(self, indices: list[int]) -> None:
        suggestions = {
            self.samples[index].path: suggestion
            for index in indices
            if (suggestion := self.get_suggestion(index))
        }
        self._edit_samples(
            [index for index in indices if self.samples[index].path in suggestions],
            lambda sample: replace(sample, votes=create_votes(suggestions[sample.path])),
        )

    def set_subject(self, indices: Iterable[int], subject: str) -> None:
        self._edit_samples(indices, lambda sample: replace(sample, subject=subject.strip()))

    def set_au_label(self, indices: Iterable[int], au: int, is_present: bool | None) -> None:
        """An `is_present` of None removes the label."""

        def update_sample(sample: Sample) -> Sample:
            aus = dict(sample.aus)
            if is_present is None:
                aus.pop(au, None)
            else:
                aus[au] = is_present
            return replace(sample, aus=aus)

        self._edit_samples(indices, update_sample)

    def undo(self) -> list[int]:
        """Return the indices of the samples that changed."""
        return self._commit_edit(self.editor.undo() if self.editor and not self._is_opening else [])

    def redo(self) -> list[int]:
        """Return the indices of the samples that changed."""
        return self._commit_edit(self.editor.redo() if self.editor and not self._is_opening else [])

    def add_face_sample(self, image: PlanarImage, face: FaceResult, template: Sample) -> None:
        """Save a crop of `face` as a new sample, with the file name and labels of `template`."""
        editor = self.editor
        if editor is None or editor.read_only_reason:
            return

        def save_crop(_: Task) -> Sample:
            region = face.region._replace(size=1.3 * face.region.size, roll=0)
            file_name = f"{sanitize_file_name(template.path.name)}.jpg"
            path = find_unused_path(editor.table_path.with_name("captured") / file_name)
            with replace_atomically(path) as temp_path:
                crop = Image.fromarray(region.crop(image, _EXAMPLE_SIDE))
                crop.save(temp_path, "JPEG", quality=95)
            return replace(template, path=path)

        def add_sample(sample: Sample) -> None:
            editor.add_sample(sample)
            if editor is not self.editor:  # another directory was opened meanwhile
                self._tasks.start_task(lambda _: editor.save())
                return
            self._start_save()
            self._start_prediction()
            self.sample_added.emit()

        self._tasks.start_task(save_crop, add_sample)

    def flush_labels(self) -> None:
        """Save synchronously, for closing the window. Sets `save_error` on failure."""
        try:
            if self.editor and self.editor.has_unsaved_changes:
                self.editor.save()
            self.save_error = ""
        except WsauError as error:
            self.save_error = str(error)

    def _edit_samples(self, indices: Iterable[int], update: Callable[[Sample], Sample]) -> None:
        if self.editor and self.can_edit and not self._is_opening:
            self._commit_edit(self.editor.edit_samples(indices, update))

    def _commit_edit(self, changed_indices: list[int]) -> list[int]:
        if changed_indices:
            self._start_save()
            self.edited.emit()
        return changed_indices

    def _start_save(self) -> None:
        editor = self.editor
        if self._is_saving or editor is None or not editor.has_unsaved_changes:
            return

        def finish_save(error: WsauError | None) -> None:
            self._is_saving = False
            if error and not self.save_error:
                message = f"The labels are not saved yet; wsau will retry. {error}"
                self._tasks.report_error(WsauError(message))
            self.save_error = str(error or "")
            if error:
                self._retry_timer.start()
            else:
                self._start_save()  # for edits made during this save
            self.save_status_changed.emit()
            if not error:
                self.reload_if_changed()

        self._is_saving = True
        self._tasks.start_task(lambda _: editor.save(), finish_save, finish_save)

    def _restart_prediction(self) -> None:
        self.predictions = {}
        self._start_prediction()

    def _start_prediction(self) -> None:
        """Predict, in the background, every sample that has no prediction yet."""
        cancel_tasks(self._prediction_task)
        pending = [
            (index, sample.path)
            for index, sample in enumerate(self.samples)
            if index not in self.predictions
        ]
        selected_model = self._library.model
        knowledge = self.knowledge

        def predict_pending(task: Task) -> None:
            model = get_baseline_model(selected_model)
            for batch in batched(pending, _PREDICTION_BATCH_SIZE, strict=False):
                indices, paths = zip(*batch, strict=True)
                predictions = _predict_images(list(paths), model, knowledge, task)
                task.post(self._add_predictions, dict(zip(indices, predictions, strict=True)))

        self._prediction_task = self._tasks.start_task(predict_pending) if pending else None

    def _add_predictions(self, predictions: dict[int, SamplePrediction]) -> None:
        self.predictions |= predictions
        self.predictions_updated.emit()


def _predict_images(
    paths: list[Path], model: Model, knowledge: Knowledge, task: Task
) -> list[SamplePrediction]:
    extraction = extract_features(paths, lambda _: task.check_cancelled())
    scores = model.compute_masked_scores(extraction.features, extraction.withholding_flags.any(1))
    probabilities = compute_expression_probabilities(model, scores, knowledge)
    predictions = []
    for row, face_count in enumerate(extraction.face_counts):
        if row in extraction.errors:
            exclusion_reason = "unreadable"
        elif face_count == 1:
            exclusion_reason = extraction.describe_withholding(row)
        else:
            exclusion_reason = "several faces" if face_count else "no face"
        by_label = {}
        if not (exclusion_reason or np.isnan(probabilities[row, 0])):
            by_label = dict(zip(knowledge.labels, probabilities[row].tolist(), strict=True))
        present_aus = tuple(compress(model.aus, scores[row] >= 0))
        predictions.append(SamplePrediction(exclusion_reason, by_label, present_aus))
    return predictions
