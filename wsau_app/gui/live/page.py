"""The Live page: the camera view, its plots and the recording controls."""

import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QCheckBox, QFrame, QLineEdit, QStackedWidget

from wsau_app.core.options import ExportOptions
from wsau_app.gui.live.state import HISTORY_S
from wsau_app.gui.live.streams_dialog import StreamsDialog, get_marker_keys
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
    set_role,
)
from wsau_app.gui.shared.dialogs import CSV_FILTER, MEDIA_FILTER, FileDialogs
from wsau_app.gui.shared.export_form import prompt_for_export_options
from wsau_app.gui.shared.face_actions import AddExampleButton, BaselineComboBox
from wsau_app.gui.shared.face_view import FaceView
from wsau_app.gui.shared.inspector import Inspector
from wsau_app.gui.shared.messages import EmptyState
from wsau_app.gui.shared.plots import RollingPlot
from wsau_app.gui.workspace import Workspace
from wsau_app.live.marker_inlet import Marker

_PLOT_INTERVAL_S = 0.1
_MARKER_DISPLAY_S = 1.5


class LivePage(QStackedWidget):
    def __init__(
        self,
        workspace: Workspace,
        dialogs: FileDialogs,
        open_file: Callable[[], None],
        open_sample: Callable[[], None],
        review_video: Callable[[Path], None],
    ) -> None:
        super().__init__()
        self._state = workspace.live
        self._capture = workspace.capture
        self._preferences = workspace.preferences
        self._dialogs = dialogs
        self._review_video = review_video
        self._recording_start_s = 0.0
        self._last_plot_s = 0.0
        self._marker_shortcuts: list[QShortcut] = []

        self.empty_state = self._create_empty_state(open_file, open_sample)
        self.face_view = FaceView(self._state.display_state)
        self._history_plot = RollingPlot(HISTORY_S)
        self.inspector = Inspector(self._state.display_state, self._preferences, "live")
        controls_panel = self._create_controls_panel(workspace)
        plot_panel = create_panel(create_column(self._history_plot), margin=8)
        plot_panel.setFixedHeight(128)
        main_column = create_column((self.face_view, 1), plot_panel, controls_panel, spacing=10)
        self.addWidget(self.empty_state)
        self.addWidget(create_group(create_row((main_column, 1), self.inspector, spacing=10)))

        self._bind_marker_keys()
        self._state.changed.connect(self._update_widgets)
        self._capture.changed.connect(self._update_widgets)
        self._state.display_state.changed.connect(self._update_frame_widgets)
        self._update_widgets()

    def _create_empty_state(
        self, open_file: Callable[[], None], open_sample: Callable[[], None]
    ) -> EmptyState:
        self._start_camera_combo_box = ValueComboBox(self._switch_camera, width=170)
        self.start_button = create_button("Start camera", self.start_camera, "primary")
        self._stop_button = create_button("Stop", self._state.close_source)
        self.sample_button = create_button("Try the sample", open_sample)
        replay_button = create_button(
            "Replay a video…",
            self._prompt_for_replay,
            tooltip="As if it were a camera, to try an experiment",
        )
        return EmptyState(
            "live",
            "",
            "",
            self._start_camera_combo_box,
            self.start_button,
            self._stop_button,
            create_button("Open a video or picture…", open_file),
            self.sample_button,
            replay_button,
        )

    def _create_controls_panel(self, workspace: Workspace) -> QFrame:
        state = self._state
        preferences = self._preferences
        self.readiness_label = create_label(wrap=True)
        self.review_button = create_button("Review it", self._review_saved_video)
        status_row = create_row((self.readiness_label, 1), self.review_button)

        self._camera_combo_box = ValueComboBox(self._switch_camera, width=170)
        self.pause_button = IconButton("pause", "Pause the view", self.toggle_pause)
        self.video_checkbox = create_persistent_checkbox("With video", preferences, "live/video")
        self.video_checkbox.toggled.connect(self._update_widgets)
        self.audio_checkbox = QCheckBox("Sound")  # deliberately not persistent
        self.audio_checkbox.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.audio_checkbox.setToolTip("Also record the microphone, into the video")
        self.record_button = create_button("Record…", self._toggle_recording, "primary")
        camera_row = create_row(
            self._camera_combo_box,
            self.pause_button,
            IconButton("stop", "Turn the camera off", state.close_source),
            create_persistent_checkbox(
                "Mirror", preferences, "live/mirror", self.face_view.set_mirrored, default=True
            ),
            create_persistent_checkbox("Zoom", preferences, "live/zoom", self.face_view.set_zoomed),
            STRETCH,
            self.video_checkbox,
            self.audio_checkbox,
            self.record_button,
        )

        self.baseline_combo_box = BaselineComboBox(
            workspace.library, state.baseline_selection.select_baseline
        )
        self.baseline_name_edit = QLineEdit(placeholderText="Name (optional)")
        self.baseline_name_edit.setMaximumWidth(130)
        self.calibrate_button = create_button(
            "Set my resting face",
            lambda: state.start_calibration(self.baseline_name_edit.text().strip()),
            tooltip="Relax your face for a moment. AUs are then measured from it.",
        )
        self._baseline_group = create_group(
            create_row(self.baseline_combo_box, self.baseline_name_edit, self.calibrate_button)
        )
        skip_button = create_button("Skip this expression", self._capture.skip_expression)
        stop_capture_button = create_button("Stop capture", self._capture.stop)
        self._capture_group = create_group(create_row(skip_button, stop_capture_button))
        self.streams_button = create_button("Markers, streams…", self.open_streams_dialog)
        clip_name = f"camera {datetime.now():%Y-%m-%d %H.%M}"
        face_row = create_row(
            self._baseline_group,
            self._capture_group,
            STRETCH,
            self.streams_button,
            AddExampleButton(
                state.display_state, workspace.label, self._dialogs, lambda: clip_name
            ),
        )
        return create_panel(create_column(status_row, camera_row, face_row), margin=10)

    def start_camera(self) -> None:
        self._switch_camera(self._start_camera_combo_box.value)

    def toggle_pause(self) -> None:
        self._state.set_paused(not self._state.is_paused)

    def open_streams_dialog(self) -> None:
        dialog = StreamsDialog(self, self._state.streams, self._preferences)
        dialog.accepted.connect(self._bind_marker_keys)
        dialog.open()

    def _switch_camera(self, identity: str) -> None:
        self._preferences.set("live/camera", identity)
        matches = (camera for camera in self._state.cameras or () if camera.identity == identity)
        self._state.open_camera(next(matches, 0))

    def _prompt_for_replay(self) -> None:
        if video_path := self._dialogs.select_file("Replay a video as the camera", MEDIA_FILTER):
            self._state.start_replay(video_path)

    def _review_saved_video(self) -> None:
        if self._state.saved_video_path:
            self._review_video(self._state.saved_video_path)

    def _bind_marker_keys(self) -> None:
        def add_key_marker(name: str) -> None:
            self._state.add_marker(Marker(time.perf_counter(), name, "key"))

        while self._marker_shortcuts:
            self._marker_shortcuts.pop().setParent(None)
        for key, name in get_marker_keys(self._preferences).items():
            shortcut = QShortcut(QKeySequence(key), self)
            shortcut.setAutoRepeat(False)
            shortcut.activated.connect(partial(add_key_marker, name))
            self._marker_shortcuts.append(shortcut)

    def _toggle_recording(self) -> None:
        def start_recording(options: ExportOptions) -> None:
            default_name = f"recording {datetime.now():%Y-%m-%d %H.%M.%S}.csv"
            if table_path := self._dialogs.select_save_path("Record to", default_name, CSV_FILTER):
                with_video = self.video_checkbox.isChecked()
                with_audio = with_video and self.audio_checkbox.isChecked()
                self._state.start_recording(table_path, options, with_video, with_audio)

        if self._state.recorder:
            self._state.stop_recording()
        else:
            warnings = self._state.readiness_warnings
            labels = [create_label(warning, "warning", wrap=True) for warning in warnings]
            prompt_for_export_options(self, self._preferences, "record", start_recording, *labels)

    def _update_widgets(self) -> None:
        state = self._state
        is_recording = state.recorder is not None
        self.setCurrentIndex(0 if state.display_state.displayed_frame is None else 1)
        camera_names = {camera.identity: camera.name for camera in state.cameras or ()}
        for combo_box in (self._start_camera_combo_box, self._camera_combo_box):
            combo_box.set_options(camera_names, self._preferences.get("live/camera", ""))
            combo_box.setEnabled(not is_recording)
        self._start_camera_combo_box.setVisible(len(camera_names) > 1)
        self._camera_combo_box.setVisible(bool(camera_names))
        self.start_button.setVisible(bool(camera_names) and state.source is None)
        self._stop_button.setVisible(state.source is not None)
        title, text = self._describe_camera_status()
        self.empty_state.title_label.setText(title)
        self.empty_state.text_label.setText(text)

        if state.is_paused:
            self.pause_button.set_icon_and_tooltip("play", "Resume")
        else:
            self.pause_button.set_icon_and_tooltip("pause", "Pause the view")
        self.record_button.setText("Stop recording" if is_recording else "Record…")
        if not is_recording:
            self._recording_start_s = 0
        elif not self._recording_start_s:
            self._recording_start_s = time.monotonic()
        self.video_checkbox.setEnabled(not is_recording)
        self.audio_checkbox.setEnabled(not is_recording and self.video_checkbox.isChecked())
        self.review_button.setVisible(state.saved_video_path is not None)
        self._baseline_group.setEnabled(not is_recording and not state.is_calibrating)
        self._baseline_group.setVisible(not self._capture.is_running)
        self._capture_group.setVisible(self._capture.is_running)
        if self._capture.is_running:
            self.face_view.prompt = self._capture.prompt
        elif state.is_calibrating:
            self.face_view.prompt = "Relax your face", "Look at the camera and keep still."
        else:
            self.face_view.prompt = None
        self._update_frame_widgets()

    def _describe_camera_status(self) -> tuple[str, str]:
        """Return the title and the text of the empty state."""
        if error := self._state.camera_error:
            advice = error.advice[0].upper() + error.advice[1:]
            return error.state, f"{advice}. wsau keeps trying, and starts as soon as it can."
        if self._state.source:
            return "Starting the camera…", "Nothing is recorded until you press Record."
        if self._state.cameras == []:
            return "No camera found", "Plug one in and it will appear here. Or start with a file."
        return (
            "Watch action units live",
            "Everything stays on this computer, and nothing is recorded until you say so.",
        )

    def _update_frame_widgets(self) -> None:
        now_s = time.monotonic()
        self.baseline_combo_box.show_baseline(self._state.baseline_selection.selected_name)
        self.face_view.status_text = self._format_status(now_s)
        self.face_view.is_status_urgent = self._state.recorder is not None
        self.face_view.update()
        if now_s - self._last_plot_s > _PLOT_INTERVAL_S and self.isVisible():
            self._last_plot_s = now_s
            self._update_plot()
            self._update_markers()
            self._update_readiness_label()

    def _format_status(self, now_s: float) -> str:
        state = self._state
        items = ["Paused" if state.is_paused else f"{state.frame_rate:.0f} frames/s"]
        if state.recorder:
            elapsed_s = now_s - (self._recording_start_s or now_s)
            elapsed_text = "" if state.is_paused else format_duration(elapsed_s)
            items.append(f"● Recording {elapsed_text}")
            if state.recorder.lost_frame_count:
                items.append(f"{state.recorder.lost_frame_count} frames lost")
        if streams_summary := state.streams.summary:
            items.append(streams_summary)
        selection = state.baseline_selection
        if selection.baselines and state.display_state.face and not selection.selected_name:
            items.append("Not measured from a resting face")
        return "   ".join(items)

    def _update_plot(self) -> None:
        """Plot the top AUs. A selected AU that is not among them replaces the last one."""
        display_state = self._state.display_state
        top_aus = display_state.top_aus
        aus = list(dict.fromkeys(au for au in (display_state.au, *top_aus) if au))
        self._history_plot.plot_history(
            self._state.history, display_state.face_id, aus[: len(top_aus)]
        )

    def _update_markers(self) -> None:
        displayed = self._state.display_state.displayed_frame
        frame_counter_s = displayed.frame.capture_counter_s if displayed else 0
        markers = [
            (min(marker.counter_s - frame_counter_s, 0), marker.text)
            for marker in self._state.markers.copy()  # another thread may append
        ]
        self._history_plot.set_markers(
            [(offset_s, text) for offset_s, text in markers if offset_s > -HISTORY_S]
        )
        self.face_view.marker_text = ""
        if markers:
            offset_s, text = markers[-1]
            if text and offset_s > -_MARKER_DISPLAY_S:
                suffix = "" if self._state.recorder else " (not recording)"
                self.face_view.marker_text = text[:40] + suffix

    def _update_readiness_label(self) -> None:
        messages = [
            f"Finishing the recording, {fraction:.0%}."
            for fraction in self._state.finishing_progress.values()
        ]
        warnings = self._state.readiness_warnings
        if warnings:
            messages += warnings
        else:
            ready_text = "The picture is good." if self._state.recorder else "Ready to record."
            marker_keys = get_marker_keys(self._preferences)
            key_hints = "   ".join(f"{key}: {name[:20]}" for key, name in marker_keys.items())
            messages.append(f"{ready_text}   {key_hints}")
        self.readiness_label.setText(" ".join(messages))
        set_role(self.readiness_label, "warning" if warnings else "muted")
