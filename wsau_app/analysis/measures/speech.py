"""Detects speech from lip movement over time, and from the audio track if there is one."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

import av
import cv2
import numpy as np

from wsau_app.analysis.measures.measure import ColumnSpec, Measure
from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.facs import FACE_REGIONS
from wsau_app.core.options import ExportOptions
from wsau_app.learning.model import Model
from wsau_app.media.audio import read_audio
from wsau_app.recording.recording import Recording, concatenate_chunks
from wsau_app.storage.csv_text import INTEGER_FORMAT, ColumnGroup
from wsau_app.vision.face import Face
from wsau_app.vision.geometry import is_pose_reliable

_UPPER_INNER_LIP_INDEX = 13  # in the mesh
_LOWER_INNER_LIP_INDEX = 14

_LIP_STEP_S = 0.04
_LIP_WINDOW_S = 0.56
_LIP_JITTER = 0.25  # pixels per step
_LIP_SPEED_THRESHOLD = 0.035  # eye spans per second
_LIP_SPEED_THRESHOLD_WITH_AUDIO = 0.01

_AUDIO_BLOCK_S = 5
_BACKGROUND_BLOCK_COUNT = 6  # the background level is that of the last 30 s
_ACTIVITY_THRESHOLD_DB = 10  # above the background level
_MIN_DYNAMIC_RANGE_DB = 14  # a track with less is silent, or all noise
_AUDIO_TOLERANCE_S = 0.13  # the lips move before a word is audible, and words contain silences


class Speech(Measure):
    """`speaking` is NaN until `SpeechDetector` sets it, because that needs several frames."""

    def declare_columns(self, model: Model) -> tuple[ColumnSpec, ...]:
        return ColumnSpec("lip_gap"), ColumnSpec("speaking")

    def measure(self, face: Face, model: Model) -> tuple[float, ...]:
        points = face.mesh.points
        gap_vector = points[_LOWER_INNER_LIP_INDEX] - points[_UPPER_INNER_LIP_INDEX]
        lip_gap = gap_vector @ face.alignment.rotation[:, 1] / face.alignment.scale
        return lip_gap, math.nan

    def build_table_columns(
        self, recording: Recording, options: ExportOptions
    ) -> Iterator[ColumnGroup]:
        yield ColumnGroup(["speaking"], INTEGER_FORMAT, recording["speaking"])


class SpeechDetector:
    """Sets `speaking` from a window that is centered on each frame or, if `live`, ends at it."""

    def __init__(
        self, detect_audio: Callable[[FloatArray], FloatArray] | None = None, live: bool = False
    ):
        self._detect_audio = detect_audio
        self._lookahead_s = 0 if live else _LIP_WINDOW_S / 2
        self._history: list[Recording] = []  # at most one chunk
        self._returned_row_count = 0  # the leading rows of `_history` that `add` has returned

    def add(self, chunk: Recording, is_last: bool = False) -> Recording:
        """Return the new frames whose window is now complete, with `speaking` set."""
        context = concatenate_chunks([*self._history, chunk])
        times = context["time_s"]
        ready_until_s = times[-1] - (0 if is_last else self._lookahead_s)
        ready_row_count = int(np.searchsorted(times, ready_until_s, "right"))
        ready_row_count = max(self._returned_row_count, ready_row_count)
        ready = context.select_rows(slice(self._returned_row_count, ready_row_count))
        ready = Recording(ready.columns, chunk.provenance)
        history_start = int(np.searchsorted(times, ready_until_s - 2 * _LIP_WINDOW_S))
        self._history = [context.select_rows(slice(history_start, None))]
        self._returned_row_count = ready_row_count - history_start
        return ready.with_columns(speaking=self._detect_speech(ready, context)) if ready else ready

    def process_chunks(self, chunks: Iterable[Recording]) -> Iterator[Recording]:
        yield from filter(None, map(self.add, chunks))
        if self._history:
            empty_chunk = self._history[0].select_rows(slice(0))
            if remainder := self.add(empty_chunk, is_last=True):
                yield remainder

    def _detect_speech(self, chunk: Recording, context: Recording) -> FloatArray:
        """1, 0 or NaN for each row of `chunk`. `context` adds the frames around it."""
        lip_speeds = self._compute_lip_speeds(chunk, context)
        is_speaking = lip_speeds > _LIP_SPEED_THRESHOLD
        if self._detect_audio:
            audio_activity = self._detect_audio(chunk["time_s"])
            frame_starts = chunk.frame_starts
            row_counts = np.diff(frame_starts, append=len(chunk))
            max_speeds = np.maximum.reduceat(lip_speeds, frame_starts).repeat(row_counts)
            is_moving = lip_speeds > _LIP_SPEED_THRESHOLD_WITH_AUDIO
            is_speaking |= (audio_activity == 1) & is_moving & (lip_speeds == max_speeds)
            is_speaking &= audio_activity != 0
        return np.where(_mask_readable_mouths(chunk), is_speaking, np.nan).astype(np.float32)

    def _compute_lip_speeds(self, chunk: Recording, context: Recording) -> FloatArray:
        """For each row of `chunk`, in eye spans per second."""
        speeds = np.zeros(len(chunk))
        yaw, pitch, _ = context["pose"].T
        is_readable = is_pose_reliable(yaw, pitch) & _mask_readable_mouths(context)
        offsets_s = self._lookahead_s - np.arange(0, _LIP_WINDOW_S + 1.5 * _LIP_STEP_S, _LIP_STEP_S)
        for face_id in chunk.face_ids:
            context_mask = is_readable & (context["face_id"] == face_id)
            if not context_mask.any():
                continue
            face_mask = chunk["face_id"] == face_id
            sample_times = chunk["time_s"][face_mask, None] + offsets_s
            lip_gaps = np.interp(
                sample_times, context["time_s"][context_mask], context["lip_gap"][context_mask]
            )
            steps = (lip_gaps[:, 2:] - lip_gaps[:, :-2]) / 2
            jitter = _LIP_JITTER / chunk["eye_span"][face_mask, None]
            # `offsets_s` runs backwards in time, so a positive step is a closing movement.
            closing_distance = np.maximum(steps - jitter, 0).sum(1)
            opening_distance = np.maximum(-steps - jitter, 0).sum(1)
            # The minimum rejects a smile or a jaw drop, which moves in only one direction.
            speeds[face_mask] = np.minimum(closing_distance, opening_distance) / _LIP_WINDOW_S
        return speeds


class AudioActivity:
    """Detects audio above the background level. It decodes lazily, so query in time order."""

    def __init__(self, path: Path, video_stream: int | None) -> None:
        self._levels = _read_audio_levels(path, video_stream)
        self._blocks = groupby(self._levels, lambda sample: sample[0] // _AUDIO_BLOCK_S)
        self._recent_levels: deque[FloatArray] = deque(maxlen=_BACKGROUND_BLOCK_COUNT)
        self._peak_db = -math.inf
        self._times = np.zeros(0)
        self._activity = np.zeros(0)

    def detect_activity(self, times: FloatArray) -> FloatArray:
        """For each of `times`: 1 near activity, 0 in silence, NaN if the track is uninformative."""
        while not (self._times[-1:] > times[-1] + _AUDIO_TOLERANCE_S).any():
            if not self._read_block(times[0]):
                break
        if not len(self._times):
            return np.full(len(times), np.nan)
        sample_times = times[:, None] + np.linspace(-_AUDIO_TOLERANCE_S, _AUDIO_TOLERANCE_S, 7)
        activity = np.interp(sample_times, self._times, self._activity).max(1).round()
        start_s = self._times[0] - _AUDIO_TOLERANCE_S
        end_s = self._times[-1] + _AUDIO_TOLERANCE_S
        return np.where((start_s < times) & (times < end_s), activity, np.nan)

    def close(self) -> None:
        self._levels.close()

    def _read_block(self, query_start_s: float) -> bool:
        """Append a block, and drop samples a block before `query_start_s`. False at the end."""
        if (block := next(self._blocks, None)) is None:
            return False
        _, samples = block
        times, levels_db = np.array(list(samples)).T
        self._recent_levels.append(levels_db)
        background_db = np.percentile(np.concatenate(self._recent_levels), 10)
        self._peak_db = max(self._peak_db, np.percentile(levels_db, 97))
        activity = (levels_db > background_db + _ACTIVITY_THRESHOLD_DB).astype(float)
        if self._peak_db - background_db < _MIN_DYNAMIC_RANGE_DB:
            activity[:] = np.nan
        is_retained = self._times > query_start_s - _AUDIO_BLOCK_S
        self._times = np.append(self._times[is_retained], times)
        self._activity = np.append(self._activity[is_retained], activity)
        return True


def _mask_readable_mouths(recording: Recording) -> BoolArray:
    mouth_scores = recording["withholding_scores"][:, :, FACE_REGIONS.index("mouth")]
    return np.asarray((mouth_scores <= 0).all(1))


def _read_audio_levels(path: Path, video_stream: int | None) -> Generator[tuple[float, float]]:
    """Yield (seconds from the first video frame, decibels), until the audio format changes."""
    resampler = av.AudioResampler("flt")  # one interleaved plane for any channel layout
    with suppress(av.FFmpegError, ValueError), closing(read_audio(path, video_stream)) as frames:
        for start_s, frame in frames:
            for resampled in resampler.resample(frame):
                power = cv2.meanStdDev(resampled.to_ndarray()[:, ::5])[1].item() ** 2
                center_s = start_s + frame.samples / frame.sample_rate / 2
                yield center_s, 10 * math.log10(power + 1e-12)
