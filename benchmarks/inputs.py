"""Benchmark inputs: real clips scaled and joined, or synthetic clips of two portraits."""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np

from wsau_app.core.arrays import PixelArray
from wsau_app.core.paths import SAMPLE_IMAGE


@cache
def load_portraits() -> tuple[PixelArray, PixelArray]:
    from matplotlib import cbook  # a top-level import would count towards the window's memory

    second_path = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    first_image, second_image = (
        np.asarray(cv2.imread(str(path))) for path in (SAMPLE_IMAGE, second_path)
    )
    return first_image[:330, 60:390], second_image[:512]


def render_frame(size: tuple[int, int], face_count: int, time_s: float) -> PixelArray:
    """People who sway, lean and tilt before a textured wall."""
    width, height = size
    wall = np.random.default_rng(0).integers(90, 170, (18, 32, 3), np.uint8)
    frame = cv2.resize(wall, size, interpolation=cv2.INTER_CUBIC)
    for face_index in range(face_count):
        portrait = load_portraits()[face_index % 2]
        side = len(portrait)
        phase = time_s + 2 * face_index
        scale = (
            min(0.9 * height, 0.95 * width / face_count) / side * (1 + 0.04 * math.sin(0.7 * phase))
        )
        transform = cv2.getRotationMatrix2D((side / 2, side / 2), 6 * math.sin(1.3 * phase), scale)
        centre = width * ((face_index + 0.5) / face_count + 0.015 * math.sin(phase)), 0.55 * height
        transform[:, 2] += np.subtract(centre, side / 2)
        mask = np.zeros((side, side), np.uint8)
        cv2.ellipse(mask, (side // 2, side * 2 // 5), (side // 4, side * 2 // 5), 0, 0, 360, 1, -1)
        cv2.ellipse(mask, (side // 2, side), (side // 2, side // 3), 0, 0, 360, 1, -1)
        cv2.copyTo(
            cv2.warpAffine(portrait, transform, size), cv2.warpAffine(mask, transform, size), frame
        )
    return frame if face_count else np.roll(frame, round(time_s * width / 20), axis=1)


def write_video(path: Path, size: tuple[int, int], duration_s: float, face_count: int = 1) -> Path:
    """H.264 at 30 frames/s. Up to ten seconds are encoded, then repeated to the full length."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    count = round(30 * min(duration_s, 10))
    noise = np.random.default_rng(1).integers(0, 5, (7, size[1], size[0], 3), np.uint8)
    segment_path = path.with_suffix(".once")
    with av.open(str(segment_path), "w", "mp4") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "21"})
        stream.cctx.width, stream.cctx.height = size
        for index in range(count):
            # Forwards and then backwards, so that a repeat is not a scene cut.
            image = cv2.add(
                render_frame(size, face_count, min(index, count - index) / 30), noise[index % 7]
            )
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(image.astype(np.uint8), "bgr24"))
            )
        container.mux(stream.encode(None))
    repeat_video(path, segment_path, math.ceil(duration_s / 10))
    segment_path.unlink()
    return path


def repeat_video(path: Path, video: Path, repeat_count: int) -> Path:
    """Remux the video stream `repeat_count` times."""
    if path.exists():
        return path
    with av.open(str(path), "w") as container:
        for repeat in range(repeat_count):
            with av.open(str(video)) as source:
                source_stream = source.streams.video[0]
                if not repeat:
                    stream = container.add_stream_from_template(source_stream)
                for packet in source.demux(source_stream):
                    if packet.pts is not None and packet.dts is not None:
                        shift = repeat * (source_stream.duration or 0)
                        packet.pts += shift
                        packet.dts += shift
                        packet.stream = stream
                        container.mux(packet)
    return path


def write_images(directory: Path, count: int, size: tuple[int, int] = (640, 480)) -> Path:
    """All distinct, in a directory for each of two expressions."""
    for index in range(0 if directory.exists() else count):
        random = np.random.default_rng(index)
        portrait = load_portraits()[index % 2]
        side = len(portrait)
        scale = size[1] / side * random.uniform(0.8, 1.2)
        transform = cv2.getRotationMatrix2D((side / 2, side / 2), random.uniform(-12, 12), scale)
        transform[:, 2] += (np.array(size) - side) / 2 + random.uniform(-0.05, 0.05, 2) * size
        image = cv2.warpAffine(portrait, transform, size, borderValue=(120, 120, 120))
        path = directory / ("happiness", "neutral")[index % 2] / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), image, [cv2.IMWRITE_JPEG_QUALITY, 88])
    return directory


def join_clips(path: Path, clips: Sequence[Path], duration_s: int, preset: str = "medium") -> Path:
    """Real clips one after another, with their audio, scaled to 720p between black bars."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        video = container.add_stream(
            "libx264", 25, {"crf": "23", "preset": preset}, width=1280, height=720
        )
        audio = container.add_stream("aac", 44_100, layout="stereo")
        count = 0
        for clip in itertools.cycle(clips):
            with av.open(str(clip)) as source:
                for frame in source.decode(*source.streams.video, *source.streams.audio):
                    if count == 25 * duration_s:
                        container.mux([*video.encode(None), *audio.encode(None)])
                        return path
                    if isinstance(frame, av.AudioFrame):
                        frame.pts = None
                        container.mux(audio.encode(frame))
                        continue
                    assert isinstance(frame, av.VideoFrame)
                    rgb = frame.to_ndarray(
                        width=900, height=720, format="rgb24", interpolation="BICUBIC"
                    )
                    boxed = np.pad(rgb, ((0, 0), (190, 190), (0, 0)))
                    container.mux(
                        video.encode(av.VideoFrame.from_ndarray(boxed.astype(np.uint8), "rgb24"))
                    )
                    count += 1
    return path
