"""Reads a video sequentially, and detects damage and truncation."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from wsau_app.core.concurrency import MAX_THREADS
from wsau_app.core.errors import BrokenVideoError, WsauError
from wsau_app.media.container import FrameConverter, list_video_streams, open_video
from wsau_app.media.frame import Frame

_DEFAULT_FRAME_RATE = 25
_END_TOLERANCE_S = 0.3
_UNKNOWN_RIFF_SIZE = 2**32 - 1  # declared by an AVI file that was streamed
_GIF_TRAILER = b"\0;"
_MAX_PACKETS_TO_KEYFRAME = 3  # after a corrupt packet, for it to count as a concatenation


class VideoHeader(NamedTuple):
    """The metadata that a video file declares."""

    frame_count: int
    """0 if unknown. It can be wrong, so use it only for progress."""
    stream_index: int
    """The index of the selected stream among the video streams."""
    stream_descriptions: list[str]
    """One for each video stream."""
    lead_in_s: float
    """The playback time before the first frame, for example if the audio starts earlier."""
    has_audio: bool


def read_header(path: Path, stream_index: int | None = None) -> VideoHeader:
    container, stream = open_video(path, stream_index)
    with container:
        streams = list_video_streams(container)
        duration_s = (container.duration or 0) / av.time_base
        frame_rate = stream.guessed_rate or _DEFAULT_FRAME_RATE
        first_frame_s = float((stream.start_time or 0) * (stream.time_base or 0))
        return VideoHeader(
            frame_count=stream.frames or round(duration_s * frame_rate),
            stream_index=streams.index(stream),
            stream_descriptions=list(map(_describe_stream, streams)),
            lead_in_s=max(0.0, first_frame_s - (container.start_time or 0) / av.time_base),
            has_audio=any(audio.cctx for audio in container.streams.audio),
        )


def _describe_stream(stream: VideoStream) -> str:
    if not stream.cctx:
        return ""
    size = f"{stream.cctx.width}x{stream.cctx.height}"
    title = stream.metadata.get("title")
    return f"{size}, {title}" if title else size


def read_video(
    path: Path, stream_index: int | None = None, max_threads: int = 0
) -> Generator[Frame]:
    """Yield every decodable frame, then raise `BrokenVideoError` if `path` is damaged or truncated.

    `max_threads` limits the decoder's threads for large frames; 0 lets FFmpeg choose.
    """
    container, stream = open_video(path, stream_index)
    stream.cctx.thread_count = min(max_threads, MAX_THREADS)
    with container:
        frame_converter = FrameConverter(stream)
        timestamp_converter = TimestampConverter(stream)
        decoder = _Decoder(container, stream)
        frame_count = 0
        time_s = 0.0
        for frame in decoder:
            frame_converter.update_pixel_aspect(frame, stream)
            timestamp = frame.dts if timestamp_converter.uses_dts else frame.pts
            time_s = timestamp_converter.convert_to_seconds(timestamp, frame.key_frame)
            yield Frame(frame_converter(frame), frame_count, time_s)
            frame_count += 1
        if not frame_count:
            raise WsauError(f"{path}: no frame could be decoded; the video is empty or damaged")
        if decoder.is_damaged or decoder.is_truncated(path):
            raise BrokenVideoError(
                f"{path}: the video is damaged or breaks off; "
                f"{frame_count} frames could be read, up to {time_s:.2f} s"
            )


class TimestampConverter:
    """Converts a stream's timestamps to strictly increasing seconds from its first frame."""

    def __init__(self, stream: VideoStream) -> None:
        # These formats store only decoding timestamps, which the decoder emits in display order.
        self.uses_dts = stream.container.format.name in ("avi", "asf")
        self._time_base_s = float(stream.time_base or 0)
        self._frame_period_s = _get_frame_period_s(stream)
        self._origin_s: float | None = None
        self._last_s = -self._frame_period_s

    def convert_to_seconds(self, timestamp: int | None, is_keyframe: bool = False) -> float:
        expected_s = self._last_s + self._frame_period_s
        if timestamp is None:
            self._last_s = expected_s
            return expected_s
        stored_s = timestamp * self._time_base_s
        # Concatenated recordings restart their timestamps, so continue from the last time.
        # Except at a keyframe, a small step backward is only jitter.
        tolerance_s = self._frame_period_s / 2 if is_keyframe else 1
        if self._origin_s is None or stored_s - self._origin_s < self._last_s - tolerance_s:
            self._origin_s = stored_s - expected_s
        self._last_s = max(stored_s - self._origin_s, self._last_s + 1e-6)
        return self._last_s


class _Decoder:
    """Continues decoding after damaged packets, and records the damage in `is_damaged`."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self.is_damaged = False
        self._container = container
        self._stream = stream
        self._packet_count = 0
        self._keyframe_countdown = 0
        """After a corrupt MPEG-TS packet: the number of packets left for a keyframe to arrive."""
        self._end_s = 0.0

    def __iter__(self) -> Iterator[av.VideoFrame]:
        try:
            # Demux all streams, because the declared duration is that of the longest.
            for packet in self._container.demux():
                self._detect_corruption(packet)
                timestamp = packet.dts if packet.pts is None else packet.pts
                if timestamp is not None:
                    end_s = (timestamp + (packet.duration or 0)) * float(packet.time_base or 0)
                    self._end_s = max(self._end_s, end_s)
                if packet.stream is self._stream:
                    if timestamp is not None:
                        self._packet_count += 1
                    if packet.size:
                        yield from self._decode_packet(packet)
        except av.FFmpegError:
            self.is_damaged = True
        self.is_damaged |= self._keyframe_countdown > 0
        yield from self._decode_packet(None)

    def is_truncated(self, path: Path) -> bool:
        """Whether less data was read than the file's index, header or trailer requires."""
        format_name = self._container.format.name
        if format_name.startswith("mov"):
            return self._packet_count < len(self._stream.index_entries)
        if format_name.startswith(("matroska", "asf", "flv")):
            declared_s = (self._container.duration or 0) / av.time_base
            return self._end_s + _get_frame_period_s(self._stream) < declared_s - _END_TOLERANCE_S
        with path.open("rb") as file:
            riff_size = int.from_bytes(file.read(8)[4:], "little")
            file_size = file.seek(-8, os.SEEK_END) + 8
            last_bytes = file.read()
        if format_name == "avi":
            return file_size < riff_size < _UNKNOWN_RIFF_SIZE
        return format_name == "gif" and _GIF_TRAILER not in last_bytes

    def _detect_corruption(self, packet: av.Packet[Any]) -> None:
        if self._container.format.name != "mpegts":
            self.is_damaged |= packet.is_corrupt
        elif packet.stream is self._stream and packet.size:
            # Where transport streams are concatenated, the continuity counter jumps as it does
            # after packet loss. The difference is that a keyframe follows a concatenation.
            if packet.is_keyframe:
                self._keyframe_countdown = 0
            elif self._keyframe_countdown:
                self._keyframe_countdown -= 1
                self.is_damaged |= self._keyframe_countdown == 0
            if packet.is_corrupt and not self._keyframe_countdown:
                self._keyframe_countdown = _MAX_PACKETS_TO_KEYFRAME

    def _decode_packet(self, packet: av.Packet[Any] | None) -> list[av.VideoFrame]:
        try:
            frames = self._stream.cctx.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            self.is_damaged = True
            return []
        self.is_damaged |= any(frame.is_corrupt for frame in frames)
        return frames


def _get_frame_period_s(stream: VideoStream) -> float:
    return 1 / float(stream.guessed_rate or _DEFAULT_FRAME_RATE)
