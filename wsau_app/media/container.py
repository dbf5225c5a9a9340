"""Opens a video file, and converts its decoded frames to `PlanarImage`s."""

import struct
from collections import deque
from functools import cache
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.plane import VideoPlane
from av.video.stream import VideoStream

from wsau_app.core.arrays import FloatArray, PixelArray
from wsau_app.core.errors import WsauError
from wsau_app.media.frame import PlanarImage, convert_to_8_bits, detect_bit_depth

MAX_MEGAPIXELS = 36  # 8K video has 35.4

# Playlist formats are excluded, so a file cannot direct the decoder to a host or another file.
_CONTAINER_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,asf,gif,mpegts,mpeg,flv,ogg,mxf,dv",
}
# Above `MAX_MEGAPIXELS`, so that the error for an oversized video can name its size.
_PROBE_OPTIONS = {"max_pixels": str(4 * MAX_MEGAPIXELS * 10**6)}
_PLANAR_YUV_FORMATS = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p"}
_FULL_COLOR_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
# The weights of red and blue in luma, by FFmpeg's AVColorSpace. Untagged video is BT.601.
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}
_BT601_LUMA_WEIGHTS = 0.299, 0.114

type _Orientation = tuple[int, ...]
"""A row-major 2x2 matrix: a rotation by a multiple of 90 degrees, optionally mirrored."""
type _Geometry = tuple[int, int, float, _Orientation]
"""A stored frame's width, height, pixel aspect ratio and orientation."""


def open_video(path: Path, stream_index: int | None = None) -> tuple[InputContainer, VideoStream]:
    """Return the container, which the caller closes, and a video stream.

    If `stream_index` is None, it is the stream that a player shows by default.
    """
    try:
        container = av.open(
            f"file:{path.absolute()}", options=_PROBE_OPTIONS, container_options=_CONTAINER_OPTIONS
        )
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise WsauError(f"{path}: {error.strerror}") from None
    except MemoryError:
        raise
    except av.FFmpegError:
        raise WsauError(f"{path}: not a video, or damaged beyond reading") from None
    try:
        return container, _prepare_video_stream(path, container, stream_index)
    except WsauError:
        container.close()
        raise


def list_video_streams(container: InputContainer) -> list[VideoStream]:
    cover_art = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & cover_art]


def _prepare_video_stream(path: Path, container: InputContainer, index: int | None) -> VideoStream:
    """Select and validate a stream, and configure its decoder."""
    streams = list_video_streams(container)
    if not streams:
        contents = "only audio" if container.streams.audio else "nothing"
        raise WsauError(f"{path}: has no video; it holds {contents}")
    if index is None:
        default_flag = av.stream.Disposition.default
        stream = max(streams, key=lambda candidate: bool(candidate.disposition & default_flag))
    elif 0 <= index < len(streams):
        stream = streams[index]
    else:
        raise WsauError(f"{path}: has no video stream {index}; it has {len(streams)}, from 0")
    if stream.cctx is None:
        raise WsauError(f"{path}: its video codec is not supported")
    pixel_count = stream.cctx.width * stream.cctx.height
    if pixel_count > MAX_MEGAPIXELS * 1e6:
        raise WsauError(
            f"{path}: {stream.cctx.width}x{stream.cctx.height} pixels is past the limit of "
            f"{MAX_MEGAPIXELS} megapixels (8K) for video"
        )
    stream.cctx.options = {"max_pixels": str(MAX_MEGAPIXELS * 10**6)}
    # Up to 720p, one thread decodes faster than faces are measured; more only add contention.
    stream.cctx.thread_type = "AUTO" if pixel_count > 10**6 else "NONE"
    return stream


class FrameConverter:
    """Wraps the decoded frames of one stream as `PlanarImage`s, without copying 8-bit YUV."""

    def __init__(self, stream: VideoStream) -> None:
        self._initial_coded_aspect = stream.cctx.sample_aspect_ratio
        self._container_aspect = float(stream.sample_aspect_ratio or 1)
        self.pixel_aspect = self._container_aspect
        self._orientation: _Orientation = ()
        self._bit_depth = 8
        self._recent_bit_depths: deque[int] = deque(maxlen=3)
        self._reformatter = av.video.reformatter.VideoReformatter()

    def update_pixel_aspect(self, frame: av.VideoFrame, stream: VideoStream) -> None:
        """Call it for each frame as it is decoded: the aspect ratio can change at a keyframe."""
        if frame.key_frame:
            coded_aspect = stream.cctx.sample_aspect_ratio
            if coded_aspect == self._initial_coded_aspect:  # the container may override this one
                self.pixel_aspect = self._container_aspect
            else:
                self.pixel_aspect = float(coded_aspect or 1)

    def __call__(self, frame: av.VideoFrame, pixel_aspect: float | None = None) -> PlanarImage:
        self._orientation = self._orientation or _read_orientation(frame)
        geometry = frame.width, frame.height, pixel_aspect or self.pixel_aspect, self._orientation
        width, height, _ = _compute_display_transform(*geometry)
        if frame.format.components[0].bits == 16:
            frame = self._remove_bit_padding(frame)
        if frame.format.is_rgb or frame.format.has_palette or len(frame.format.components) < 3:
            rgb = self._reformatter.reformat(frame, format="rgb24").to_ndarray()
            transform = _compute_plane_transform(geometry, rgb.shape)
            return PlanarImage(width, height, (rgb,), (transform,))
        if frame.format.name not in _PLANAR_YUV_FORMATS:
            frame = self._reformatter.reformat(frame, format="yuv420p")
        planes = tuple(map(_view_plane, frame.planes))
        transforms = tuple(_compute_plane_transform(geometry, plane.shape) for plane in planes)
        yuv_to_rgb = _compute_yuv_to_rgb(frame.colorspace, frame.color_range == _FULL_COLOR_RANGE)
        return PlanarImage(width, height, planes, transforms, yuv_to_rgb)

    def _remove_bit_padding(self, frame: av.VideoFrame) -> av.VideoFrame:
        """Convert a 16-bit `frame` to 8 bits if its samples use fewer than 16."""
        if len(frame.format.components) < 3:
            format_16, format_8 = "gray16le", "gray"
        elif frame.format.is_rgb:
            format_16, format_8 = "rgb48le", "rgb24"
        else:
            format_16, format_8 = "yuv444p16le", "yuv444p"
        samples = frame.reformat(format=format_16).to_ndarray()
        # The depth never decreases, so a dark scene cannot change it. A lasting increase takes
        # three consecutive frames, so one or two corrupt frames cannot change it either.
        self._recent_bit_depths.append(detect_bit_depth(samples))
        bit_depth = max(self._bit_depth, min(self._recent_bit_depths))
        if len(self._recent_bit_depths) == self._recent_bit_depths.maxlen:
            self._bit_depth = bit_depth
        if bit_depth == 16:
            return frame
        converted = av.VideoFrame.from_ndarray(
            convert_to_8_bits(samples, bit_depth), format_8, channel_last=format_8 == "yuv444p"
        )
        converted.colorspace = frame.colorspace
        converted.color_range = frame.color_range
        return converted


def _view_plane(plane: VideoPlane) -> PixelArray:
    """Return an array that shares the plane's memory, without the padding of its rows."""
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
    return rows[:, : plane.width]


def _read_orientation(frame: av.VideoFrame) -> _Orientation:
    """Round the frame's display matrix to the nearest multiple of 90 degrees."""
    display_matrix = frame.side_data.get("DISPLAYMATRIX")
    if not display_matrix:
        return 1, 0, 0, 1
    a, b, _, c, d = struct.unpack_from("5i", bytes(display_matrix))
    if a * d == b * c:  # singular
        return 1, 0, 0, 1
    entries = (a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0)
    return tuple(np.sign(entries).tolist())


@cache
def _compute_display_transform(
    width: int, height: int, pixel_aspect: float, orientation: _Orientation
) -> tuple[int, int, FloatArray]:
    """Return the display size, and the transform from it to the stored frame as a unit square."""
    width = max(1, round(width * pixel_aspect))
    a, b, c, d = orientation
    if b:
        width, height = height, width
    inverse_rotation = np.array([[a, b, (1 - a - b) / 2], [c, d, (1 - c - d) / 2], [0, 0, 1]])
    return width, height, inverse_rotation @ np.diag([1 / width, 1 / height, 1])


@cache
def _compute_plane_transform(geometry: _Geometry, plane_shape: tuple[int, ...]) -> FloatArray:
    """Return the transform from display coordinates to those of a plane of `plane_shape`."""
    _, _, to_unit_square = _compute_display_transform(*geometry)
    height, width = plane_shape[:2]
    return np.asarray(to_unit_square * ((width,), (height,), (1,)))


@cache
def _compute_yuv_to_rgb(colorspace: int, is_full_range: bool) -> FloatArray:
    red, blue = _LUMA_WEIGHTS.get(colorspace, _BT601_LUMA_WEIGHTS)
    green = 1 - red - blue
    u, v = 2 * (1 - blue), 2 * (1 - red)
    matrix = np.array([[1, 0, v], [1, -u * blue / green, -v * red / green], [1, u, 0]])
    if not is_full_range:
        matrix *= (255 / 219, 255 / 224, 255 / 224)
    black_level = 0 if is_full_range else 16
    return np.column_stack([matrix, -matrix @ (black_level, 128, 128)])
