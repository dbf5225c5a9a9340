"""Background analysis of the file under review, and the scores and events derived from it."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject, Signal

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.analysis.events import Event, EventFinder
from wsau_app.analysis.main_face import find_main_face
from wsau_app.analysis.measures.registry import measure_frames
from wsau_app.analysis.people import ResolvedPeople
from wsau_app.analysis.scoring import Scorer
from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import WsauError
from wsau_app.gui.review.recording_buffer import RecordingBuffer
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.learning.model import Model
from wsau_app.media.sequence import get_header
from wsau_app.media.sources import Source
from wsau_app.recording.baseline import Baseline
from wsau_app.recording.corrections import Corrections, Mark
from wsau_app.recording.corrections_file import load_corrections
from wsau_app.recording.markers import read_markers
from wsau_app.recording.recording import Provenance, Recording
from wsau_app.recording.results import FrameResult
from wsau_app.study.subjects import Subject, resolve_baselines
from wsau_app.vision.networks.inference import Network

_UPDATE_INTERVAL_S = 0.3
# Each update rescores every row, so the interval grows by 1 s for this many rows.
_ROWS_PER_EXTRA_SECOND = 50_000

type _Baselines = Mapping[int | None, Baseline]


class ReviewAnalysis(QObject):
    changed = Signal()
    failed = Signal(WsauError)

    def __init__(self, tasks: TaskRunner, model: Model) -> None:
        super().__init__()
        self._tasks = tasks
        self._measure_task: Task | None = None
        self._score_task: Task | None = None
        self.start(None, model)

    def start(
        self,
        path: Path | None,
        model: Model,
        baselines: _Baselines | None = None,
        stream: int | None = None,
        load_subjects: Callable[[], Sequence[Subject]] = tuple,
    ) -> None:
        """Discard all results, then analyze `path` unless it is None.

        `load_subjects` runs in the worker and returns a study's participants in this video.
        """
        cancel_tasks(self._measure_task, self._score_task)
        analyzer = Analyzer(model, baselines=baselines or {}, video_stream=stream)
        self.analyzer = analyzer
        """Holds the baselines in use, so that an export matches what Review shows."""
        self._selected_baselines = analyzer.baselines
        self._subjects: Sequence[Subject] = ()
        self.raw_recording = measure_frames([], Provenance(Source(""), model))
        """The measurements, without corrections."""
        self._is_complete = False
        self.recording = Scorer.create(self.raw_recording.provenance).score(self.raw_recording)
        """Corrected, with `scores`. `get_frame_result` gives the other derived columns."""
        self.get_frame_result: Callable[[int], FrameResult | None] = lambda _: None
        self._buffer: RecordingBuffer | None = None
        self.corrections = Corrections()
        self.resolved_people = ResolvedPeople()
        self._markers: tuple[Mark, ...] = ()
        self.events: list[Event] = []
        self.times: FloatArray = np.zeros(0)
        self.face_ids: list[int] = []
        self.main_face_id: int | None = None
        self.is_finished = False

        def measure_source(task: Task) -> None:
            assert path
            source = replace(Source.from_file(path), stream=stream)
            try:
                corrections = load_corrections(source, task.check_cancelled)
                task.post(self._set_annotations, corrections, read_markers(path))
            except WsauError as error:  # the video can be reviewed without them
                task.post(self._tasks.report_error, error)
            task.post(self._set_subjects, load_subjects())
            buffer = RecordingBuffer(0 if source.is_image else get_header(source).frame_count)
            next_update_s = time.monotonic() + _UPDATE_INTERVAL_S
            with closing(analyzer.measure(source, check_cancelled=task.check_cancelled)) as chunks:
                for chunk in chunks:
                    task.check_cancelled()
                    recording = buffer.append_chunk(chunk)
                    if time.monotonic() > next_update_s:
                        interval_s = _UPDATE_INTERVAL_S + len(recording) / _ROWS_PER_EXTRA_SECOND
                        next_update_s = time.monotonic() + interval_s
                        task.post_latest(self._set_measurements, buffer, recording, False)
            Network.release_spare_interpreters()
            task.post_latest(self._set_measurements, buffer, recording, True)

        if path:
            self._measure_task = self._tasks.start_task(measure_source, on_error=self.failed.emit)

    def set_baselines(self, baselines: _Baselines) -> None:
        self._selected_baselines = baselines
        self._start_scoring()

    def set_corrections(self, corrections: Corrections) -> None:
        self.corrections = corrections
        self._start_scoring()

    def get_face_title(self, face_id: int) -> str:
        return self.recording.provenance.get_face_name(face_id) or f"Face {face_id}"

    def _set_subjects(self, subjects: Sequence[Subject]) -> None:
        self._subjects = subjects

    def _set_annotations(self, corrections: Corrections, markers: tuple[Mark, ...]) -> None:
        self.corrections = corrections
        self._markers = markers

    def _set_measurements(
        self, buffer: RecordingBuffer, recording: Recording, is_complete: bool
    ) -> None:
        self._buffer = buffer
        self.raw_recording = recording
        self._is_complete = is_complete
        self._start_scoring()
        message_chunk = recording.create_message_chunk(*self.resolved_people.problems)
        problems = recording.problems + message_chunk.problems
        if is_complete and problems:
            self._tasks.report_error(WsauError("\n".join(problems)))

    def _start_scoring(self) -> None:
        # The worker reads these locals, because the attributes can change while it runs.
        buffer = self._buffer
        raw_recording = self.raw_recording
        is_complete = self._is_complete
        subjects = self._subjects if is_complete else ()
        selected_baselines = self._selected_baselines
        base_scorer = Scorer.create(
            raw_recording.provenance, {}, self._markers, self.corrections, [raw_recording]
        )
        self.resolved_people = base_scorer.people

        def score_recording(task: Task) -> None:
            merged = base_scorer.merge_ids(raw_recording)
            baselines = {**resolve_baselines(subjects, merged), **selected_baselines}
            scorer = base_scorer.override_baselines(baselines)
            event_finder = EventFinder()
            main_face_id = find_main_face(merged)
            scores = np.empty_like(merged["linear_scores"])
            first_row = 0
            for chunk in merged.iter_chunks():
                task.check_cancelled()
                scored = scorer.score(chunk, main_face_id)
                event_finder.add(scored)
                scores[first_row : first_row + len(chunk)] = scored["scores"]
                first_row += len(chunk)
            events = event_finder.finish()
            times = merged.times
            face_ids = merged.face_ids

            def get_frame_result(index: int) -> FrameResult | None:
                if buffer is None:
                    return None
                rows = merged.find_frame_rows(index)
                frame_chunk = merged.select_rows(rows)
                if not frame_chunk:
                    return None
                frame_chunk = frame_chunk.with_columns(landmarks=buffer.read_landmarks(rows))
                return FrameResult(scorer.score(frame_chunk, main_face_id))

            def publish_results() -> None:
                self.analyzer = replace(self.analyzer, baselines=baselines)
                self.recording = scorer.merge_ids(merged.with_columns(scores=scores))
                self.get_frame_result = get_frame_result
                self.main_face_id = main_face_id
                self.events = events
                self.times = times
                self.face_ids = face_ids
                self.is_finished = is_complete
                self.changed.emit()

            task.post(publish_results)

        cancel_tasks(self._score_task)
        self._score_task = self._tasks.start_task(score_recording)
