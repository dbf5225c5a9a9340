"""The Review page's state: one video or image, viewable while it is being analyzed."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from PySide6.QtCore import QObject, Signal

from wsau_app.analysis.events import Event
from wsau_app.core.errors import WsauError
from wsau_app.core.facs import SCORE_AU_BY_EVENT_AU
from wsau_app.gui.review.analysis import ReviewAnalysis
from wsau_app.gui.review.corrections_editor import CorrectionsEditor
from wsau_app.gui.review.player import Player
from wsau_app.gui.shared.baseline_selection import BaselineSelection
from wsau_app.gui.shared.display_state import DisplayedFrame, DisplayState
from wsau_app.gui.shared.library import Library
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.media.frame import Frame
from wsau_app.media.image import read_image
from wsau_app.media.seeker import VideoSeeker
from wsau_app.media.sources import is_image
from wsau_app.media.video import VideoHeader, read_header
from wsau_app.recording.results import FrameResult
from wsau_app.study.manifest import ManifestRow
from wsau_app.study.subjects import Subject, load_subjects
from wsau_app.vision.face import Face
from wsau_app.vision.mesh import fit_mesh

type _FrameRequests = SimpleQueue[int | None]
"""Frame indices to display. None stops the worker."""


class ReviewState(QObject):
    changed = Signal()
    """Emitted for the file, the analysis or the compared faces, but not for a new frame."""

    def __init__(self, tasks: TaskRunner, library: Library) -> None:
        super().__init__()
        self._tasks = tasks
        self._library = library
        self.display_state = DisplayState()
        self.player = Player(tasks)
        self.path: Path | None = None
        self.analysis = ReviewAnalysis(tasks, library.model)
        self.baseline_selection = BaselineSelection(
            tasks, library, self.display_state, self._apply_baselines
        )
        self.corrections_editor = CorrectionsEditor(tasks, self.analysis, self.display_state)
        self.video_streams: tuple[int, list[str]] = 0, []
        """The index of the video stream in use, and a description of each stream."""
        self._stream_index: int | None = None
        self._load_subjects: Callable[[], Sequence[Subject]] = tuple
        self._header_task: Task | None = None
        self._selected_lane_au = 0
        self._compared_face_ids: list[int] = []
        self._frame_requests: _FrameRequests = SimpleQueue()
        self._frame_task: Task | None = None
        library.model_changed.connect(self._start_analysis)
        self.analysis.changed.connect(self._handle_analysis_update)
        self.analysis.failed.connect(self._handle_failure)
        for signal in (self.display_state.focus_changed, self.player.position_changed):
            signal.connect(self._request_frame)

    @property
    def is_finished(self) -> bool:
        return self.analysis.is_finished

    @property
    def timeline_face_ids(self) -> list[int]:
        """The two compared faces, or else only the selected face."""
        selected_id = self.display_state.face_id or 0
        compared_ids = self._compared_face_ids
        if selected_id in compared_ids and set(compared_ids).issubset(self.analysis.face_ids):
            return compared_ids
        return [selected_id]

    @property
    def events(self) -> list[Event]:
        """The selected face's events."""
        return [
            event for event in self.analysis.events if event.face_id == self.display_state.face_id
        ]

    @property
    def event_au(self) -> int | None:
        """The AU to navigate and edit: `display_state.au`, or blinks or speech."""
        score_au = SCORE_AU_BY_EVENT_AU.get(self._selected_lane_au)
        if score_au and score_au == self.display_state.selected_au:
            return self._selected_lane_au
        return self.display_state.au

    def open(
        self, path: Path, stream: int | None = None, study_rows: Sequence[ManifestRow] = ()
    ) -> None:
        """With `study_rows`, each participant in this video gets the baseline of their row."""
        self.close()
        self._load_subjects = partial(load_subjects, study_rows, path)
        self.path = path
        self._stream_index = stream
        if not is_image(path):
            # The other tasks report an unreadable file.
            self._header_task = self._tasks.start_task(
                lambda _: read_header(path, stream), self._apply_header, lambda _: None
            )
        requests: _FrameRequests = SimpleQueue()
        self._frame_requests = requests
        self._frame_task = self._tasks.start_task(
            lambda task: self._serve_frames(task, path, stream, requests),
            on_error=self._handle_failure,
        )
        self._frame_task.on_cancel = lambda: requests.put(None)
        self._start_analysis()

    def close(self) -> None:
        cancel_tasks(self._frame_task, self._header_task)
        self.video_streams = 0, []
        self.path = None
        self._compared_face_ids = []
        self.player.close()
        self.baseline_selection.clear()
        self.corrections_editor.clear()
        self.analysis.start(None, self._library.model)
        self.display_state.show_frame(None)
        self.changed.emit()

    def set_comparison_face(self, face_id: int | None) -> None:
        selected_id = self.display_state.face_id or 0
        self._compared_face_ids = [] if face_id is None else [selected_id, face_id]
        self.display_state.select_face(selected_id)
        self.changed.emit()

    def use_selection_as_baseline(self) -> None:
        editor = self.corrections_editor
        if editor.selection and editor.set_baseline_interval(editor.selection):
            editor.select_item(None)
            self.baseline_selection.select_baseline("")

    def select_event_au(self, au: int) -> None:
        self._selected_lane_au = au
        self.display_state.selected_au = None  # so that the toggle always selects
        self.display_state.toggle_au_selection(SCORE_AU_BY_EVENT_AU.get(au, au))

    def jump_to_event(self, forward: bool) -> bool:
        """Seek to the next or previous onset of `event_au`. Return False if there is none."""
        au = self.event_au
        if au is None:
            return False
        self.select_event_au(au)  # otherwise it would change to the top AU of the new frame
        sign = 1 if forward else -1
        distances = [
            sign * (event.onset_frame - self.player.frame_index)
            for event in self.events
            if event.au == au
        ]
        nearest = min((distance for distance in distances if distance > 0), default=0)
        if nearest:
            self.player.step_frames(sign * nearest)
        return bool(nearest)

    def _start_analysis(self) -> None:
        self.analysis.start(
            self.path,
            self._library.model,
            self.baseline_selection.baselines,
            self._stream_index,
            self._load_subjects,
        )
        self._request_frame()
        self.changed.emit()

    def _request_frame(self) -> None:
        self._frame_requests.put(self.player.frame_index)

    def _apply_header(self, header: VideoHeader) -> None:
        self.video_streams = header.stream_index, header.stream_descriptions
        if header.has_audio and self.path:
            self.player.set_audio_source(self.path, self._stream_index)
        self.changed.emit()

    def _apply_baselines(self) -> None:
        self.analysis.set_baselines(self.baseline_selection.baselines)

    def _handle_analysis_update(self) -> None:
        if self.is_finished and self.path and not is_image(self.path):
            self.player.set_frame_times(self.analysis.times)
        if not self.player.is_playing:
            self._request_frame()
        self.changed.emit()

    def _handle_failure(self, error: WsauError) -> None:
        self.close()
        self._tasks.report_error(error)

    def _serve_frames(
        self, task: Task, path: Path, stream: int | None, requests: _FrameRequests
    ) -> None:
        """In the worker: display the newest frame in `requests`, and skip older ones."""
        image_frame = Frame(read_image(path)) if is_image(path) else None
        with nullcontext() if image_frame else closing(VideoSeeker(path, stream)) as seeker:
            if seeker:
                task.post(self._set_provisional_times, seeker)
            while (index := requests.get()) is not None:
                if not requests.empty():
                    continue
                result = self.analysis.get_frame_result(index)
                main_face_id = self.analysis.main_face_id
                try:
                    frame = _read_frame(seeker, index, result) if seeker else image_frame
                except WsauError:
                    continue  # the analysis reports a damaged video; keep the last good frame
                assert frame
                model = (result or self.analysis).recording.provenance.model
                faces = self._refit_faces(frame, result)
                displayed = DisplayedFrame.from_frame(frame, result, model, faces, main_face_id)
                task.post_latest(self._show_frame, displayed)

    def _set_provisional_times(self, seeker: VideoSeeker) -> None:
        if not self.is_finished:
            self.player.set_frame_times(seeker.times)

    def _refit_faces(self, frame: Frame, result: FrameResult | None) -> dict[int, Face]:
        """Measure the same crops again, as contributions need features, which are not stored."""
        faces = result.faces if result and self.display_state.is_showing_contributions else ()
        selected_faces = [
            face for face in faces if face.face_id == self.display_state.face_id
        ] or faces
        meshes = {face.face_id: fit_mesh(frame.image, face.region) for face in selected_faces}
        return {face_id: Face(mesh) for face_id, mesh in meshes.items() if mesh}

    def _show_frame(self, displayed: DisplayedFrame) -> None:
        self.display_state.show_frame(displayed, is_playing=self.player.is_playing)


def _read_frame(seeker: VideoSeeker, index: int, result: FrameResult | None) -> Frame:
    seeker_index = seeker.find_index(index, result.time_s or 0) if result else index
    return replace(seeker.read_frame(min(seeker_index, len(seeker.times) - 1)), index=index)
