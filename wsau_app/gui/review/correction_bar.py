"""The toolbar under the timeline, which edits a video's corrections."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMenu, QWidget

from wsau_app.analysis.events import Event
from wsau_app.core.facs import SPEECH, format_au, get_action_unit, list_reported_aus
from wsau_app.gui.review.state import ReviewState
from wsau_app.gui.shared.controls import (
    IconButton,
    add_action,
    create_button,
    create_label,
    create_menu_button,
    create_row,
    escape_mnemonics,
    format_duration,
    format_tooltip,
    make_shrinkable,
)
from wsau_app.gui.shared.messages import prompt_for_text
from wsau_app.recording.corrections import EXCLUDED_MARK, MARKER_MARK, NOTE_MARK, TRIAL_MARK, Mark

_MAX_LISTED_FACES = 40


class CorrectionBar(QWidget):
    def __init__(self, review: ReviewState) -> None:
        super().__init__()
        self._review = review
        self._editor = review.corrections_editor
        self._last_condition = ""
        self.interval_button = create_menu_button(
            "Stretch", self._populate_interval_menu, "What the selected stretch is"
        )
        self.add_button = create_menu_button(
            "Add event", self._populate_add_menu, "In the selected stretch"
        )
        self.trim_button = create_button(
            "Trim", self.trim_event, tooltip="Fit the chosen AU's event to the selection"
        )
        self.delete_button = create_button(
            "Delete", self.delete_selected, tooltip="The selected event or mark"
        )
        self.face_button = create_menu_button(
            "Face", self._populate_face_menu, "Name, merge or compare the followed face"
        )
        self.undo_button = IconButton("undo", "Undo (Ctrl+Z)", self._editor.undo)
        self.redo_button = IconButton("redo", "Redo", self._editor.redo)
        self.selection_label = make_shrinkable(create_label(role="muted"))
        buttons = (
            self.face_button,
            self.interval_button,
            self.add_button,
            self.trim_button,
            self.delete_button,
            self.undo_button,
            self.redo_button,
        )
        self.setLayout(create_row(*buttons, (self.selection_label, 1), spacing=4))
        for signal in (review.changed, self._editor.changed, review.display_state.focus_changed):
            signal.connect(self._update_controls)
        self._update_controls()

    def add_event(self) -> None:
        if au := self._review.event_au:
            self._editor.add_event(au)

    def trim_event(self) -> None:
        if event := self._find_event_to_trim():
            self._editor.trim_event(event)

    def delete_selected(self) -> None:
        self._editor.delete_selected(self._review.event_au)

    def _find_event_to_trim(self) -> Event | None:
        """Return the event of `event_au` that overlaps a dragged selection most."""
        selection = self._editor.selection
        if selection is None or self._editor.selected_item:
            return None

        def compute_overlap_s(event: Event) -> float:
            return min(event.offset_s, selection.offset_s) - max(event.onset_s, selection.onset_s)

        au = self._review.event_au
        overlapping = (
            event
            for event in self._review.events
            if event.au == au and compute_overlap_s(event) > 0
        )
        return max(overlapping, key=compute_overlap_s, default=None)

    def _populate_interval_menu(self, menu: QMenu) -> None:
        def mark_trial(condition: str) -> None:
            self._last_condition = condition
            self._editor.add_mark(TRIAL_MARK, condition)

        baseline_action = add_action(
            menu, "Use as This Person's Rest", self._review.use_selection_as_baseline
        )
        baseline_action.setEnabled(self._editor.has_face)
        add_action(menu, "Exclude", partial(self._editor.add_mark, EXCLUDED_MARK))
        trial_prompt = self._create_prompt("Condition", self._last_condition, mark_trial)
        add_action(menu, "Mark as a Trial…", trial_prompt)
        note_prompt = self._create_prompt("Note", "", partial(self._editor.add_mark, NOTE_MARK))
        add_action(menu, "Add a Note…", note_prompt)

    def _populate_add_menu(self, menu: QMenu) -> None:
        for au in (*list_reported_aus(self._review.analysis.recording.aus), SPEECH):
            shortcut = "\tA" if au == self._review.event_au else ""
            text = f"{format_au(au)}  {get_action_unit(au).name}{shortcut}"
            add_action(menu, text, partial(self._editor.add_event, au))

    def _populate_face_menu(self, menu: QMenu) -> None:
        review = self._review
        editor = self._editor
        analysis = review.analysis
        person = editor.person_corrections
        other_ids = [
            face_id for face_id in analysis.face_ids if face_id != review.display_state.face_id
        ]
        add_action(menu, "Name…", self._create_prompt("Name", person.name, editor.set_person_name))
        for title, handler in (
            ("Follow", review.display_state.select_face),
            ("Show Together With", review.set_comparison_face),
            ("Is the Same Person As", editor.merge_face),
        ):
            submenu = menu.addMenu(title)
            submenu.setEnabled(bool(other_ids))
            for face_id in other_ids[:_MAX_LISTED_FACES]:
                times = analysis.recording["time_s"][analysis.recording["face_id"] == face_id]
                time_range = f"{format_duration(times[0])} to {format_duration(times[-1])}"
                text = f"{escape_mnemonics(analysis.get_face_title(face_id))}\t{time_range}"
                add_action(submenu, text, partial(handler, face_id))
        if len(review.timeline_face_ids) > 1:
            add_action(menu, "Show Alone", partial(review.set_comparison_face, None))
        if review.display_state.face_id in analysis.resolved_people.merged_ids.values():
            add_action(menu, "Separate the Merged Faces", editor.separate_faces)
        if person.baseline_interval:
            clear_baseline = partial(editor.set_baseline_interval, None)
            add_action(menu, "Forget This Person's Rest", clear_baseline)

    def _create_prompt(
        self, label: str, initial_text: str, on_accept: Callable[[str], object]
    ) -> Callable[[], None]:
        return lambda: prompt_for_text(self, label, initial_text, on_accept)

    def _update_controls(self) -> None:
        editor = self._editor
        selection = editor.selection
        item = editor.selected_item
        has_interval = (
            editor.is_ready and selection is not None and selection.offset_s > selection.onset_s
        )
        if isinstance(item, Mark):
            can_delete = item.kind != MARKER_MARK
            item_text = item.text or item.kind
        else:
            can_delete = editor.has_face
            item_text = format_au(item.au) if item else ""
        self.face_button.setEnabled(editor.has_face)
        self.interval_button.setEnabled(has_interval)
        self.add_button.setEnabled(has_interval and editor.has_face)
        self.trim_button.setEnabled(self._find_event_to_trim() is not None)
        self.delete_button.setEnabled(has_interval and can_delete)
        self.undo_button.setEnabled(editor.history.can_undo)
        self.redo_button.setEnabled(editor.history.can_redo)
        if selection:
            time_range = " to ".join(format_duration(seconds, 2) for seconds in selection)
            self.selection_label.setText(f"  {time_range}  {item_text}")
        else:
            self.selection_label.setText("  Drag to select a stretch")
        self.selection_label.setToolTip(format_tooltip(item_text))
