"""Writes H.264 video, with optional AAC audio."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from wsau_app.core.arrays import FloatArray, PixelArray

AUDIO_SAMPLE_RATE = 48_000

_TICKS_PER_SECOND = 10_000
_TIME_BASE = Fraction(1, _TICKS_PER_SECOND)
_MAX_AUDIO_DRIFT_S = 0.08  # beyond it, samples are padded or dropped to resynchronize
_LIVE_CONTAINER_OPTIONS = {
    "movflags": "empty_moov+default_base_moof",
    "frag_duration": "500000",
    "max_interleave_delta": "500000",
    "flush_packets": "1",
}
_LIVE_ENCODER_OPTIONS = {"crf": "20", "preset": "ultrafast", "tune": "zerolatency", "g": "30"}
_OFFLINE_ENCODER_OPTIONS = {"crf": "20", "preset": "veryfast"}


def quantize_timestamp(time_s: float, previous_s: float) -> float:
    """Return the time that a frame has in the file, at least one tick after `previous_s`."""
    earliest_tick = round(previous_s * _TICKS_PER_SECOND) + 1
    return max(round(time_s * _TICKS_PER_SECOND), earliest_tick) / _TICKS_PER_SECOND


class VideoWriter:
    """H.264 in MP4, with a variable frame rate.

    If `is_live`, it writes half-second fragments, so that the file is playable after a crash.
    """

    def __init__(self, path: Path, is_live: bool = False, with_audio: bool = False) -> None:
        container_options = _LIVE_CONTAINER_OPTIONS if is_live else {}
        encoder_options = _LIVE_ENCODER_OPTIONS if is_live else _OFFLINE_ENCODER_OPTIONS
        self._container = av.open(
            f"file:{path.absolute()}", "w", "mp4", container_options=container_options
        )
        self._video: Any = self._container.add_stream("libx264", 30, dict(encoder_options))
        self._video.time_base = self._video.cctx.time_base = _TIME_BASE
        self._audio: Any = None
        if with_audio:
            self._audio = self._container.add_stream("aac", AUDIO_SAMPLE_RATE, layout="mono")
        self._last_frame_s = -1.0
        self._sample_count = 0

    def write_frame(self, rgb: PixelArray, time_s: float) -> None:
        rgb = rgb[: len(rgb) // 2 * 2 or 1, : rgb.shape[1] // 2 * 2 or 1]  # H.264 needs even sides
        if self._last_frame_s < 0:
            self._video.cctx.height = max(2, len(rgb))
            self._video.cctx.width = max(2, rgb.shape[1])
        frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
        self._last_frame_s = quantize_timestamp(time_s, self._last_frame_s)
        frame.pts = round(self._last_frame_s * _TICKS_PER_SECOND)
        frame.time_base = _TIME_BASE
        self._container.mux(self._video.encode(frame))

    def write_audio(self, samples: FloatArray, time_s: float) -> None:
        """Call it only after the first `write_frame`."""
        missing_count = round(time_s * AUDIO_SAMPLE_RATE) - self._sample_count
        if abs(missing_count) > _MAX_AUDIO_DRIFT_S * AUDIO_SAMPLE_RATE or not self._sample_count:
            if missing_count > 0:
                samples = np.pad(samples, (missing_count, 0))
            else:
                samples = samples[-missing_count:]
        if len(samples):
            frame = av.AudioFrame.from_ndarray(np.array([samples], np.float32), "fltp", "mono")
            frame.pts = self._sample_count
            frame.sample_rate = AUDIO_SAMPLE_RATE
            self._sample_count += len(samples)
            self._container.mux(self._audio.encode(frame))

    def finish(self) -> None:
        """Flush the encoders, and close the file."""
        if self._last_frame_s >= 0:
            self._container.mux(self._video.encode(None))
        if self._sample_count:
            self._container.mux(self._audio.encode(None))
        self._container.close()

    def close(self) -> None:
        with suppress(av.FFmpegError):
            self._container.close()
