"""Reads a source's frames, from a video file or from a directory of numbered images."""

import re
from collections.abc import Generator, Sequence
from functools import lru_cache
from pathlib import Path

from wsau_app.core.errors import BrokenVideoError, WsauError
from wsau_app.media import video
from wsau_app.media.frame import Frame
from wsau_app.media.image import read_image
from wsau_app.media.sources import Source
from wsau_app.media.video import VideoHeader


def read_frames(source: Source, max_threads: int = 0) -> Generator[Frame]:
    """Yield every decodable frame, then raise `BrokenVideoError` if any other frame failed."""
    if not source.image_paths:
        yield from video.read_video(source.file, source.stream, max_threads)
        return
    frame_numbers = parse_frame_numbers(source.image_paths)
    frame_count = 0
    failures = []
    for frame_number, path in zip(frame_numbers, source.image_paths, strict=True):
        try:
            image = read_image(path)
        except WsauError as error:
            failures.append(str(error).removeprefix(str(path.parent)).lstrip("/\\"))
            continue
        yield Frame(image, frame_count, (frame_number - frame_numbers[0]) / source.frame_rate)
        frame_count += 1
    if failures:
        error_type = BrokenVideoError if frame_count else WsauError
        raise error_type(
            f"{source.path}: {len(failures)} frame(s) could not be read, first {failures[0]}"
        )


@lru_cache(maxsize=16)
def get_header(source: Source) -> VideoHeader:
    """Cached, because opening a short clip takes as long as measuring one of its frames."""
    if source.image_paths:
        return VideoHeader(
            frame_count=len(source.image_paths),
            stream_index=0,
            stream_descriptions=[""],
            lead_in_s=0,
            has_audio=False,
        )
    return video.read_header(source.file, source.stream)


def parse_frame_numbers(image_paths: Sequence[Path]) -> list[int]:
    """Return the last number in each file name. A gap in the numbers means dropped frames."""
    matches = [re.fullmatch(r"(.*?)(\d+)(\D*)", path.stem) for path in image_paths]
    frame_numbers = [int(match[2]) for match in matches if match]
    affixes = {(match[1], match[3]) for match in matches if match}
    if len(affixes) != 1 or len(set(frame_numbers)) < len(image_paths):
        raise WsauError(
            f"{image_paths[0].parent}: its images are not one numbered series, "
            "such as frame001.png, frame002.png, ..."
        )
    return frame_numbers
