"""Frame-accurate random access to a video."""

import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from wsau_app.core.errors import WsauError
from wsau_app.media.container import FrameConverter, open_video
from wsau_app.media.frame import Frame
from wsau_app.media.video import TimestampConverter

_MAX_CACHED_PIXELS = 8_000_000

type _Packets = Iterator[av.Packet[av.VideoStream]]


class _ScannedPacket(NamedTuple):
    pts: int | None
    dts: int
    is_keyframe: bool
    is_displayed: bool
    checksum: int
    """Identifies a keyframe in a format whose timestamps are unreliable; otherwise 0."""


class _Keyframe(NamedTuple):
    frame_index: int
    dts: int


class _CachedFrame(NamedTuple):
    frame_index: int
    frame: av.VideoFrame
    pixel_aspect: float


class VideoSeeker:
    """Scans a video's timestamps once, and identifies each decoded frame by its timestamp.

    No index is ever converted through a frame rate, so neither a variable rate nor a long
    keyframe interval can pair an image with the wrong row.
    """

    def __init__(self, path: Path, stream_index: int | None = None) -> None:
        self._path = path
        self._stream_index = stream_index
        self._container, self._stream = open_video(path, stream_index)
        # In an MPEG program stream only some frames have timestamps, and after a seek FFmpeg
        # infers the others incorrectly.
        self._has_sparse_timestamps = self._container.format.name == "mpeg"
        self._frame_converter = FrameConverter(self._stream)
        timestamp_converter = TimestampConverter(self._stream)

        packets = list(self._scan_packets())
        self._scanned_packets = packets if self._has_sparse_timestamps else []
        # Concatenated recordings restart their timestamps, so frames must be counted from frame 0.
        self._is_monotonic = all(a.dts <= b.dts for a, b in pairwise(packets))
        self._uses_pts = (
            self._is_monotonic
            and not timestamp_converter.uses_dts
            and all(packet.pts is not None for packet in packets)
        )
        # A list of an hour's Python integers would pin the memory that `packets` occupied.
        self._timestamps = array("q", self._list_frame_timestamps(packets))
        times = (
            timestamp_converter.convert_to_seconds(timestamp, is_keyframe=not self._is_monotonic)
            for timestamp in self._timestamps
        )
        self.times = np.fromiter(times, float)
        self._keyframes = [
            _Keyframe(bisect_left(self._timestamps, self._get_timestamp(packet)), packet.dts)
            for packet in packets
            if packet.is_keyframe and self._is_monotonic
        ]

        self._decoder_delay: int | None = None
        """Without PTS: the number of packets that the decoder consumes before its first frame."""
        self._frames = self._decode_from(0)
        self._next_index = 0
        pixel_count = max(1, self._stream.cctx.width * self._stream.cctx.height)
        self._recent_frames: deque[_CachedFrame] = deque(maxlen=_MAX_CACHED_PIXELS // pixel_count)
        """Avoids decoding from the keyframe for each step backward."""

    def close(self) -> None:
        self._container.close()

    def find_index(self, index: int, time_s: float) -> int:
        """Convert a frame index of `read_video`, which does not count undecodable frames."""
        return int(np.searchsorted(self.times, time_s - 1e-5)) if self._uses_pts else index

    def read_frame(self, index: int) -> Frame:
        cached = next((entry for entry in self._recent_frames if entry.frame_index == index), None)
        if cached:
            image = self._frame_converter(cached.frame, cached.pixel_aspect)
        else:
            image = self._frame_converter(self._decode_to(index))
        return Frame(image, index, float(self.times[index]))

    def _decode_to(self, index: int) -> av.VideoFrame:
        """Decode frame `index`, or the next decodable frame after it."""
        if self._decoder_delay is None and index:
            self._decode_to(0)  # only the first frame reveals the delay
        nearest = max(0, bisect_right(self._keyframes, index, key=lambda k: k.frame_index) - 1)
        nearest_frame_index = self._keyframes[nearest].frame_index if nearest else 0
        can_continue = nearest_frame_index <= self._next_index <= index
        # A seek can land after its keyframe, and some frames are displayed before theirs. So fall
        # back to the previous keyframe, and then to the start of the file.
        for keyframe_index in dict.fromkeys([nearest, max(0, nearest - 1), 0]):
            if keyframe_index != nearest or not can_continue:
                self._frames = self._decode_from(keyframe_index)
            frame = self._advance_to(index, allow_overshoot=keyframe_index == 0)
            if frame is not None:
                return frame
        self._next_index = len(self.times) + 1  # forces a seek on the next call
        raise WsauError(f"{self._path}: frame {index} cannot be decoded")

    def _advance_to(self, index: int, allow_overshoot: bool) -> av.VideoFrame | None:
        """Continue decoding up to the first frame at or after `index`.

        Return None at the end of the stream, or if the very first frame is already after `index`
        and `allow_overshoot` is false.
        """
        for decoded_count, (frame_index, frame) in enumerate(self._frames):
            self._next_index = frame_index + 1
            if decoded_count == 0 and frame_index > index and not allow_overshoot:
                return None
            pixel_aspect = self._frame_converter.pixel_aspect
            self._recent_frames.append(_CachedFrame(frame_index, frame, pixel_aspect))
            if frame_index >= index:
                return frame
        return None

    def _decode_from(self, keyframe_index: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield frames with their indices. A `keyframe_index` of 0 is the start of the file."""
        packets = self._seek_to_keyframe(keyframe_index)
        frame_index = -1
        for packet in packets:
            try:
                frames = packet.decode()
            except av.FFmpegError:
                continue
            for frame in frames:
                self._frame_converter.update_pixel_aspect(frame, self._stream)
                frame_index = self._identify_frame(frame, fallback_index=frame_index + 1)
                yield frame_index, frame

    def _seek_to_keyframe(self, keyframe_index: int) -> _Packets:
        """Return the packets from that keyframe on, or from the start if the seek fails."""
        if not keyframe_index:
            return self._reopen_file()
        dts = self._keyframes[keyframe_index].dts
        try:
            self._container.seek(dts, stream=self._stream)
        except av.FFmpegError:
            return self._reopen_file()
        packets = dropwhile(lambda packet: not packet.is_keyframe, self._demux_packets())
        return self._restore_timestamps(packets, dts) if self._has_sparse_timestamps else packets

    def _reopen_file(self) -> _Packets:
        self._container.close()
        self._container, self._stream = open_video(self._path, self._stream_index)
        self._stream.cctx.thread_type = "AUTO"  # seeking is interactive, so use all cores
        return self._demux_packets()

    def _identify_frame(self, frame: av.VideoFrame, fallback_index: int) -> int:
        """Return the index of `frame` by its timestamp, or `fallback_index` if it is unusable."""
        timestamp = frame.pts if self._uses_pts else frame.dts
        position = None
        if timestamp is not None and self._is_monotonic:
            position = bisect_left(self._timestamps, timestamp)
        if self._decoder_delay is None:
            self._decoder_delay = 0 if self._uses_pts else position or 0
        return fallback_index if position is None else position - self._decoder_delay

    def _restore_timestamps(self, packets: _Packets, target_dts: int) -> _Packets:
        """Skip to the first keyframe with a known checksum, then apply the scanned timestamps."""
        scanned = self._scanned_packets
        position = None
        for packet in packets:
            if position is None and (checksum := self._compute_checksum(packet)):
                matches = (i for i, known in enumerate(scanned) if known.checksum == checksum)
                position = min(
                    matches, key=lambda i: abs(scanned[i].dts - target_dts), default=None
                )
            if position is not None:
                if packet.size and position < len(scanned):
                    packet.pts = scanned[position].pts
                    packet.dts = scanned[position].dts
                    position += 1
                yield packet

    def _scan_packets(self) -> Iterator[_ScannedPacket]:
        dts = -(2**40)  # in some formats, the first packets have no DTS
        for packet in self._demux_packets():
            if packet.size:
                if packet.dts is not None:
                    dts = packet.dts
                is_displayed = not packet.is_discard
                checksum = self._compute_checksum(packet)
                yield _ScannedPacket(packet.pts, dts, packet.is_keyframe, is_displayed, checksum)

    def _list_frame_timestamps(self, packets: list[_ScannedPacket]) -> list[int]:
        timestamps = [self._get_timestamp(packet) for packet in packets if packet.is_displayed]
        if not self._uses_pts:
            return timestamps
        first_keyframe_pts = next((packet.pts or 0 for packet in packets if packet.is_keyframe), 0)
        return sorted(pts for pts in timestamps if pts >= first_keyframe_pts)

    def _get_timestamp(self, packet: _ScannedPacket) -> int:
        return (packet.pts or 0) if self._uses_pts else packet.dts

    def _compute_checksum(self, packet: av.Packet[av.VideoStream]) -> int:
        return zlib.crc32(packet) if self._has_sparse_timestamps and packet.is_keyframe else 0

    def _demux_packets(self) -> _Packets:
        try:
            yield from self._container.demux(self._stream)
        except av.FFmpegError:
            return  # the frames before the damage can still be displayed
