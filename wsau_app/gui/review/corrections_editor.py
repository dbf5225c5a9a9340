"""Editing a video's corrections: the selection, the edit operations and their undo history."""

from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

import numpy as np
from PySide6.QtCore import QObject, Signal

from wsau_app.analysis.events import Event
from wsau_app.analysis.people import create_anchor, find_anchored_face, mask_intervals
from wsau_app.analysis.timing import estimate_frame_period
from wsau_app.core.errors import WsauError
from wsau_app.core.undo import UndoStack
from wsau_app.gui.review.analysis import ReviewAnalysis
from wsau_app.gui.shared.display_state import DisplayState
from wsau_app.gui.shared.tasks import TaskRunner
from wsau_app.recording.baseline import IntervalBaseline
from wsau_app.recording.corrections import (
    MARKER_MARK,
    Anchor,
    Corrections,
    Edit,
    Interval,
    Mark,
    PersonCorrections,
)
from wsau_app.recording.corrections_file import load_corrections, save_corrections
from wsau_app.recording.recording import Recording

END_EPSILON_S = 1e-4
"""Subtracted from an interval's exclusive end to get a time within its last frame."""
# An edit at least this far from every anchor adds one, so that it still finds its face if a new
# analysis splits the face's id.
_ANCHOR_SPACING_S = 10


class CorrectionsEditor(QObject):
    """Each edit applies to the selected face and is saved immediately."""

    changed = Signal()
    saved = Signal()

    def __init__(
        self, tasks: TaskRunner, analysis: ReviewAnalysis, display_state: DisplayState
    ) -> None:
        super().__init__()
        self._tasks = tasks
        self._analysis = analysis
        self._display_state = display_state
        self.clear()
        display_state.changed.connect(self._deselect_event_of_other_face)

    def clear(self) -> None:
        self.selection: Interval | None = None
        self.selected_item: Event | Mark | None = None
        """The event or mark that was clicked to make `selection`, if any."""
        self.history = UndoStack(self._save_corrections)

    @property
    def is_ready(self) -> bool:
        source = self._analysis.raw_recording.provenance.source
        return self._analysis.is_finished and not source.is_image

    @property
    def has_face(self) -> bool:
        return self.is_ready and self._display_state.face_id in self._analysis.face_ids

    @property
    def person_corrections(self) -> PersonCorrections:
        return self._get_person(self._face_id)

    def select_interval(self, start_s: float, end_s: float) -> None:
        """Select the frames at `start_s` and `end_s`, in either order, and those between."""
        if not self.is_ready:
            return
        times = self._analysis.times
        first, last = np.maximum(np.searchsorted(times, sorted((start_s, end_s)), "right") - 1, 0)
        if last + 1 < len(times):
            offset_s = times[last + 1]
        else:
            offset_s = times[last] + estimate_frame_period(times)
        self._set_selection(Interval(float(times[first]), float(offset_s)), None)

    def select_item(self, item: Event | Mark | None) -> None:
        self._set_selection(Interval(item.onset_s, item.offset_s) if item else None, item)

    def add_event(self, au: int) -> None:
        selection = self.selection
        if selection is None:
            return
        if self._is_face_visible(selection):
            self._append_edits(Edit(au, *selection, present=True))
        else:
            self._report_error(
                f"Cannot add the event: face {self._face_id} is not visible "
                f"{_format_interval(selection)}."
            )

    def trim_event(self, event: Event) -> None:
        """Replace the interval of `event` with the selection."""
        if self.selection:
            self._append_edits(
                Edit(event.au, event.onset_s, event.offset_s, present=False),
                Edit(event.au, *self.selection, present=True),
            )

    def delete_selected(self, au: int | None) -> None:
        """Delete `selected_item` or, if there is none, every event of `au` in the selection."""
        item = self.selected_item

        def remove_mark(corrections: Corrections) -> Corrections:
            marks = tuple(mark for mark in corrections.marks if mark != item)
            return replace(corrections, marks=marks)

        if isinstance(item, Mark):
            if item.kind != MARKER_MARK:
                self._update_corrections(remove_mark)
        else:
            deleted_au = item.au if item else au
            if self.selection and deleted_au:
                self._append_edits(Edit(deleted_au, *self.selection, present=False))
        self.select_item(None)

    def add_mark(self, kind: str, text: str = "") -> None:
        if self.selection:
            mark = Mark(*self.selection, kind, text)
            self._update_corrections(lambda old: replace(old, marks=(*old.marks, mark)))
            self.select_item(None)

    def set_baseline_interval(self, interval: Interval | None) -> bool:
        """Return whether it was saved. None reverts to the model's neutral statistics."""
        if interval and not IntervalBaseline.from_recording(
            self._merged_recording, self._face_id, *interval
        ):
            self._report_error(
                f"Cannot set the baseline: face {self._face_id} cannot be measured "
                f"{_format_interval(interval)}. Select another interval."
            )
            return False
        return self._update_person(lambda person: replace(person, baseline_interval=interval))

    def set_person_name(self, name: str) -> None:
        self._update_person(lambda person: replace(person, name=name))

    def merge_face(self, other_id: int) -> None:
        recording = self._merged_recording
        face_id = self._face_id
        frames = recording["frame"][recording["face_id"] == face_id]
        other_frames = recording["frame"][recording["face_id"] == other_id]
        if np.isin(frames, other_frames).any():
            self._report_error(
                f"Cannot merge faces {face_id} and {other_id}: they appear in the same frame, "
                "so they are two people."
            )
            return

        def merge_people(corrections: Corrections) -> Corrections:
            person = self._ensure_anchor(self._get_person(face_id), face_id)
            other_person = self._ensure_anchor(self._get_person(other_id), other_id)
            return corrections.replace_people(person.merge(other_person))

        if self._update_corrections(merge_people):
            self._display_state.select_face(min(face_id, other_id))

    def separate_faces(self) -> None:
        """Undo every merge into the selected face."""
        recording = self._analysis.raw_recording
        selected_id = self._face_id

        def find_face_id(anchor: Anchor) -> int:
            face_id = find_anchored_face(recording, anchor)
            return selected_id if face_id is None else face_id

        def split_person(corrections: Corrections) -> Corrections:
            merged = self.person_corrections
            people = []
            for face_id, anchors in groupby(sorted(merged.anchors, key=find_face_id), find_face_id):
                name = merged.name if face_id == selected_id else ""
                interval = merged.baseline_interval
                if interval and not IntervalBaseline.from_recording(recording, face_id, *interval):
                    interval = None
                # Each face keeps all the edits, which apply only where it is visible.
                people.append(PersonCorrections(tuple(anchors), name, interval, merged.edits))
            return corrections.replace_people(*people)

        self._update_corrections(split_person)

    def undo(self) -> None:
        self._step_history(self.history.undo)

    def redo(self) -> None:
        self._step_history(self.history.redo)

    @property
    def _face_id(self) -> int:
        return self._display_state.face_id or 0

    @property
    def _merged_recording(self) -> Recording:
        return self._analysis.resolved_people.merge_ids(self._analysis.raw_recording)

    def _get_person(self, face_id: int) -> PersonCorrections:
        return self._analysis.resolved_people.people.get(face_id, PersonCorrections())

    def _deselect_event_of_other_face(self) -> None:
        item = self.selected_item
        if isinstance(item, Event) and item.face_id != self._display_state.face_id:
            self.select_item(None)

    def _set_selection(self, interval: Interval | None, item: Event | Mark | None) -> None:
        self.selection = interval
        self.selected_item = item
        self.changed.emit()

    def _is_face_visible(self, interval: Interval) -> bool:
        recording = self._merged_recording
        in_interval = mask_intervals(recording["time_s"], [interval])
        return self._face_id in recording["face_id"][in_interval]

    def _append_edits(self, *edits: Edit) -> None:
        self._update_person(lambda person: replace(person, edits=person.edits + edits))
        self.select_item(None)

    def _ensure_anchor(self, person: PersonCorrections, face_id: int) -> PersonCorrections:
        """Return `person` with an anchor near the selection, or else mid-track."""
        recording = self._merged_recording
        times = recording["time_s"][recording["face_id"] == face_id]
        near_s = sum(self.selection) / 2 if self.selection else times[len(times) // 2]
        anchor = create_anchor(recording, face_id, near_s)
        if any(abs(other.time_s - anchor.time_s) < _ANCHOR_SPACING_S for other in person.anchors):
            return person
        return replace(person, anchors=(*person.anchors, anchor))

    def _update_person(self, update: Callable[[PersonCorrections], PersonCorrections]) -> bool:
        def replace_person(corrections: Corrections) -> Corrections:
            person = self._ensure_anchor(self.person_corrections, self._face_id)
            return corrections.replace_people(update(person))

        return self.has_face and self._update_corrections(replace_person)

    def _update_corrections(self, update: Callable[[Corrections], Corrections]) -> bool:
        """Apply `update` as one undo step, and return whether the result was saved."""
        if not (self.is_ready and self._reload_corrections()):
            return False
        previous = self._save_corrections(update(self._analysis.corrections))
        if previous is not None:
            self.history.push(previous)
        self.changed.emit()
        return previous is not None

    def _step_history(self, step: Callable[[], object]) -> None:
        if self.is_ready and self._reload_corrections():
            step()
        self.select_item(None)

    def _reload_corrections(self) -> bool:
        """Load another window's edits. Return False for an unreadable file, which must be kept."""
        try:
            saved = load_corrections(self._analysis.raw_recording.provenance.source)
        except WsauError as error:
            self._tasks.report_error(error)
            return False
        if saved != self._analysis.corrections:
            self.history.clear()
            self._analysis.set_corrections(saved)
        return True

    def _save_corrections(self, corrections: Corrections) -> Corrections | None:
        """Return the previous corrections, or None if `corrections` cannot be saved."""
        try:
            save_corrections(corrections, self._analysis.raw_recording.provenance.source)
        except WsauError as error:
            self._report_error(f"The correction was not applied: it cannot be saved. {error}")
            return None
        previous = self._analysis.corrections
        self._analysis.set_corrections(corrections)
        self.saved.emit()
        return previous

    def _report_error(self, message: str) -> None:
        self._tasks.report_error(WsauError(message))


def _format_interval(interval: Interval) -> str:
    return f"from {interval.onset_s:.2f} s to {interval.offset_s:.2f} s"
