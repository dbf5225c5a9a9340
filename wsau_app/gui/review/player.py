"""The playback position of a video, and playback with audio."""

import time
from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject, Qt, QTimer, Signal

from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import WsauError
from wsau_app.gui.shared.tasks import Task, TaskRunner, cancel_tasks
from wsau_app.media.audio_devices import play_audio

PLAYBACK_SPEEDS = (0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 4.0)
_MIN_AUDIO_SPEED = 0.5
_MAX_AUDIO_SPEED = 2.0
_TICK_MS = 8


class Player(QObject):
    changed = Signal()
    """Emitted for any state other than the position."""
    position_changed = Signal()

    def __init__(self, tasks: TaskRunner) -> None:
        super().__init__()
        self._tasks = tasks
        self.speed = 1.0
        self.is_muted = False
        self.audio_error = ""
        self._audio_task: Task | None = None
        self._clock_origin = 0.0, 0.0
        """Monotonic time and video position in seconds; one value, as the audio thread reads it."""
        self._timer = QTimer(self, interval=_TICK_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._advance_playback)
        self.close()

    @property
    def is_playing(self) -> bool:
        return self._timer.isActive()

    @property
    def position_s(self) -> float:
        return float(self.times[self.frame_index]) if len(self.times) else 0

    def close(self) -> None:
        cancel_tasks(self._audio_task)
        self._timer.stop()
        self.times: FloatArray = np.zeros(0)
        """Each frame's time in seconds; empty without a video."""
        self.frame_index = 0
        self.audio_source: tuple[Path, int | None] | None = None

    def set_frame_times(self, times: FloatArray) -> None:
        """The first call for a video also starts playback."""
        is_first_call = not len(self.times)
        self.times = times
        self.frame_index = min(self.frame_index, len(times) - 1)
        if is_first_call:
            self.set_playing(True)

    def set_audio_source(self, path: Path, video_stream: int | None) -> None:
        self.audio_source = path, video_stream
        self.audio_error = ""
        self._restart_clock_and_audio()

    def set_speed(self, speed: float) -> None:
        self.speed = speed
        self._restart_clock_and_audio()

    def change_speed(self, steps: int) -> None:
        index = PLAYBACK_SPEEDS.index(self.speed) + steps
        self.set_speed(PLAYBACK_SPEEDS[min(max(index, 0), len(PLAYBACK_SPEEDS) - 1)])

    def set_muted(self, is_muted: bool) -> None:
        self.is_muted = is_muted
        self._restart_clock_and_audio()

    def set_playing(self, is_playing: bool) -> None:
        if is_playing and len(self.times) > 1:
            self._timer.start()
            self.seek_frame(0 if self.frame_index >= len(self.times) - 1 else self.frame_index)
        else:
            self._timer.stop()
            self.seek_frame(self.frame_index)

    def seek_frame(self, index: int) -> None:
        self.frame_index = max(min(index, len(self.times) - 1), 0)
        self._restart_clock_and_audio()
        self.position_changed.emit()

    def seek_time(self, seconds: float) -> None:
        self.seek_frame(self._find_frame_index(seconds))

    def step_frames(self, frame_count: int) -> None:
        self._timer.stop()
        self.seek_frame(self.frame_index + frame_count)

    def _find_frame_index(self, seconds: float) -> int:
        return int(np.searchsorted(self.times, seconds, "right")) - 1

    def _read_clock(self) -> float:
        """Return the video position, in seconds, that playback should have reached."""
        monotonic_s, position_s = self._clock_origin
        return position_s + self.speed * (time.monotonic() - monotonic_s)

    def _restart_clock_and_audio(self) -> None:
        def set_audio_error(error: WsauError) -> None:
            self.audio_error = str(error)
            self.changed.emit()

        cancel_tasks(self._audio_task)
        self._clock_origin = time.monotonic(), self.position_s
        speed = self.speed
        is_silenced = self.is_muted or self.audio_error
        is_audible = not is_silenced and _MIN_AUDIO_SPEED <= speed <= _MAX_AUDIO_SPEED
        if self.is_playing and is_audible and (source := self.audio_source):
            self._audio_task = self._tasks.start_task(
                lambda task: play_audio(*source, self._read_clock, speed, task.check_cancelled),
                on_error=set_audio_error,
            )
        self.changed.emit()

    def _advance_playback(self) -> None:
        index = self._find_frame_index(self._read_clock())
        if index > self.frame_index:
            self.frame_index = index
            self.position_changed.emit()
        if index >= len(self.times) - 1:
            self.set_playing(False)
