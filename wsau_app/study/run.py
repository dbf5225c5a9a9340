"""Runs a study. Rows are processed independently, so an invalid file affects only its own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from wsau_app.analysis.analyzer import Analyzer
from wsau_app.batch.executors import run_jobs
from wsau_app.batch.plan import is_csv_path
from wsau_app.core.errors import InstallError, WsauError
from wsau_app.core.options import StudyOptions
from wsau_app.core.progress import ProgressCallback, ProgressUpdate, ignore_progress
from wsau_app.learning.model import Model
from wsau_app.media.sources import Source
from wsau_app.recording.baseline import Baseline
from wsau_app.recording.corrections import Corrections
from wsau_app.recording.corrections_file import load_corrections, serialize_corrections
from wsau_app.recording.markers import read_markers
from wsau_app.storage import cache
from wsau_app.study.checks import check_row_consistency
from wsau_app.study.manifest import Manifest, ManifestRow
from wsau_app.study.results import StudyResults
from wsau_app.study.row_result import RowResult
from wsau_app.study.series import Series, SeriesJob
from wsau_app.study.subjects import Subject
from wsau_app.study.trial_statistics import MIN_MEASURED_FRACTION, compute_trial_statistics
from wsau_app.study.trials import NO_CONDITION, check_trial_times, convert_marks_to_trials, read_log


class _PendingRow(NamedTuple):
    result: RowResult
    subject: Subject
    cache_key: str


@dataclass
class _Video:
    source: Source
    corrections: Corrections
    pending_rows: list[_PendingRow] = field(default_factory=list)
    """The rows whose `Series` is not cached."""

    def create_job(self, analyzer: Analyzer) -> SeriesJob:
        subjects = [row.subject for row in self.pending_rows]
        return SeriesJob(self.source, analyzer, self.corrections, subjects)


def run_study(
    manifest: Manifest,
    model: Model,
    options: StudyOptions,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
    processes: bool = True,
) -> StudyResults:
    row_results = [RowResult(row) for row in manifest.rows]
    if not row_results:
        raise WsauError(f"{manifest.path}: the study table lists no recording")
    analyzer = Analyzer(model)
    videos: dict[Path, _Video] = {}
    for index, result in enumerate(row_results):
        report_progress = partial(progress, ProgressUpdate("Reading", index, len(row_results)))
        report_progress()
        with _record_problems(result):
            subject = Subject.from_row(result.row)
            source = _create_source(result.row)
            if source.file not in videos:
                videos[source.file] = _Video(source, load_corrections(source, report_progress))
            video = videos[source.file]
            recording_key = analyzer.compute_cache_key(video.source, report_progress)
            cache_key = _compute_series_key(video, subject, recording_key)
            if payload := cache.read_entry(cache_key):
                _complete_result(
                    result, subject, Series.deserialize(payload), video, model, options
                )
            else:
                video.pending_rows.append(_PendingRow(result, subject, cache_key))

    pending_videos = [video for video in videos.values() if video.pending_rows]
    jobs = [video.create_job(analyzer) for video in pending_videos]
    with closing(run_jobs(jobs, workers, scheduler, progress, processes=processes)) as job_results:
        for job_index, series_list in job_results:
            video = pending_videos[job_index]
            # An AU table's series also depends on its sidecar, and holds its baseline's name.
            is_cacheable = video.source.is_unchanged() and not is_csv_path(video.source.file)
            for row, series in zip(video.pending_rows, series_list, strict=True):
                if is_cacheable and not series.quality.problems:
                    cache.write_entry(row.cache_key, series.serialize())
                with _record_problems(row.result):
                    _complete_result(row.result, row.subject, series, video, model, options)
    check_row_consistency(manifest, row_results)
    return StudyResults(manifest, row_results, analyzer, options)


def _compute_series_key(video: _Video, subject: Subject, recording_key: str) -> str:
    baseline = subject.baseline
    return cache.compute_key(
        "subject_series",
        recording=recording_key,
        corrections=serialize_corrections(video.corrections),
        participant=subject.participant,
        face=subject.face,
        baseline=baseline.sha256 if isinstance(baseline, Baseline) else baseline,
    )


@contextmanager
def _record_problems(result: RowResult) -> Iterator[None]:
    try:
        yield
    except InstallError:
        raise
    except WsauError as error:
        result.problems.append(str(error))


def _create_source(row: ManifestRow) -> Source:
    source = replace(Source.from_file(row.video_path), label=row["path"])
    if source.is_image or not source.file.is_file():
        raise WsauError(f"{row.video_path}: is not a video")
    return source


def _complete_result(
    result: RowResult,
    subject: Subject,
    series: Series,
    video: _Video,
    model: Model,
    study_options: StudyOptions,
) -> None:
    # Names and paths are added here, so that the cache holds none.
    quality = series.quality
    quality.notes[:0] = [f"{video.source.file}: {note}" for note in quality.file_notes]
    if isinstance(subject.baseline, Baseline) and quality.face_id is not None:
        quality.baseline_name = subject.baseline.name
    result.add_quality(quality)
    if not quality.duration_s > 0:  # NaN if the video is unreadable
        return
    options = result.row.resolve_options(study_options)
    _load_trials(result, video, options)
    if quality.measured_fraction >= MIN_MEASURED_FRACTION:
        statistics = compute_trial_statistics(series, result.trials, model.aus, options.before_s)
        if statistics.curves:
            result.statistics = statistics
        else:
            result.notes.append(f"no trial has {MIN_MEASURED_FRACTION:.0%} of its time measured")


def _load_trials(result: RowResult, video: _Video, options: StudyOptions) -> None:
    row = result.row
    duration_s = result.quality.duration_s
    if log_path := row.log_path:
        result.trial_source = row["trials"]
        result.trials, log_problems = read_log(log_path, options, row.start_s)
        result.problems += log_problems
        result.problems += check_trial_times(result.trials, duration_s, row.start_s, log_path)
    else:
        marks = video.corrections.marks + read_markers(video.source.file)
        result.trials = convert_marks_to_trials(marks, options, duration_s)
        result.trial_source = "its markers" if result.trials[0].condition else "the whole recording"
        outside_count = sum(
            not -trial.duration_s < trial.onset_s < duration_s for trial in result.trials
        )
        if outside_count:
            result.notes.append(f"{outside_count} marker(s) lie outside the recording")
    default_condition = row["condition"] or NO_CONDITION
    result.trials = [
        trial._replace(condition=trial.condition or default_condition) for trial in result.trials
    ]
