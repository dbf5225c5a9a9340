"""Finalizes a live recording: measures the skipped frames, and rewrites its outputs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.analysis.measures.registry import (
    FrameFaces,
    get_row_dtype,
    get_temporal_filters,
    measure_frames,
)
from wsau_app.analysis.measures.speech import AudioActivity, SpeechDetector
from wsau_app.analysis.scoring import Scorer
from wsau_app.analysis.smoothing import smooth_chunks
from wsau_app.core.options import ExportOptions
from wsau_app.core.progress import ProgressCallback, ProgressUpdate
from wsau_app.export.bundle import OutputBundle
from wsau_app.export.registry import select_companion_writers
from wsau_app.export.sidecar import Sidecar, get_sidecar_path
from wsau_app.media.seeker import VideoSeeker
from wsau_app.media.sources import Source
from wsau_app.recording.live_measurements import get_measurements_path, write_live_measurements
from wsau_app.recording.markers import read_markers
from wsau_app.recording.recording import Provenance, Recording, concatenate_chunks, read_chunks
from wsau_app.recording.results import find_frame_result
from wsau_app.storage.files import StagedFiles
from wsau_app.vision.face import Face
from wsau_app.vision.mesh import fit_mesh


class CapturedFrame(NamedTuple):
    """A frame's index, time and capture time in the recording."""

    frame: int
    time_s: float
    clock: float


def finish_recording(
    table_path: Path,
    video_path: Path | None,
    sidecar: Sidecar,
    raw_rows: IO[bytes],
    skipped_frames: Sequence[CapturedFrame],
    analyzer: Analyzer,
    options: ExportOptions,
    progress: ProgressCallback,
) -> None:
    """Replace the table that was written live, and add its companions.

    `raw_rows` holds the unsmoothed measurements. With a video, the final ones are saved beside it,
    so that Review and studies agree with the table.
    """
    source = Source.from_file(video_path) if video_path else Source("")
    source = replace(source, label=sidecar.inputs["camera"], is_live=True)
    provenance = Provenance(source, analyzer.model)
    scorer = Scorer.create(provenance, analyzer.all_baselines, read_markers(table_path))
    counts = {"frames_filled_in": len(skipped_frames)} if video_path else {}
    final_sidecar = replace(sidecar, row_count=0, inputs=sidecar.inputs | counts)
    frame_count = sidecar.inputs["frames_captured"]

    def report_progress(frame_index: int) -> None:
        progress(ProgressUpdate("Finishing the recording", frame_index, frame_count))

    with StagedFiles(table_path) as files, ExitStack() as stack:
        chunks = read_chunks(raw_rows, provenance, get_row_dtype(analyzer.model))
        speech = SpeechDetector(live=True)
        if video_path:
            seeker = stack.enter_context(closing(VideoSeeker(video_path)))
            audio = stack.enter_context(closing(AudioActivity(video_path, None)))
            chunks = _insert_skipped_frames(chunks, deque(skipped_frames), seeker, report_progress)
            speech = SpeechDetector(audio.detect_activity)
        chunks = speech.process_chunks(smooth_chunks(chunks, get_temporal_filters(analyzer.model)))
        if video_path:
            path = files.stage(get_measurements_path(video_path))
            saved_chunks = write_live_measurements(path, chunks, provenance, analyzer.max_faces)
            chunks = stack.enter_context(closing(saved_chunks))
        writers = select_companion_writers(options)
        with closing(
            OutputBundle(files, table_path, final_sidecar, options, writers, {})
        ) as bundle:
            for chunk in chunks:
                report_progress(int(chunk["frame"][-1]))
                bundle.write(scorer.score(chunk))
            bundle.finish()
        files.commit([table_path, get_sidecar_path(table_path, options)])


def _insert_skipped_frames(
    chunks: Iterable[Recording],
    skipped_frames: deque[CapturedFrame],
    seeker: VideoSeeker,
    report_progress: Callable[[int], None],
) -> Iterator[Recording]:
    def measure_until(stop_index: float, context: Recording) -> Iterator[Recording]:
        while skipped_frames and skipped_frames[0].frame < stop_index:
            report_progress(skipped_frames[0].frame)
            yield _measure_skipped_frame(skipped_frames.popleft(), seeker, context)

    previous: list[Recording] = []
    for chunk in chunks:
        context = concatenate_chunks([*previous, chunk])
        merged = concatenate_chunks([chunk, *measure_until(chunk["frame"][-1], context)])
        yield merged.select_rows(np.argsort(merged["frame"], kind="stable"))
        previous = [chunk]
    yield from measure_until(np.inf, previous[0])


def _measure_skipped_frame(
    captured: CapturedFrame, seeker: VideoSeeker, context: Recording
) -> Recording:
    """Fit each face where it is in the adjacent frames of `context`, preferring the earlier one."""
    frame_indices = context["frame"]
    row = int(np.searchsorted(frame_indices, captured.frame))
    adjacent_rows = min(row, len(frame_indices) - 1), max(row - 1, 0)
    results = filter(None, (find_frame_result(context, frame_indices[r]) for r in adjacent_rows))
    regions = {face.face_id: face.region for result in results for face in result.faces}
    image = seeker.read_frame(captured.frame).image
    faces: dict[int, Face] = {}
    for face_id, region in sorted(regions.items()):
        mesh = fit_mesh(image, region)
        if mesh and not any(mesh.region.is_same_face(face.mesh.region) for face in faces.values()):
            faces[face_id] = Face(mesh)
    frame_values = captured.frame, captured.time_s, (image.width, image.height), captured.clock
    return measure_frames([FrameFaces(frame_values, faces)], context.provenance)
