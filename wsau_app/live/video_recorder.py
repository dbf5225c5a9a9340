"""Encodes every camera frame and the microphone's audio, on a thread that analysis never blocks."""

from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from queue import SimpleQueue

from wsau_app.core.arrays import FloatArray
from wsau_app.media.audio_devices import open_microphone
from wsau_app.media.frame import Frame
from wsau_app.media.video_writer import AUDIO_SAMPLE_RATE, VideoWriter

_MAX_QUEUED_BYTES = 800e6  # ten seconds of 720p
_MAX_LAG_FRAMES = 4  # more queued frames than this means that the encoder is behind


class VideoRecorder:
    def __init__(self, with_audio: bool) -> None:
        self._with_audio = with_audio
        self._queue: SimpleQueue[Frame | tuple[FloatArray, float] | None] = SimpleQueue()
        self._queued_count = self._written_count = 0

    @property
    def is_behind(self) -> bool:
        return self._queued_count - self._written_count > _MAX_LAG_FRAMES

    def add(self, frame: Frame) -> bool:
        """Queue the frame; False if the queue is full."""
        size = sum(plane.nbytes for plane in frame.image.planes)
        if has_capacity := (self._queued_count - self._written_count) * size < _MAX_QUEUED_BYTES:
            self._queued_count += 1
            self._queue.put(frame)
        return has_capacity

    def stop(self) -> None:
        self._queue.put(None)

    def capture_audio(self) -> AbstractContextManager[None]:
        if self._with_audio:
            return open_microphone(lambda *block: self._queue.put(block), AUDIO_SAMPLE_RATE)
        return nullcontext()

    def write(self, path: Path) -> None:
        """Encode queued items until `stop` is called."""
        with closing(VideoWriter(path, is_live=True, with_audio=self._with_audio)) as video:
            start_counter_s = None
            for item in iter(self._queue.get, None):
                if isinstance(item, Frame):
                    start_counter_s = start_counter_s or item.capture_counter_s
                    video.write_frame(item.image.to_rgb(), item.time_s or 0)
                    self._written_count += 1
                elif start_counter_s:
                    video.write_audio(item[0], item[1] - start_counter_s)
            video.finish()
