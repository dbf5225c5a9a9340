"""The Review page: a video or image with its results."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QStackedWidget

from wsau_app.core.errors import WsauError
from wsau_app.core.facs import format_au
from wsau_app.core.options import ExportOptions
from wsau_app.gui.review.correction_bar import CorrectionBar
from wsau_app.gui.review.corrections_editor import END_EPSILON_S
from wsau_app.gui.review.player import PLAYBACK_SPEEDS
from wsau_app.gui.review.timeline import Timeline
from wsau_app.gui.shared.controls import (
    STRETCH,
    IconButton,
    ValueComboBox,
    create_button,
    create_column,
    create_group,
    create_label,
    create_panel,
    create_persistent_checkbox,
    create_row,
    format_duration,
)
from wsau_app.gui.shared.dialogs import CSV_FILTER, FIGURE_FILTER, FileDialogs
from wsau_app.gui.shared.export_form import prompt_for_export_options
from wsau_app.gui.shared.face_actions import AddExampleButton, BaselineComboBox
from wsau_app.gui.shared.face_view import FaceView
from wsau_app.gui.shared.inspector import Inspector
from wsau_app.gui.shared.messages import EmptyState
from wsau_app.gui.workspace import Workspace
from wsau_app.storage.files import check_not_inputs


class ReviewPage(QStackedWidget):
    notice_posted = Signal(str)

    def __init__(
        self,
        workspace: Workspace,
        dialogs: FileDialogs,
        open_file: Callable[[], None],
        open_sample: Callable[[], None],
    ) -> None:
        super().__init__()
        review = workspace.review
        player = review.player
        preferences = workspace.preferences
        self._workspace = workspace
        self._review = review
        self._dialogs = dialogs
        empty_state = EmptyState(
            "review",
            "Review a recording",
            "Open or drop a video or a picture. You can watch it while it is being analysed.",
            create_button("Open a video or picture…", open_file, "primary"),
            create_button("Try the sample", open_sample),
        )
        self.face_view = FaceView(review.display_state)
        self.timeline = Timeline(review)
        self.inspector = Inspector(review.display_state, preferences, "review")
        self.correction_bar = CorrectionBar(review)
        self.play_button = IconButton("play", "Play", self.toggle_playback)
        self.mute_button = IconButton("sound", "Mute (M)", self.toggle_mute)
        self.speed_combo_box = ValueComboBox(lambda speed: player.set_speed(float(speed)), width=76)
        self.speed_combo_box.setToolTip("The speed of playing ([ and ])")
        self.collapse_button = IconButton("fold", "", self.toggle_weights_panel)
        self.position_label = create_label(role="muted")
        self.baseline_combo_box = BaselineComboBox(
            workspace.library, review.baseline_selection.select_baseline
        )
        self.stream_combo_box = ValueComboBox(self._select_stream, width=210)
        self.export_button = create_button("Export…", self.prompt_to_export, "primary")
        transport_row = create_row(
            self.play_button,
            IconButton("back", "One frame back (Left)", lambda: player.step_frames(-1)),
            IconButton("forward", "One frame on (Right)", lambda: player.step_frames(1)),
            IconButton(
                "previous",
                "This AU's previous event (Ctrl+Left)",
                lambda: self.jump_to_event(forward=False),
            ),
            IconButton(
                "next",
                "This AU's next event (Ctrl+Right)",
                lambda: self.jump_to_event(forward=True),
            ),
            self.speed_combo_box,
            self.mute_button,
            STRETCH,
            self.position_label,
            self.collapse_button,
            spacing=4,
        )
        self._timeline_panel = create_panel(
            create_column(transport_row, (self.timeline, 1), self.correction_bar, spacing=6),
            margin=10,
        )
        zoom_checkbox = create_persistent_checkbox(
            "Zoom", preferences, "review/zoom", self.face_view.set_zoomed
        )
        self._action_bar = create_group(
            create_row(
                zoom_checkbox,
                self.baseline_combo_box,
                self.stream_combo_box,
                STRETCH,
                AddExampleButton(
                    review.display_state, workspace.label, dialogs, self._get_clip_name
                ),
                self.export_button,
            )
        )
        self._grid = QGridLayout()
        self._grid.setSpacing(10)
        self._grid.setColumnStretch(0, 1)
        self.addWidget(empty_state)
        self.addWidget(create_group(self._grid))
        player.set_muted(preferences.get("review/muted", False))
        self._update_layout()
        for signal in (review.changed, player.changed):
            signal.connect(self._update_controls)
        review.display_state.changed.connect(self._update_frame_controls)
        self._update_controls()

    def toggle_playback(self) -> None:
        self._review.player.set_playing(not self._review.player.is_playing)

    def toggle_mute(self) -> None:
        player = self._review.player
        if player.audio_error:
            self.notice_posted.emit(player.audio_error)
        else:
            self._workspace.preferences.set("review/muted", not player.is_muted)
            player.set_muted(not player.is_muted)

    def toggle_weights_panel(self) -> None:
        self._workspace.preferences.set("review/folded", not self._is_collapsed)
        self._update_layout()
        self._update_controls()

    def extend_selection_to_playhead(self, endpoint: int) -> None:
        """Move the selection's start (`endpoint` 0) or end (1) to the current frame."""
        editor = self._review.corrections_editor
        playhead_s = self._review.player.position_s
        start_s, end_s = editor.selection or (playhead_s, playhead_s)
        fixed_s = min(start_s, playhead_s) if endpoint else max(end_s - END_EPSILON_S, playhead_s)
        editor.select_interval(playhead_s, fixed_s)

    def prompt_to_save_timeline(self) -> None:
        def save_figure(path: Path, overwrite: bool = False) -> None:
            try:
                check_not_inputs([path], [self._review.path])
                self.timeline.save_figure(path, overwrite)
            except WsauError as error:
                self._workspace.tasks.report_error(error, lambda: save_figure(path, overwrite=True))
            else:
                self.notice_posted.emit(f"Saved the timeline as {path}")

        if not self._review.corrections_editor.is_ready:
            return
        file_name = f"{self._get_clip_name()} timeline.png"
        if path := self._dialogs.select_save_path("Save", file_name, FIGURE_FILTER):
            save_figure(path)

    def jump_to_event(self, forward: bool) -> None:
        if not self._review.jump_to_event(forward) and (au := self._review.event_au):
            direction = "later" if forward else "earlier"
            self.notice_posted.emit(f"There is no {direction} {format_au(au)} event.")

    def prompt_to_export(self) -> None:
        def export_results(options: ExportOptions) -> None:
            path = self._review.path
            if path is None:
                return
            table_path = self._dialogs.select_save_path("Export to", f"{path.stem}.csv", CSV_FILTER)
            if table_path and self._review.is_finished:
                self._workspace.export.export_review(self._review, table_path, options)

        prompt_for_export_options(self, self._workspace.preferences, "export", export_results)

    @property
    def _is_collapsed(self) -> bool:
        return self._workspace.preferences.get("review/folded", False)

    def _select_stream(self, stream_index: str) -> None:
        assert self._review.path
        self._review.open(self._review.path, int(stream_index))

    def _get_clip_name(self) -> str:
        return self._review.path.stem[:40] if self._review.path else ""

    def _update_layout(self) -> None:
        """While the weights panel is collapsed, the timeline spans both columns."""
        is_collapsed = self._is_collapsed
        grid = self._grid
        while grid.takeAt(0):
            pass
        grid.addWidget(self.face_view, 0, 0)
        grid.addWidget(self.inspector, 0, 1, 1 if is_collapsed else 3, 1)
        for row, widget in enumerate((self._timeline_panel, self._action_bar), 1):
            grid.addWidget(widget, row, 0, 1, 2 if is_collapsed else 1)
        grid.setRowStretch(0, 2 if is_collapsed else 5)
        self.inspector.weights_panel.setVisible(not is_collapsed)
        if is_collapsed:
            self.collapse_button.set_icon_and_tooltip("unfold", "Show the weights again (T)")
        else:
            self.collapse_button.set_icon_and_tooltip(
                "fold", "Fold the weights away, for a larger timeline (T)"
            )

    def _update_controls(self) -> None:
        review = self._review
        frame_count = len(review.player.times)
        self.setCurrentIndex(review.path is not None)
        self._timeline_panel.setVisible(frame_count > 0)
        timeline_stretch = 3 if self._is_collapsed else 4
        self._grid.setRowStretch(1, timeline_stretch if frame_count else 0)
        self._update_playback_controls()
        self._update_baseline_combo_box()
        stream_index, descriptions = review.video_streams
        stream_options = {
            str(index): f"Video stream {index} ({description})"
            for index, description in enumerate(descriptions)
        }
        self.stream_combo_box.set_options(stream_options, str(stream_index))
        self.stream_combo_box.setVisible(len(descriptions) > 1)
        self.export_button.setEnabled(review.is_finished)
        progress = min(1, len(review.analysis.times) / max(1, frame_count))
        self.export_button.setText("Export…" if review.is_finished else f"Analysing {progress:.0%}")
        self.face_view.is_labelling_all_faces = len(review.analysis.face_ids) > 1
        self.face_view.status_text = review.path.name if review.path else ""

    def _update_playback_controls(self) -> None:
        player = self._review.player
        speeds = {str(speed): f"{speed:g}\N{MULTIPLICATION SIGN}" for speed in PLAYBACK_SPEEDS}
        self.speed_combo_box.set_options(speeds, str(player.speed))
        self.mute_button.setEnabled(player.audio_source is not None)
        if player.is_muted or player.audio_error or player.audio_source is None:
            self.mute_button.set_icon_and_tooltip("muted", "Sound on (M)")
        else:
            self.mute_button.set_icon_and_tooltip("sound", "Mute (M)")
        if player.is_playing:
            self.play_button.set_icon_and_tooltip("pause", "Pause (Space)")
        else:
            self.play_button.set_icon_and_tooltip("play", "Play (Space)")

    def _update_baseline_combo_box(self) -> None:
        selected_name = self._review.baseline_selection.selected_name
        names = self._review.analysis.recording.provenance.baseline_names
        default_name = None if selected_name else names.get(self._review.display_state.face_id)
        self.baseline_combo_box.show_baseline(
            selected_name, f"Rest: {default_name}" if default_name else ""
        )

    def _update_frame_controls(self) -> None:
        self._update_baseline_combo_box()
        review = self._review
        displayed = review.display_state.displayed_frame
        if displayed is None or not len(review.player.times):
            return
        position = format_duration(displayed.frame.time_s or 0, 2)
        duration = format_duration(float(review.player.times[-1]), 2)
        text = f"Frame {displayed.frame.index}    {position} / {duration}  "
        if len(review.analysis.face_ids) > 1:
            face_title = review.analysis.get_face_title(review.display_state.face_id or 0)
            text = f"{face_title[:16]}    {text}"
        self.position_label.setText(text)
