"""The state of the Live page: the camera, recent results, calibration and recording."""

import time
from collections import deque
from contextlib import closing, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.analysis.calibration import describe_baseline_warnings, estimate_baseline
from wsau_app.core.errors import WsauError
from wsau_app.core.options import ExportOptions
from wsau_app.core.progress import CancelledError, ProgressUpdate
from wsau_app.export.bundle import Messages
from wsau_app.gui.live.streams import StreamManager
from wsau_app.gui.shared.baseline_selection import BaselineSelection
from wsau_app.gui.shared.display_state import DisplayedFrame, DisplayState
from wsau_app.gui.shared.library import Library
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.live.loop import LiveLoop
from wsau_app.live.marker_inlet import Marker
from wsau_app.live.readiness import READINESS_WINDOW_S, list_readiness_warnings
from wsau_app.live.recorder import Recorder
from wsau_app.media.camera import Camera, CameraDevice, CameraError, list_cameras
from wsau_app.media.feed import CaptureDevice, loop_video
from wsau_app.media.frame import Frame
from wsau_app.recording.baseline import Baseline
from wsau_app.recording.results import FrameResult
from wsau_app.vision.face import Face

HISTORY_S = 30.0
_MAX_DISPLAYED_MARKERS = 60
_CALIBRATION_DURATION_S = 1.5
_CAMERA_POLL_INTERVAL_MS = 2000
_FINISHING_GRACE_PERIOD_S = 12.0  # how long finishing a recording continues after the window closes

type _TrackedFrames = list[tuple[Frame, dict[int, Face]]]


class LiveState(QObject):
    changed = Signal()
    """Any change except a new frame, which `display_state.changed` reports."""
    notice_posted = Signal(str)

    def __init__(self, tasks: TaskRunner, library: Library) -> None:
        super().__init__()
        self._tasks = tasks
        self._library = library
        self.display_state = DisplayState()
        self.cameras: list[Camera] | None = None
        self.source: tuple[str, CaptureDevice] | None = None
        """The name and device of the open source."""
        self.camera_error: CameraError | None = None
        self.is_paused = False
        self.history: deque[FrameResult] = deque()
        self.recorder: Recorder | None = None
        self.finishing_progress: dict[Recorder, float] = {}
        """The completed fraction of each recorder that has been stopped but has not finished."""
        self.saved_video_path: Path | None = None
        self.markers: deque[Marker] = deque(maxlen=_MAX_DISPLAYED_MARKERS)
        self.streams = StreamManager(tasks, library, self.add_marker)
        self.baseline_selection = BaselineSelection(
            tasks, library, self.display_state, self._update_analyzer
        )
        self._loop: LiveLoop | None = None
        self._loop_task: Task | None = None
        self._calibration: tuple[str, _TrackedFrames] | None = None
        """The baseline name and the frames collected so far, while calibrating."""
        self._camera_poll_timer = QTimer(self, interval=_CAMERA_POLL_INTERVAL_MS)
        self._camera_poll_timer.timeout.connect(self._poll_cameras)
        self._camera_poll_timer.start()
        library.model_changed.connect(self._update_analyzer)
        self.display_state.focus_changed.connect(self._update_outlets)
        self.streams.changed.connect(self._update_outlets)
        self.streams.changed.connect(self.changed)
        self.find_cameras()

    @property
    def recent_results(self) -> list[FrameResult]:
        """The results of the last READINESS_WINDOW_S seconds, oldest first."""
        if not self.history:
            return []
        start_s = (self.history[-1].time_s or 0) - READINESS_WINDOW_S
        results = takewhile(lambda result: (result.time_s or 0) > start_s, reversed(self.history))
        return list(results)[::-1]

    @property
    def frame_rate(self) -> float:
        times_s = [result.time_s or 0 for result in self.recent_results]
        return (len(times_s) - 1) / (times_s[-1] - times_s[0]) if len(times_s) > 1 else 0

    @property
    def readiness_warnings(self) -> list[str]:
        return list_readiness_warnings(self.recent_results, self.display_state.face_id)

    @property
    def is_calibrating(self) -> bool:
        return self._calibration is not None

    def find_cameras(self) -> None:
        def set_cameras(cameras: list[Camera]) -> None:
            if cameras != self.cameras:
                self.cameras = cameras
                self.changed.emit()

        self._tasks.start_task(lambda _: list_cameras(), set_cameras, lambda _: set_cameras([]))

    def open_camera(self, camera: Camera | int) -> None:
        device_index = camera if isinstance(camera, int) else camera.device_index
        self.open_source(f"camera:{device_index}", CameraDevice(camera))

    def start_replay(self, video_path: Path) -> None:
        self.open_source(str(video_path), partial(loop_video, video_path))

    def open_source(self, name: str, device: CaptureDevice) -> None:
        self.close_source()
        self.source = name, device
        self._start_loop(name, device)
        self.changed.emit()

    def close_source(self) -> None:
        cancel_tasks(self._loop_task)
        self.stop_recording()
        self.source = None
        self.camera_error = None
        self._loop = None
        # Face IDs restart with the next source, and may then belong to different people.
        self.baseline_selection.clear()
        self._clear_view()

    def shut_down(self) -> None:
        self._camera_poll_timer.stop()
        self.close_source()
        self.streams.shut_down()

    def set_paused(self, is_paused: bool) -> None:
        """Pause or resume the display only; a recording continues."""
        self.is_paused = is_paused
        self.changed.emit()

    def start_calibration(self, baseline_name: str) -> None:
        self._calibration = baseline_name, []
        self.is_paused = False
        self.changed.emit()

    def start_recording(
        self,
        table_path: Path,
        options: ExportOptions,
        with_video: bool,
        with_audio: bool = False,
        overwrite: bool = False,
    ) -> None:
        def run_recorder(task: Task) -> Messages:
            grace_start_s = 0.0

            def report_progress(update: ProgressUpdate) -> None:
                """Cancellation takes effect only after _FINISHING_GRACE_PERIOD_S."""
                nonlocal grace_start_s
                with suppress(CancelledError):
                    task.post_latest(set_finishing_progress, update)
                    grace_start_s = time.monotonic()
                grace_start_s = grace_start_s or time.monotonic()
                if time.monotonic() > grace_start_s + _FINISHING_GRACE_PERIOD_S:
                    raise CancelledError

            return recorder.run(report_progress)

        def set_finishing_progress(update: ProgressUpdate) -> None:
            self.finishing_progress[recorder] = update.completed / update.total
            self.changed.emit()

        def handle_success(messages: Messages) -> None:
            release_recorder()
            self.saved_video_path = recorder.video_path
            if messages.problems:
                lines = [f"Saved {table_path} with these problems:", *messages.problems]
                self._tasks.report_error(WsauError("\n".join(lines)))
            else:
                lines = [f"Saved the recording as {table_path}", *messages.notes]
                self.notice_posted.emit("\n".join(lines))
            self.changed.emit()

        def handle_error(error: WsauError) -> None:
            release_recorder()
            self._tasks.report_error(error)

        def release_recorder() -> None:
            if self.recorder is recorder:
                self.stop_recording()
            self.finishing_progress.pop(recorder, None)
            self.changed.emit()

        def retry_with_overwrite() -> None:
            self.start_recording(table_path, options, with_video, with_audio, overwrite=True)

        loop = self._loop
        if self.source is None or loop is None or self.recorder:
            return
        source_name, _ = self.source
        try:
            recorder = Recorder(
                source_name, table_path, loop.analyzer, options, with_video, with_audio, overwrite
            )
        except WsauError as error:
            self._tasks.report_error(error, retry_with_overwrite)
            return
        self.recorder = loop.recorder = recorder
        self.saved_video_path = None
        recorder_task = self._tasks.start_task(run_recorder, handle_success, handle_error)
        recorder_task.on_cancel = recorder.stop
        self.changed.emit()

    def stop_recording(self) -> None:
        if recorder := self.recorder:
            if inlet := self.streams.inlet:
                recorder.report_inlet_status(inlet)
            recorder.stop()
            self.recorder = None
            self.finishing_progress[recorder] = 0
            self._update_analyzer()

    def add_marker(self, marker: Marker) -> None:
        """May be called from any thread."""
        if recorder := self.recorder:
            recorder.add_marker(marker)
        self.markers.append(marker)

    def _update_outlets(self) -> None:
        """Pass the open outlets, and the ID of the face to send to them, to the loop."""
        if loop := self._loop:
            loop.outlets = self.streams.outlets
            loop.selected_face_id = (
                self.display_state.face_id if self.display_state.is_face_selected else None
            )

    def _update_analyzer(self) -> None:
        """Apply the selected model and baselines to the loop, except during a recording."""
        if self._loop and self.recorder is None:
            baselines = self.baseline_selection.baselines
            self._loop.analyzer = Analyzer(self._library.model, baselines=baselines)
        self.changed.emit()

    def _start_loop(self, name: str, device: CaptureDevice) -> None:
        self._loop = loop = LiveLoop(name, device, Analyzer(self._library.model))
        self._update_outlets()

        def run_loop(task: Task) -> None:
            with closing(loop.run()) as results:
                for result in results:
                    if isinstance(result, CameraError):
                        task.post(self._handle_camera_loss, result)
                        continue
                    frame, faces, scored, main_face_id = result
                    displayed = DisplayedFrame.from_frame(
                        frame, FrameResult(scored), scored.provenance.model, faces, main_face_id
                    )
                    # Continue after cancellation: a recording still needs the queued frames.
                    with suppress(CancelledError):
                        task.post_latest(self._handle_frame, displayed)

        self._loop_task = self._tasks.start_task(run_loop, on_error=self._handle_loop_error)
        self._loop_task.on_cancel = loop.stop

    def _handle_frame(self, displayed: DisplayedFrame) -> None:
        assert displayed.result
        if self.is_paused:
            return
        is_first_frame = self.display_state.displayed_frame is None
        self.camera_error = None
        time_s = displayed.result.time_s or 0
        self.history.append(displayed.result)
        while (self.history[0].time_s or 0) < time_s - HISTORY_S:
            self.history.popleft()
        self.display_state.show_frame(displayed, is_playing=True)
        if is_first_frame:
            self.changed.emit()
        if self._calibration:
            baseline_name, tracked_frames = self._calibration
            tracked_frames.append((displayed.frame, dict(displayed.faces)))
            first_frame, _ = tracked_frames[0]
            if time_s - (first_frame.time_s or 0) >= _CALIBRATION_DURATION_S:
                self._calibration = None
                self._finish_calibration(baseline_name, tracked_frames)

    def _finish_calibration(self, baseline_name: str, tracked_frames: _TrackedFrames) -> None:
        face_id = self.display_state.face_id
        model = self._library.model

        def compute_baseline(_: Task) -> tuple[Baseline, str]:
            baseline = estimate_baseline("Camera", tracked_frames, face_id=face_id)
            return baseline, describe_baseline_warnings(baseline, model)

        def save_baseline(result: tuple[Baseline, str]) -> None:
            baseline, warning = result
            self._library.save_baseline(baseline, baseline_name, partial(apply_baseline, warning))

        def apply_baseline(warning: str, saved_name: str) -> None:
            self.baseline_selection.select_baseline(saved_name)
            self.notice_posted.emit(f"Saved the resting face of “{saved_name}”")
            if warning:
                self._tasks.report_error(WsauError(warning))

        self._tasks.start_task(compute_baseline, save_baseline)
        self.changed.emit()

    def _handle_camera_loss(self, error: CameraError) -> None:
        if self.recorder and not self.camera_error:
            self._tasks.report_error(WsauError(f"{error}. The recording continues with a gap."))
        # Keep the first error, so that a failed retry does not replace the "unplugged" status.
        self.camera_error = self.camera_error or error
        self._clear_view()

    def _handle_loop_error(self, error: WsauError) -> None:
        self.close_source()
        self._tasks.report_error(error)

    def _clear_view(self) -> None:
        self._calibration = None
        self.is_paused = False
        self.history.clear()
        self.display_state.show_frame(None)
        self.changed.emit()

    def _poll_cameras(self) -> None:
        if self.display_state.displayed_frame is None:
            self.find_cameras()
