"""Runs the tracker on rendered scenes."""

from wsau_app import Analyzer
from wsau_app.analysis.measures.registry import FrameFaces, get_temporal_filters, measure_frames
from wsau_app.analysis.scoring import Scorer
from wsau_app.analysis.smoothing import smooth_chunk
from wsau_app.core.concurrency import create_thread_pool
from wsau_app.media.frame import Frame, PlanarImage
from wsau_app.media.sources import Source
from wsau_app.recording.recording import Provenance
from wsau_app.recording.results import iter_frame_results
from wsau_app.vision.tracking.tracker import Tracker


def track_scenes(frames, analyzer=None):
    stream = (
        Frame(PlanarImage.from_rgb(rgb), index, index / 30) for index, rgb in enumerate(frames)
    )
    analyzer = analyzer or Analyzer()
    with create_thread_pool() as pool:
        tracked = Tracker(pool, analyzer.max_faces).track_frames(stream, lookahead=0)
        frame_faces = (FrameFaces.from_frame(frame, faces) for frame, faces in tracked)
        measured = measure_frames(frame_faces, Provenance(Source("frames"), analyzer.model))
    smoothed = smooth_chunk(measured, get_temporal_filters(analyzer.model))
    return list(iter_frame_results(Scorer.create(measured.provenance).score(smoothed)))
