"""Measures a video or image, caches the measurements and scores them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wsau_app import __version__
from wsau_app.analysis.coverage import append_coverage_notes
from wsau_app.analysis.measures.registry import (
    FrameFaces,
    get_row_dtype,
    get_temporal_filters,
    measure_frames,
)
from wsau_app.analysis.measures.speech import AudioActivity, SpeechDetector
from wsau_app.analysis.scoring import Baselines, Scorer
from wsau_app.analysis.smoothing import smooth_chunks
from wsau_app.core.concurrency import batch_by_weight, create_thread_pool, get_core_count
from wsau_app.core.errors import (
    OUT_OF_MEMORY_MESSAGE,
    BrokenVideoError,
    InstallError,
    UsageError,
    WsauError,
)
from wsau_app.core.progress import CancelCheck, never_cancel
from wsau_app.learning.model import Model, load_model
from wsau_app.media.frame import Frame, PlanarImage
from wsau_app.media.image import read_image
from wsau_app.media.sequence import get_header, read_frames
from wsau_app.media.sources import Source
from wsau_app.recording.baseline import Baseline
from wsau_app.recording.corrections_file import load_corrections
from wsau_app.recording.live_measurements import LiveMeasurements
from wsau_app.recording.markers import read_markers
from wsau_app.recording.recording import (
    DAMAGE,
    NOTE,
    Chunks,
    Provenance,
    Recording,
    concatenate_chunks,
    read_chunks,
)
from wsau_app.storage.cache import EntryWriter, compute_key, open_entry
from wsau_app.vision.face import Face
from wsau_app.vision.tracking.search import DEFAULT_MAX_FACES, find_faces
from wsau_app.vision.tracking.tracker import Tracker

MAX_FACES_LIMIT = 64
_MAX_FRAME_RATE = 10_000
# A prefetch batch ends at whichever of these two limits it reaches first.
_PREFETCH_BATCH_PIXELS = 4.5e6
_PREFETCH_BATCH_FRAMES = 12
_FACES_PER_TASK = 8
_FACELESS_FRAME_COST = 0.25  # in faces
_ROWS_PER_CHUNK = 128


@dataclass(frozen=True)
class Analyzer:
    """A model and the options that affect its results. It is stateless, so threads may share it.

    Parameters:
        model: From `load_model` or `train`; the default model if omitted.
        max_faces: Keep this many of the largest faces, at most 64.
        baseline: The baseline of the main face, or of `baseline_face`.
        baseline_face: The `face_id` that `baseline` applies to.
        baselines: Baselines for several people, by `face_id`.
        video_stream: The index of the video stream, from 0; by default the one a player shows.
        frame_rate: Read each directory of numbered images as a video at this many frames/s.

    Example:
        analyzer = Analyzer(max_faces=2, baselines={0: anna, 1: ben})
    """

    model: Model = field(default_factory=load_model)
    max_faces: int = DEFAULT_MAX_FACES
    baseline: Baseline | None = None
    baseline_face: int | None = None
    baselines: Baselines = field(default_factory=dict, hash=False)
    video_stream: int | None = None
    frame_rate: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.max_faces <= MAX_FACES_LIMIT:
            raise UsageError(f"max_faces must be from 1 to {MAX_FACES_LIMIT}, not {self.max_faces}")
        if self.baseline_face is not None and self.baseline is None:
            raise UsageError(f"baseline_face is {self.baseline_face}, but no baseline was given")
        if self.frame_rate is not None and not 0 < self.frame_rate <= _MAX_FRAME_RATE:
            raise UsageError(
                f"frame_rate must be above 0 and at most {_MAX_FRAME_RATE:,}, not {self.frame_rate}"
            )
        if self.baseline and self.baseline_face in self.baselines:
            raise UsageError(
                f"baseline_face {self.baseline_face} is also a key of baselines; "
                "a face can have only one baseline"
            )

    @property
    def all_baselines(self) -> Baselines:
        baselines = dict(self.baselines)
        if self.baseline:
            baselines[self.baseline_face] = self.baseline
        return baselines

    @property
    def input_paths(self) -> list[Path | None]:
        """The model and baseline files, which no output may overwrite."""
        return [self.model.file, *(baseline.file for baseline in self.all_baselines.values())]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that are saved in a table's sidecar."""
        hashes = {face_id: baseline.sha256 for face_id, baseline in self.all_baselines.items()}
        first_face_id = min(hashes, key=str, default=None)
        first_sha256 = hashes.pop(first_face_id, None)
        return {
            "wsau": __version__,
            "model_sha256": self.model.sha256,
            "method": self.model.method,
            "max_faces": self.max_faces,
            "video_stream": self.video_stream,
            "frame_rate": self.frame_rate,
            "baseline_sha256": first_sha256,
            "baseline_face": first_face_id,
            "more_baselines": {str(face_id): sha256 for face_id, sha256 in hashes.items()},
        }

    def analyze(
        self,
        source: Source,
        workers: int | None = None,
        check_cancelled: CancelCheck = never_cancel,
    ) -> Chunks:
        """Yield the scored chunks of `source`. `check_cancelled` may raise to stop a long wait."""
        source.stream = self.video_stream
        corrections = load_corrections(source, check_cancelled)
        markers = () if source.is_image else read_markers(source.file)
        provenance = Provenance(source, self.model)
        with closing(self.measure(source, workers, check_cancelled)) as first_pass:
            scorer = Scorer.create(provenance, self.all_baselines, markers, corrections, first_pass)
        with closing(self.measure(source, workers, check_cancelled)) as chunks:
            yield from append_coverage_notes(scorer.score_chunks(chunks))

    def analyze_or_report(
        self, source: Source, workers: int | None, check_cancelled: CancelCheck
    ) -> Chunks:
        """Like `analyze`, but an unreadable `source` yields a message chunk with the cause."""
        try:
            yield from self.analyze(source, workers, check_cancelled)
        except InstallError, UsageError:
            raise
        except (WsauError, MemoryError) as error:
            empty_chunk = measure_frames([], Provenance(source, self.model))
            yield empty_chunk.create_message_chunk(format_error_cause(error, source))

    def measure(
        self,
        source: Source,
        workers: int | None = None,
        check_cancelled: CancelCheck = never_cancel,
    ) -> Chunks:
        """Yield unscored chunks: from live measurements, else the cache, else by measuring."""
        source.stream = self.video_stream
        key = self.compute_cache_key(source, check_cancelled)
        provenance = Provenance(source, self.model)
        dtype = get_row_dtype(self.model)
        if live := LiveMeasurements.find(provenance, self.max_faces):
            chunks = live.read_chunks(provenance, dtype)
        else:
            measure_uncached = partial(self._measure_uncached, provenance, workers, check_cancelled)
            chunks = _load_or_measure(key, provenance, dtype, measure_uncached)
        with closing(chunks):
            for chunk in chunks:
                yield chunk
        if note := _describe_unused_streams(source):
            yield chunk.create_message_chunk(note, kind=NOTE)

    def compute_cache_key(self, source: Source, check_cancelled: CancelCheck = never_cancel) -> str:
        """The cache key of the measurements of `source`."""
        content_sha256 = source.compute_sha256(check_cancelled)
        live = LiveMeasurements.find(Provenance(source, self.model), self.max_faces)
        return compute_key(
            "recording",
            content=content_sha256,
            live_checksum=live.checksum if live else None,
            is_image=source.is_image,
            stream=source.stream,
            frame_rate=source.frame_rate,
            model=self.model.sha256,
            max_faces=self.max_faces,
            columns=get_row_dtype(self.model).descr,
        )

    def find_image_faces(self, image: PlanarImage) -> dict[int, Face]:
        """The faces of a still image by `face_id`, which is 0 for the largest."""
        return dict(enumerate(find_faces(image, self.max_faces)))

    def measure_image(self, image: PlanarImage, provenance: Provenance) -> Recording:
        frame_faces = FrameFaces.from_frame(Frame(image), self.find_image_faces(image))
        return measure_frames([frame_faces], provenance)

    def _measure_uncached(
        self, provenance: Provenance, workers: int | None, check_cancelled: CancelCheck
    ) -> Chunks:
        if provenance.source.is_image:
            yield self.measure_image(read_image(provenance.source.file), provenance)
        else:
            yield from self._measure_video(provenance, workers, check_cancelled)

    def _measure_video(
        self, provenance: Provenance, workers: int | None, check_cancelled: CancelCheck
    ) -> Chunks:
        source = provenance.source
        damage_messages: list[str] = []

        def iter_readable_frames(frames: Iterable[Frame]) -> Iterator[Frame]:
            try:
                for frame in frames:
                    check_cancelled()
                    yield frame
            except BrokenVideoError as error:
                damage_messages.append(format_error_cause(error, source))

        core_count = get_core_count()
        worker_count = workers or core_count
        # The decoder of large frames starts its own threads, which count towards `workers`.
        decoder_threads = worker_count if worker_count >= core_count else max(1, worker_count // 2)
        chunk = None
        with (
            closing(read_frames(source, decoder_threads)) as frames,
            closing(AudioActivity(source.file, self.video_stream)) as audio,
            create_thread_pool(worker_count) as pool,
        ):
            decoded = pool.prefetch(iter_readable_frames(frames), compute_prefetch_weight)
            tracked = Tracker(pool, self.max_faces).track_frames(decoded)
            frame_faces = (FrameFaces.from_frame(frame, faces) for frame, faces in tracked)
            tasks = batch_by_weight(frame_faces, _compute_task_weight)
            measured = pool.map_ordered(partial(measure_frames, provenance=provenance), tasks)
            batches = batch_by_weight(measured, lambda result: len(result) / _ROWS_PER_CHUNK)
            chunks = map(concatenate_chunks, batches)
            smoothed = smooth_chunks(chunks, get_temporal_filters(self.model))
            for chunk in SpeechDetector(audio.detect_activity).process_chunks(smoothed):
                yield chunk
        if chunk and damage_messages:
            yield chunk.create_message_chunk(*damage_messages, kind=DAMAGE)


# Batch weights


def compute_prefetch_weight(frame: Frame) -> float:
    """The fraction of a prefetch batch that `frame` fills."""
    pixel_count = frame.image.width * frame.image.height
    return max(pixel_count / _PREFETCH_BATCH_PIXELS, 1 / _PREFETCH_BATCH_FRAMES)


def _compute_task_weight(frame_faces: FrameFaces) -> float:
    """The fraction of a measurement task that one frame fills."""
    return (len(frame_faces.faces) or _FACELESS_FRAME_COST) / _FACES_PER_TASK


# Messages


def format_error_cause(error: WsauError | MemoryError, source: Source) -> str:
    """The message of `error` without the path, which a `Recording` prefixes to its messages."""
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY_MESSAGE
    return str(error).removeprefix(f"{source.path}: ")


def _describe_unused_streams(source: Source) -> str:
    """A note if `source` has several video streams and none was selected, or else ""."""
    if source.is_image or source.image_paths or source.stream is not None:
        return ""
    header = get_header(source)
    labels = [f"{index} ({text})" for index, text in enumerate(header.stream_descriptions)]
    if len(labels) < 2:
        return ""
    used_label = labels.pop(header.stream_index)
    return (
        f"video stream {used_label} was analysed, not {' and '.join(labels)}; "
        "choose with --video-stream, or in the window"
    )


# The recording cache


def cache_chunks(key: str, source: Source, chunks: Iterable[Recording]) -> Chunks:
    """Yield `chunks`, and commit them to the cache after the last one."""
    is_complete = True
    with closing(EntryWriter(key)) as writer:
        for chunk in chunks:
            writer.write(chunk.to_array().tobytes())
            if chunk.problems:  # a read error may be transient
                is_complete = False
            yield chunk
        if is_complete and source.is_unchanged():
            writer.commit()


def _load_or_measure(
    key: str, provenance: Provenance, dtype: np.dtype[np.void], measure: Callable[[], Chunks]
) -> Chunks:
    """Yield the chunks cached under `key`, or else those from `measure`, which are then cached."""
    if entry := open_entry(key):
        with entry:
            yield from read_chunks(entry, provenance, dtype)
    else:
        with closing(measure()) as chunks:
            yield from cache_chunks(key, provenance.source, chunks)
