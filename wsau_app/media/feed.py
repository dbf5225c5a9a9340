"""Captures frames from a live source on a background thread."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from queue import Empty, SimpleQueue

from wsau_app.media.camera import READ_TIMEOUT_S, CameraError
from wsau_app.media.frame import Frame
from wsau_app.media.video import read_video

_OPEN_TIMEOUT_S = 30.0
_STALL_TIMEOUT_S = 5.0  # the timeout between two frames of a camera

type CaptureDevice = Callable[[], Generator[Frame]]
"""Opens a live source and yields its frames in real time. Only replayed frames have a `time_s`."""
type _FrameQueue = SimpleQueue[Frame | Exception | None]
"""None marks the end of the source."""


def replay_video(path: Path) -> Generator[Frame]:
    """Yield a video's frames in real time."""
    start_s = 0.0
    with closing(read_video(path)) as frames:
        for frame in frames:
            start_s = start_s or time.perf_counter()
            time.sleep(max(0.0, start_s + (frame.time_s or 0) - time.perf_counter()))
            yield frame


def loop_video(path: Path) -> Generator[Frame]:
    """Simulate a camera by replaying a video endlessly, without its timestamps."""
    while True:
        with closing(replay_video(path)) as frames:
            yield from (Frame(frame.image) for frame in frames)
        time.sleep(1 / 30)


class LiveFeed:
    """Captures on its own thread. If the consumer falls behind, the oldest frames are dropped.

    After an error it can be iterated again: the device is reopened, and index and time continue.
    """

    def __init__(
        self, device: CaptureDevice, on_capture: Callable[[Frame], int] = lambda _: 1
    ) -> None:
        """`on_capture` gets every frame, on the capture thread, and returns the queue's capacity.

        At a capacity of 0 the frame is not queued.
        """
        self._device = device
        self._on_capture = on_capture
        self._is_stopped = False
        self._indices = itertools.count()
        self._start_s = 0.0
        self._is_replay = False

    def stop(self) -> None:
        """Stop capturing. Frames that are already queued are still yielded."""
        self._is_stopped = True

    def __iter__(self) -> Generator[Frame]:
        queue: _FrameQueue = SimpleQueue()
        closed = threading.Event()
        # A daemon, because a driver that blocks forever in a read must not prevent exit.
        thread = threading.Thread(target=self._capture_frames, args=(queue, closed), daemon=True)
        thread.start()
        deadline = time.monotonic() + _OPEN_TIMEOUT_S
        try:
            while not (self._is_stopped and queue.empty()):
                try:
                    item = queue.get(timeout=0.05)
                except Empty:
                    if time.monotonic() < deadline:
                        continue
                    item = CameraError(None, "No picture is coming", "plug it in again")
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
                deadline = time.monotonic() + (math.inf if self._is_replay else _STALL_TIMEOUT_S)
        finally:
            closed.set()
            thread.join(READ_TIMEOUT_S)

    def _capture_frames(self, queue: _FrameQueue, closed: threading.Event) -> None:
        try:
            with closing(self._device()) as device_frames:
                for device_frame in device_frames:
                    if closed.is_set() or self._is_stopped:
                        return
                    frame = self._timestamp_frame(device_frame)
                    if capacity := self._on_capture(frame):
                        with suppress(Empty):
                            while queue.qsize() >= capacity:
                                queue.get_nowait()
                        queue.put(frame)
            queue.put(None)
        except Exception as error:
            queue.put(error)

    def _timestamp_frame(self, frame: Frame) -> Frame:
        now_s = time.perf_counter()
        capture_time = datetime.now().astimezone()
        self._start_s = self._start_s or now_s
        self._is_replay = frame.time_s is not None
        time_s = now_s - self._start_s if frame.time_s is None else frame.time_s
        return Frame(frame.image, next(self._indices), time_s, capture_time, self._start_s + time_s)
