"""Audio playback and microphone capture, through PortAudio."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from wsau_app.core.arrays import FloatArray
from wsau_app.core.errors import WsauError
from wsau_app.core.progress import CancelCheck
from wsau_app.media.audio import read_audio

_LATENCY_S = 0.08
_SYNC_TOLERANCE_S = 0.04  # beyond it, late audio is dropped and early audio is delayed
_SILENCE_BLOCK_S = 0.02


def play_audio(
    path: Path,
    video_stream_index: int | None,
    get_position_s: Callable[[], float],
    speed: float,
    check_cancelled: CancelCheck,
) -> None:
    """Play in sync with the video's displayed position, until the end or a cancellation."""

    def compute_lead_s(start_s: float) -> float:
        return float((start_s - get_position_s()) / speed - output.latency)

    with (
        _use_sounddevice("Sound cannot be played") as sounddevice,
        sounddevice.OutputStream(channels=2, dtype="float32", latency=_LATENCY_S) as output,
        closing(read_audio(path, video_stream_index, get_position_s())) as frames,
        suppress(av.FFmpegError, ValueError),  # for example, the sample format changes midway
    ):
        sample_rate = output.samplerate
        resampler = av.AudioResampler("flt", "stereo", round(sample_rate))
        silence = np.zeros((round(_SILENCE_BLOCK_S * sample_rate), 2), np.float32)
        # With the buffer full, the next write is played `output.latency` from now.
        output.write(np.zeros((output.write_available, 2), np.float32))
        for start_s, frame in frames:
            while (lead_s := compute_lead_s(start_s)) > _SYNC_TOLERANCE_S:
                check_cancelled()
                output.write(silence)
            check_cancelled()
            for resampled in resampler.resample(frame):
                if lead_s > -_SYNC_TOLERANCE_S:
                    samples = resampled.to_ndarray().reshape(-1, 2)
                    sample_count = max(1, round(len(samples) / speed))  # pitch follows `speed`
                    output.write(cv2.resize(samples, (2, sample_count)))


@contextmanager
def open_microphone(
    on_samples: Callable[[FloatArray, float], None], sample_rate: int
) -> Iterator[None]:
    """`on_samples` gets each block of samples, and the `perf_counter` time of its first sample."""

    def handle_block(samples: FloatArray, sample_count: int, *_: object) -> None:
        delay_s = max(sample_count / sample_rate, stream.latency)
        on_samples(samples[:, 0].copy(), time.perf_counter() - delay_s)

    with _use_sounddevice("Sound cannot be recorded") as sounddevice:
        stream = sounddevice.InputStream(
            sample_rate, channels=1, latency=_LATENCY_S, callback=handle_block
        )
        stream.start()
    with closing(stream):
        yield


@contextmanager
def _use_sounddevice(error_prefix: str) -> Iterator[Any]:
    """Yield the `sounddevice` module, and convert its errors to `WsauError`."""
    try:
        import sounddevice
    except OSError:
        message = f"{error_prefix} without PortAudio: `sudo apt install libportaudio2`"
        raise WsauError(message) from None
    try:
        yield sounddevice
    except sounddevice.PortAudioError as error:
        raise WsauError(f"{error_prefix}: no audio device responds ({error.args[0]})") from None
