"""Records a live source. Its table, markers and video are written as they arrive."""

import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, NamedTuple

import numpy as np

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.analysis.scoring import Baselines, Scorer, describe_unapplied_baselines
from wsau_app.core.errors import UsageError, WsauError
from wsau_app.core.options import ExportOptions
from wsau_app.core.progress import CancelledError, ProgressCallback, ignore_progress
from wsau_app.export.bundle import Messages, OutputBundle, list_output_paths, list_replaced_paths
from wsau_app.export.registry import select_companion_writers
from wsau_app.export.sidecar import Sidecar
from wsau_app.live.finishing import CapturedFrame, finish_recording
from wsau_app.live.marker_inlet import Marker, MarkerInlet
from wsau_app.live.video_recorder import VideoRecorder
from wsau_app.media.camera import CameraError
from wsau_app.media.frame import Frame
from wsau_app.media.sources import Source
from wsau_app.media.video_writer import quantize_timestamp
from wsau_app.recording import markers
from wsau_app.recording.live_measurements import get_measurements_path
from wsau_app.recording.recording import NO_FACE, Provenance, Recording
from wsau_app.storage.files import StagedFiles, check_not_existing, check_not_inputs, check_writable

_MAX_BACKLOG_FRAMES = 60  # queued for analysis, where there is no video to measure them from later
_LAGGING_ANALYSIS_STRIDE = 5  # every nth frame is still analysed while the encoder is behind
_DRAIN_TIMEOUT_S = 2.0  # for each frame that is still being analysed at the stop
_MAX_LOST_FRACTION = 0.01  # a larger fraction of lost frames is a problem, not a note
_UNFINISHED_MESSAGE = "was not finished, so it lacks any skipped frames, and its events and summary"
_NO_VIDEO_MESSAGE = "the computer was busy and there is no video to fill them in from"


class _MeasuredFrame(NamedTuple):
    raw: Recording
    scored: Recording
    main_face: int | None


class Recorder:
    """One thread calls `run`. Any other thread may call the other methods."""

    def __init__(
        self,
        name: str,
        table_path: Path,
        analyzer: Analyzer,
        options: ExportOptions,
        with_video: bool = False,
        with_audio: bool = False,
        overwrite: bool = False,
    ) -> None:
        self.table_path = table_path.absolute()
        self._analyzer = analyzer
        self._options = options
        self._video_path = self.table_path.with_name(
            f"{table_path.stem}{markers.CAMERA_VIDEO_SUFFIX}"
        )
        self._markers_path = self.table_path.with_name(f"{table_path.stem}{markers.MARKERS_SUFFIX}")
        needs_video = with_video or with_audio or options.video
        self._video_recorder = VideoRecorder(with_audio) if needs_video else None
        self._replaced_paths = self._check_output_paths(name, overwrite)
        self._sidecar = Sidecar(analyzer.settings | asdict(options), {"camera": name})
        provenance = Provenance(Source(name, is_live=True), analyzer.model)
        self._provenance = Scorer.create(provenance, analyzer.all_baselines).provenance
        self._messages: SimpleQueue[_MeasuredFrame | Marker | str | None] = SimpleQueue()
        self._first_frame: Frame | None = None
        self._pending_frames: deque[tuple[int, CapturedFrame]] = deque()
        """The frames that await measurement, each with its index in the camera's feed."""
        self._skipped_frames: list[CapturedFrame] = []
        self._last_frame = CapturedFrame(-1, -1.0, 0.0)
        self._lock = threading.Lock()
        self._is_stopped = False
        self._is_camera_lost = False
        self._dropped_frame_count = 0
        self._main_face_id: int | None = None
        self._face_id_map = {NO_FACE: NO_FACE}
        """Maps the tracker's face ids to the recording's, which start from 0."""

    @property
    def video_path(self) -> Path | None:
        return self._video_path if self._video_recorder else None

    @property
    def lost_frame_count(self) -> int:
        """The frames that were captured, but will have no row."""
        return self._dropped_frame_count if self._video_recorder else len(self._skipped_frames)

    @property
    def _needs_finishing(self) -> bool:
        return bool(self._video_recorder or select_companion_writers(self._options))

    def add_frame(self, frame: Frame) -> int:
        """Call it on capture. Returns how many frames, with this one, may queue for analysis."""
        with self._lock:
            if self._is_stopped:
                return (
                    _MAX_BACKLOG_FRAMES if self._pending_frames and not self._video_recorder else 1
                )
            first_frame = self._first_frame = self._first_frame or frame
            time_s = quantize_timestamp(
                (frame.time_s or 0) - (first_frame.time_s or 0), self._last_frame.time_s
            )
            if self._video_recorder and not self._video_recorder.add(replace(frame, time_s=time_s)):
                self._dropped_frame_count += 1
                return 0
            assert frame.capture_time
            self._last_frame = CapturedFrame(
                self._last_frame.frame + 1, time_s, frame.capture_time.timestamp()
            )
            self._pending_frames.append((frame.index, self._last_frame))
            self._is_camera_lost = False
        if self._video_recorder:
            return int(
                not self._video_recorder.is_behind or frame.index % _LAGGING_ANALYSIS_STRIDE == 0
            )
        return _MAX_BACKLOG_FRAMES

    def add_measurements(self, raw: Recording, scored: Recording, main_face: int | None) -> None:
        # A frame that was in progress when the model changed belongs to the old one.
        if self._pending_frames and raw.provenance.model is self._analyzer.model:
            self._messages.put(_MeasuredFrame(raw, scored, main_face))

    def add_marker(self, marker: Marker) -> None:
        if not self._is_stopped:
            self._messages.put(marker)

    def report_problem(self, problem: str) -> None:
        self._messages.put(problem)

    def report_inlet_status(self, inlet: MarkerInlet) -> None:
        """Call it before `stop`."""
        if inlet.problem:
            self.report_problem(inlet.problem)
        self._sidecar.notes += filter(None, [inlet.note])
        inlet.note = ""

    def report_camera_loss(self, error: CameraError) -> None:
        if self._first_frame and not (self._is_camera_lost or self._is_stopped):
            self._is_camera_lost = True
            self.report_problem(
                f"{error.state.lower()} at {self._last_frame.time_s:.1f} s, which left a gap"
            )

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
        self._messages.put(None)
        if self._video_recorder:
            self._video_recorder.stop()

    def run(self, progress: ProgressCallback = ignore_progress) -> Messages:
        """Record until `stop`, then finalize. If `progress` cancels that, the live table stays."""
        sidecar = self._sidecar
        with ExitStack() as stack:
            stack.callback(self._pending_frames.clear)
            with StagedFiles(self.table_path, durable=True) as files:
                raw_rows = stack.enter_context(tempfile.TemporaryFile(dir=self.table_path.parent))
                self._write_until_stopped(files, raw_rows)
                files.commit(self._replaced_paths)
            if self._needs_finishing:
                raw_rows.seek(0)
                unfinished = sidecar.problems.pop()
                try:
                    finish_recording(
                        self.table_path,
                        self.video_path,
                        sidecar,
                        raw_rows,
                        self._skipped_frames,
                        self._create_final_analyzer(),
                        self._options,
                        progress,
                    )
                except (CancelledError, WsauError) as error:
                    sidecar.problems += filter(None, [unfinished, str(error)])
        return Messages(sidecar.problems, sidecar.notes)

    def _check_output_paths(self, name: str, overwrite: bool) -> list[Path]:
        """Return the existing files that the recording will replace."""
        output_paths = list_output_paths(
            self.table_path, self._options, select_companion_writers(self._options), [""]
        )
        output_paths += [
            self._markers_path,
            self._video_path,
            get_measurements_path(self._video_path),
        ]
        check_not_inputs(output_paths, [*self._analyzer.input_paths, Path(name)])
        if self._video_path.exists() and not self._video_recorder:
            raise UsageError(
                f"{self._video_path}: belongs to an earlier recording; choose another name"
            )
        check_not_existing(output_paths, overwrite)
        check_writable(self.table_path)
        return list_replaced_paths(self.table_path, output_paths) if overwrite else []

    def _write_until_stopped(self, files: StagedFiles, raw_rows: IO[bytes]) -> None:
        source = self._provenance.source
        bundle = OutputBundle(files, self.table_path, self._sidecar, self._options, [], {})
        problems: list[str] = []
        pending_markers: list[Marker] = []
        with ThreadPoolExecutor(1) as pool, closing(bundle), ExitStack() as stack:
            stack.callback(self.stop)
            if self._video_recorder:
                stack.enter_context(self._video_recorder.capture_audio())
                encoding = pool.submit(self._video_recorder.write, files.stage(self._video_path))
                encoding.add_done_callback(lambda _: self.stop())
            for message in self._iter_messages():
                if isinstance(message, str):
                    problems.append(message)
                elif isinstance(message, Marker):
                    pending_markers.append(message)
                elif captured := self._dequeue_frame(int(message.raw["frame"][0])):
                    raw, scored = (
                        self._remap_to_recording(chunk, captured) for chunk in message[:2]
                    )
                    raw_rows.write(raw.to_array().tobytes())
                    bundle.write(scored)
                    self._main_face_id = message.main_face
                while (
                    pending_markers and self._first_frame
                ):  # a marker's onset counts from the first frame
                    self._write_marker(
                        files.stage(self._markers_path), pending_markers.pop(0), self._first_frame
                    )
            if self._video_recorder:
                encoding.result()
            self._skipped_frames += (captured for _, captured in self._pending_frames)
            problems += describe_unapplied_baselines(
                self._analyzer.all_baselines, self._face_id_map, self._main_face_id
            )
            self._sidecar.problems += [f"{source.label}: {problem}" for problem in problems]
            self._report_frame_counts()
            if self._needs_finishing:  # stays in the sidecar if finalizing never completes
                self._sidecar.problems.append(f"{source.label}: {_UNFINISHED_MESSAGE}")
            if not bundle.finish():
                raise WsauError(f"{source.label}: no frame arrived, so nothing was recorded")

    def _write_marker(self, path: Path, marker: Marker, first_frame: Frame) -> None:
        assert first_frame.capture_time
        onset_s = marker.counter_s - first_frame.capture_counter_s
        timestamp = first_frame.capture_time + timedelta(seconds=onset_s)
        markers.append_marker(path, onset_s, marker.text, marker.origin, timestamp)

    def _iter_messages(self) -> Iterator[_MeasuredFrame | Marker | str]:
        """Until `stop`, and then until the frames captured before it have been measured."""
        yield from iter(self._messages.get, None)
        with suppress(Empty):
            while self._pending_frames or not self._messages.empty():
                yield from filter(None, [self._messages.get(timeout=_DRAIN_TIMEOUT_S)])

    def _dequeue_frame(self, index: int) -> CapturedFrame | None:
        """Dequeue the feed's frame `index`. The frames queued before it count as skipped."""
        while self._pending_frames and self._pending_frames[0][0] <= index:
            feed_index, captured = self._pending_frames.popleft()
            if feed_index == index:
                return captured
            self._skipped_frames.append(captured)
        return None

    def _remap_to_recording(self, chunk: Recording, captured: CapturedFrame) -> Recording:
        ids = [
            self._face_id_map.setdefault(face_id, len(self._face_id_map) - 1)
            for face_id in chunk["face_id"].tolist()
        ]
        chunk = chunk.with_columns(
            frame=np.full(len(chunk), captured.frame),
            time_s=np.full(len(chunk), captured.time_s),
            clock=np.full(len(chunk), captured.clock),
            face_id=np.array(ids, np.int32),
        )
        return replace(chunk, provenance=self._provenance)

    def _report_frame_counts(self) -> None:
        sidecar = self._sidecar
        lost_count = self.lost_frame_count
        frame_count = self._last_frame.frame + 1 + self._dropped_frame_count
        sidecar.inputs |= {"frames_captured": frame_count, "frames_lost": lost_count}
        if lost_count:
            cause = (
                "the video could not be saved in time"
                if self._video_recorder
                else _NO_VIDEO_MESSAGE
            )
            is_problem = lost_count > _MAX_LOST_FRACTION * frame_count
            (sidecar.problems if is_problem else sidecar.notes).append(
                f"{sidecar.inputs['camera']}: {lost_count} of {frame_count} frames were lost, "
                f"as {cause}"
            )

    def _create_final_analyzer(self) -> Analyzer:
        """With each baseline under the id that its face has in the recording."""
        baselines = dict(self._analyzer.all_baselines)
        if None in baselines and self._main_face_id is not None:
            baselines.setdefault(self._main_face_id, baselines.pop(None))
        remapped: Baselines = {
            self._face_id_map[face_id]: baseline
            for face_id, baseline in baselines.items()
            if face_id in self._face_id_map
        }
        return replace(self._analyzer, baseline=None, baseline_face=None, baselines=remapped)
