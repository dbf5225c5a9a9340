"""The live loop: each frame is recorded first, then measured, streamed and yielded."""

import threading
from collections.abc import Collection, Generator, Sequence
from typing import NamedTuple

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.analysis.main_face import MainFaceSelector
from wsau_app.analysis.measures.registry import FrameFaces, get_temporal_filters, measure_frames
from wsau_app.analysis.measures.speech import SpeechDetector
from wsau_app.analysis.scoring import Scorer
from wsau_app.analysis.smoothing import smooth_chunk
from wsau_app.core.concurrency import create_thread_pool
from wsau_app.core.paths import SAMPLE_IMAGE
from wsau_app.live.outlets import Outlet
from wsau_app.live.recorder import Recorder
from wsau_app.media.camera import CameraError
from wsau_app.media.feed import CaptureDevice, LiveFeed
from wsau_app.media.frame import Frame
from wsau_app.media.image import read_image
from wsau_app.media.sources import Source
from wsau_app.recording.recording import Provenance, Recording
from wsau_app.vision.face import Face
from wsau_app.vision.tracking.tracker import Tracker

RETRY_INTERVAL_S = 2.0


class LiveResult(NamedTuple):
    """One frame, as soon as it is measured."""

    frame: Frame
    faces: dict[int, Face]
    scored: Recording
    main_face: int | None


class LiveLoop:
    """Yields a `LiveResult` for each frame, and a `CameraError` each time the camera fails.

    It retries until it is stopped. Face ids, frame indices and times continue across a failure.
    Any thread may change its public attributes, which apply from the next frame.
    """

    def __init__(
        self, name: str, device: CaptureDevice, analyzer: Analyzer, workers: int | None = None
    ):
        self.analyzer = analyzer
        self.recorder: Recorder | None = None
        self.outlets: Sequence[Outlet] = ()
        self.selected_face_id: int | None = None
        """The face to stream instead of the main face."""
        self._source = Source(name, is_live=True)
        self._workers = workers
        self._feed = LiveFeed(
            device, lambda frame: self.recorder.add_frame(frame) if self.recorder else 1
        )
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()
        self._feed.stop()

    def run(self) -> Generator[LiveResult | CameraError]:
        main_face = MainFaceSelector()
        stream_face = StreamFaceSelector()
        provenance = Provenance(self._source, self.analyzer.model)
        speech = SpeechDetector(live=True)
        smoothed = None
        with create_thread_pool(self._workers) as pool:
            # Load the networks now, or that would delay the first frames.
            next(Tracker(pool).track_frames([Frame(read_image(SAMPLE_IMAGE))]))
            tracker = Tracker(pool, self.analyzer.max_faces)
            while not self._stopped.is_set():
                try:
                    for frame, faces in tracker.track_frames(self._feed, lookahead=0):
                        analyzer = self.analyzer
                        if analyzer.model is not provenance.model:
                            provenance = Provenance(self._source, analyzer.model)
                            speech = SpeechDetector(live=True)
                            smoothed = None
                        raw = measure_frames([FrameFaces.from_frame(frame, faces)], provenance)
                        smoothed = smooth_chunk(raw, get_temporal_filters(analyzer.model), smoothed)
                        main_face.add(smoothed)
                        scorer = Scorer.create(provenance, analyzer.all_baselines)
                        scored = scorer.score(speech.add(smoothed), main_face.face_id)
                        preferred_id = self.selected_face_id
                        if preferred_id is None:
                            preferred_id = main_face.face_id
                        streamed_id = stream_face.select_face(preferred_id, faces)
                        for outlet in self.outlets:
                            outlet.send(scored, frame.capture_counter_s, streamed_id)
                        if recorder := self.recorder:
                            recorder.add_measurements(raw, scored, main_face.face_id)
                        yield LiveResult(frame, faces, scored, main_face.face_id)
                    return
                except CameraError as error:
                    if recorder := self.recorder:
                        recorder.report_camera_loss(error)
                    yield error
                    self._stopped.wait(RETRY_INTERVAL_S)


class StreamFaceSelector:
    """Selects the face that an LSL outlet sends.

    A person who returns may have a new id, so a face that has left is replaced by one that was
    never visible at the same time.
    """

    def __init__(self) -> None:
        self._preferred_id: int | None = None
        self._current_id: int | None = None
        self._other_person_ids: set[int] = set()

    def select_face(self, preferred_id: int | None, visible_ids: Collection[int]) -> int | None:
        if preferred_id != self._preferred_id:
            self._preferred_id = self._current_id = preferred_id
            self._other_person_ids = set()
        if preferred_id in visible_ids:
            self._current_id = preferred_id
        if self._current_id in visible_ids:
            self._other_person_ids.update(
                other for other in visible_ids if other != self._current_id
            )
        else:
            self._current_id = min(
                {*visible_ids} - self._other_person_ids, default=self._current_id
            )
        return self._current_id
