"""Writes a copy of the video with the results drawn on each frame."""

from pathlib import Path

from wsau_app.export.companions.drawing import draw_results
from wsau_app.export.companions.writer import CompanionWriter
from wsau_app.media.sequence import read_frames
from wsau_app.media.video_writer import VideoWriter
from wsau_app.recording.recording import Provenance, Recording
from wsau_app.recording.results import iter_frame_results

_MAX_SIDE_PIXELS = 1920


class AnnotatedVideoWriter(CompanionWriter):
    SUFFIX = ".annotated.mp4"

    def __init__(self, path: Path, provenance: Provenance) -> None:
        super().__init__(path, provenance)
        self._frames = read_frames(provenance.source)
        self._video_writer = VideoWriter(path)

    def write(self, chunk: Recording) -> None:
        for result, frame in zip(iter_frame_results(chunk), self._frames, strict=False):
            rgb = frame.image.to_rgb(_MAX_SIDE_PIXELS)
            draw_results(rgb, result)
            self._video_writer.write_frame(rgb, result.time_s or 0)

    def finish(self) -> None:
        self._video_writer.finish()
        self.close()

    def close(self) -> None:
        self._frames.close()
        self._video_writer.close()
