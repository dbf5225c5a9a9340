"""Decodes a video's audio track."""

import math
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import av

from wsau_app.core.errors import WsauError
from wsau_app.media.container import open_video


def read_audio(
    path: Path, video_stream_index: int | None, from_s: float = 0
) -> Generator[tuple[float, av.AudioFrame]]:
    """Yield each audio frame with its start, in seconds from the first video frame.

    Damaged audio ends the iteration without an error.
    """
    with suppress(av.FFmpegError, WsauError):
        container, video = open_video(path, video_stream_index)
        with container:
            audio = next(iter(container.streams.audio), None)
            if not (audio and audio.cctx):
                return
            origin_s = float((video.start_time or 0) * (video.time_base or 0))
            if from_s > 1:
                container.seek(round((origin_s + from_s - 1) * av.time_base))
            end_s = -math.inf
            for frame in container.decode(audio):
                start_s = max(end_s, 0) if frame.time is None else frame.time - origin_s
                if start_s < end_s - 0.5:  # concatenated recordings restart their timestamps
                    origin_s -= end_s - start_s
                start_s = max(start_s, end_s)
                end_s = start_s + frame.samples / frame.sample_rate
                yield start_s, frame
