"""One participant's time series in one recording: all that a study needs apart from the trials.

A series is a tenth of the recording's size and is cached, so a rerun with a changed log is fast.
"""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsau_app.analysis.analyzer import Analyzer, format_error_cause
from wsau_app.analysis.calibration import CLEARLY_PRESENT_SCORE
from wsau_app.analysis.events import EventFinder
from wsau_app.analysis.people import mask_intervals
from wsau_app.analysis.scoring import Scorer
from wsau_app.analysis.still_faces import find_still_faces
from wsau_app.analysis.timing import FaceSegment, estimate_frame_period
from wsau_app.batch.jobs import report_video_progress
from wsau_app.batch.plan import is_csv_path
from wsau_app.core.errors import InstallError, WsauError
from wsau_app.core.facs import format_au, list_withheld_labels
from wsau_app.learning.model import Model, compute_strengths
from wsau_app.media.sources import Source
from wsau_app.recording.baseline import Baseline, IntervalBaseline
from wsau_app.recording.corrections import EXCLUDED_MARK, Corrections, Interval
from wsau_app.recording.recording import NO_FACE, NOTE, Provenance, Recording, concatenate_chunks
from wsau_app.study.au_table_reader import read_au_table
from wsau_app.study.subjects import Subject

_MIN_FACE_DURATION_S = 0.5  # a face that is visible for less is not in `face_count`
_BASELINE_END_TOLERANCE_S = 0.5


@dataclass
class RecordingQuality:
    """Fractions are of the time that was not excluded."""

    face_id: int | None = None
    face_count: int = 0
    still_face_count: int = 0
    duration_s: float = np.nan
    excluded_s: float = np.nan
    measured_fraction: float = 0.0
    no_face_fraction: float = np.nan
    withheld_fractions: dict[str, float] = field(default_factory=dict)
    """By `WITHHELD_LABELS`, for those that occur."""
    baseline_name: str = ""
    problems: list[str] = field(default_factory=list)
    """Errors in the input."""
    notes: list[str] = field(default_factory=list)
    file_notes: list[str] = field(default_factory=list)
    """Notes on the whole file, without its path."""


@dataclass
class Series:
    quality: RecordingQuality
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    """By frame: `times`, `durations`, `strengths`, `present` and `corrected`, the last two as in
    `FaceSegment`. By event: `event_aus` and `event_onsets`. Empty if the face was not found."""

    def serialize(self) -> bytes:
        """For the cache only: a renamed field needs a new `cache.CACHE_VERSION`."""
        buffer = io.BytesIO()
        quality_json = json.dumps(asdict(self.quality))
        np.savez(buffer, allow_pickle=False, quality=quality_json, **self.arrays)
        return buffer.getvalue()

    @classmethod
    def deserialize(cls, payload: bytes) -> Series:
        arrays = dict(np.load(io.BytesIO(payload)))
        return cls(RecordingQuality(**json.loads(arrays.pop("quality").item())), arrays)


@dataclass(frozen=True, eq=False)
class SeriesJob:
    """A `BatchJob` that computes one `Series` for each of `subjects`."""

    source: Source
    analyzer: Analyzer
    corrections: Corrections
    subjects: list[Subject]

    @property
    def size(self) -> int:
        return self.source.size + 1

    def run(self, workers: int | None, progress: Callable[[float], None]) -> list[Series]:
        try:
            recording, applied_baseline_name = self._load_recording(workers, progress)
        except InstallError:
            raise
        except (WsauError, MemoryError) as error:
            return self.create_failed_result(format_error_cause(error, self.source))
        scorer = Scorer.create(
            recording.provenance, corrections=self.corrections, chunks=[recording]
        )
        merged = scorer.merge_ids(recording)
        has_baseline_file = any(isinstance(subject.baseline, Baseline) for subject in self.subjects)
        if applied_baseline_name and has_baseline_file:
            return self.create_failed_result(
                f"was recorded from the rest {applied_baseline_name}, so name no other"
            )
        series_list = [_compute_series(merged, scorer, subject) for subject in self.subjects]
        for series in series_list:
            series.quality.baseline_name = series.quality.baseline_name or applied_baseline_name
        return series_list

    def create_failed_result(self, cause: str) -> list[Series]:
        problem = f"{self.source.label}: {cause}"
        return [Series(RecordingQuality(problems=[problem])) for _ in self.subjects]

    def _load_recording(
        self, workers: int | None, progress: Callable[[float], None]
    ) -> tuple[Recording, str]:
        """The unscored recording, and the name of a baseline that is already applied to it."""
        if is_csv_path(self.source.file):
            return read_au_table(self.source.file, Provenance(self.source, self.analyzer.model))
        with closing(self.analyzer.measure(self.source, workers)) as measured_chunks:
            chunks = report_video_progress(measured_chunks, self.source, progress)
            return concatenate_chunks([chunk.drop_column("landmarks") for chunk in chunks]), ""


def _compute_series(recording: Recording, scorer: Scorer, subject: Subject) -> Series:
    still_face_ids = find_still_faces(recording)
    times = recording.times
    frame_period_s = estimate_frame_period(times)
    frame_counts = np.bincount(recording["face_id"][recording.has_face])
    min_frame_count = min(_MIN_FACE_DURATION_S / frame_period_s, int(frame_counts.max(initial=1)))
    quality = RecordingQuality(
        face_count=int((frame_counts >= min_frame_count).sum()) - len(still_face_ids),
        still_face_count=len(still_face_ids),
        duration_s=float(times[-1]) + frame_period_s,
        problems=[*recording.problems, *scorer.people.problems],
        notes=[f"face {face_id} is a still picture" for face_id in still_face_ids],
        file_notes=[note.text for note in recording.annotations if note.kind == NOTE],
    )
    try:
        quality.face_id = face_id = subject.find_face_id(recording, still_face_ids)
        if face_id is None:
            quality.no_face_fraction = 1.0
            note = "no person's face was found" if still_face_ids else "no face was found"
            quality.notes.append(note)
            return Series(quality)
        if override := subject.resolve_baseline(recording, face_id):
            scorer = scorer.override_baselines({face_id: override})
    except WsauError as error:
        quality.problems.append(f"{recording.provenance.source.label}: {error}")
        return Series(quality)

    baseline = scorer.baselines.get(face_id)
    if baseline and (active_aus := _find_active_aus(baseline, recording.provenance.model)):
        au_list = ", ".join(map(format_au, active_aus))
        quality.notes.append(
            f"the rest shows {au_list}; if this is no resting face, they go unseen"
        )
    if isinstance(baseline, IntervalBaseline):
        quality.baseline_name = baseline.name
    max_offset_s = quality.duration_s + _BASELINE_END_TOLERANCE_S
    if isinstance(subject.baseline, Interval) and subject.baseline.offset_s > max_offset_s:
        quality.notes.append(f"the rest runs past the video's end, at {quality.duration_s:.1f} s")
    is_identified = subject.face or recording.provenance.get_face_name(face_id)
    if quality.face_count > 1 and not is_identified:
        note = f"of {quality.face_count} faces, the main one was taken (face {face_id})"
        quality.notes.append(note)

    face_ids = np.where(recording["face_id"] == face_id, face_id, NO_FACE)
    face_recording = replace(recording, annotations=()).with_columns(face_id=face_ids)
    arrays = _build_arrays(map(scorer.score, face_recording.iter_chunks()))
    _set_coverage(quality, face_recording, arrays)
    return Series(quality, arrays)


def _find_active_aus(baseline: Baseline | IntervalBaseline, model: Model) -> list[int]:
    """The AUs clearly present in `baseline`. Neutral scores -1, so offset 1 is the threshold."""
    is_active = baseline.compute_offsets(model) > 1 + CLEARLY_PRESENT_SCORE
    return list(compress(model.aus, is_active)) if model.method == "anatomy" else []


def _build_arrays(scored_chunks: Iterable[Recording]) -> dict[str, NDArray[Any]]:
    segments: list[FaceSegment] = []
    finder = EventFinder(on_segment=segments.append)
    for chunk in scored_chunks:
        finder.add(chunk)
    events = finder.finish()
    if not segments:
        return {}
    scores = np.concatenate([segment.scores for segment in segments])
    by_frame = {
        "times": np.concatenate([segment.times for segment in segments]),
        "durations": np.concatenate([segment.durations for segment in segments]),
        "present": np.concatenate([segment.present for segment in segments]),
        "corrected": np.concatenate([segment.corrected for segment in segments]),
        "strengths": compute_strengths(scores),
    }
    has_duration = by_frame["durations"] > 0
    return {
        **{name: column[has_duration] for name, column in by_frame.items()},
        "event_aus": np.array([event.au for event in events], int),
        "event_onsets": np.array([event.onset_s for event in events]),
    }


def _set_coverage(
    quality: RecordingQuality, recording: Recording, arrays: dict[str, NDArray[Any]]
) -> None:
    """Set `excluded_s` and the fractions of `quality`. `recording` holds only its face."""
    exclusions = [mark[:2] for mark in recording.provenance.marks if mark.kind == EXCLUDED_MARK]
    times = recording.times
    frame_durations = np.diff(times, append=quality.duration_s)
    quality.excluded_s = float(frame_durations[mask_intervals(times, exclusions)].sum())
    if not arrays:
        return
    included_s = quality.duration_s - quality.excluded_s
    measured_s = float(arrays["durations"] @ np.isfinite(arrays["strengths"]).mean(1))
    quality.measured_fraction = min(1, measured_s / included_s)
    quality.no_face_fraction = max(0, 1 - float(arrays["durations"].sum()) / included_s)

    is_included = recording.has_face & ~mask_intervals(recording["time_s"], exclusions)
    is_withheld = recording["withholding_scores"][is_included] > 0
    patterns, counts = np.unique(is_withheld[is_withheld.any((1, 2))], return_counts=True, axis=0)
    frame_counts = Counter[str]()
    for pattern, count in zip(patterns, counts.tolist(), strict=True):
        frame_counts.update(dict.fromkeys(list_withheld_labels(pattern, recording.aus), count))
    fraction_per_frame = (1 - quality.no_face_fraction) / len(is_withheld)
    quality.withheld_fractions = {
        label: count * fraction_per_frame for label, count in frame_counts.items()
    }
