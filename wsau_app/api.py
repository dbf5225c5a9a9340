"""The public Python API. See docs/python.md for examples."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from wsau_app.analysis import events
from wsau_app.analysis.analyzer import Analyzer
from wsau_app.analysis.calibration import calibrate
from wsau_app.analysis.events import Event
from wsau_app.analysis.scoring import Scorer
from wsau_app.batch.executors import run_jobs
from wsau_app.batch.inputs import find_sources
from wsau_app.batch.jobs import (
    analyze_sources,
    check_format_allows_sources,
    check_no_companions,
    describe_unused_options,
)
from wsau_app.batch.plan import create_plan
from wsau_app.core.arrays import PixelArray
from wsau_app.core.errors import BrokenVideoError, UsageError, WsauError
from wsau_app.core.options import ExportOptions, StudyOptions
from wsau_app.datasets import training
from wsau_app.datasets.loading import LeftOut
from wsau_app.datasets.training import TrainingOptions
from wsau_app.export.table import build_table_arrays
from wsau_app.learning.model import Model, load_model
from wsau_app.media.frame import PlanarImage
from wsau_app.media.image import read_image
from wsau_app.media.sources import Source
from wsau_app.recording.baseline import Baseline, load_baseline
from wsau_app.recording.recording import DAMAGE, Provenance, Recording
from wsau_app.recording.results import FaceResult, FrameResult, iter_frame_results
from wsau_app.study import run
from wsau_app.study.manifest import Manifest
from wsau_app.study.results import StudyResults

__all__ = [
    "Analyzer",
    "Baseline",
    "BrokenVideoError",
    "Event",
    "ExportOptions",
    "FaceResult",
    "FrameResult",
    "LeftOut",
    "Model",
    "StudyOptions",
    "StudyResults",
    "TrainingOptions",
    "WsauError",
    "analyze_frame",
    "analyze_table",
    "analyze_video",
    "calibrate",
    "evaluate",
    "export_tables",
    "find_events",
    "load_baseline",
    "load_model",
    "run_study",
    "train",
]

type _Path = str | Path


def analyze_frame(picture: PixelArray | _Path, analyzer: Analyzer | None = None) -> FrameResult:
    """Analyse the faces in one image.

    Parameters:
        picture: An image file, or a height x width x 3 array of uint8 in RGB order. OpenCV's
            frames are BGR: pass `frame[:, :, ::-1]`.
        analyzer: The model and options; the defaults if omitted.

    Example:
        smiles = [face.strength(12) for face in analyze_frame("photo.jpg").faces]
    """
    if isinstance(picture, str | Path):
        label = str(picture)
        image = read_image(Path(picture))
    elif picture.dtype == np.uint8 and picture.shape[2:] == (3,) and picture.size:
        label = "the image"
        image = PlanarImage.from_rgb(np.ascontiguousarray(picture))
    else:
        raise UsageError(
            "`picture` must be a height x width x 3 array of uint8, "
            f"not {picture.shape} of {picture.dtype}"
        )
    analyzer = analyzer or Analyzer()
    measured = analyzer.measure_image(image, Provenance(Source(label), analyzer.model))
    scorer = Scorer.create(measured.provenance, analyzer.all_baselines)
    (scored,) = _raise_on_problems(scorer.score_chunks([measured]))
    return FrameResult(scored)


def analyze_video(
    path: _Path, analyzer: Analyzer | None = None, workers: int | None = None
) -> Iterator[FrameResult]:
    """Yield one result for each frame, in constant memory.

    A damaged or truncated video yields its readable frames, then raises `BrokenVideoError`.

    Parameters:
        path: The video, or a directory of its frames if `analyzer` has a `frame_rate`.
        analyzer: The model and options; the defaults if omitted.
        workers: The number of cores to use; all by default.

    Example:
        for frame in analyze_video("interview.mp4"):
            print(frame.time_s, [face.top5 for face in frame.faces])
    """
    analyzer = analyzer or Analyzer()
    source = Source.from_file(path)
    if analyzer.frame_rate:
        sources, problems = find_sources([path], analyzer.frame_rate)
        if problems or len(sources) > 1:
            raise WsauError("\n".join(problems) or f"{path}: contains {len(sources)} videos, not 1")
        (source,) = sources
    with closing(analyzer.analyze(source, workers)) as chunks:
        for chunk in _raise_on_problems(chunks):
            yield from iter_frame_results(chunk)


def analyze_table(
    inputs: _Path | Iterable[_Path],
    analyzer: Analyzer | None = None,
    options: ExportOptions | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Return the AU table, as one array for each column. Empty cells are NaN.

    Any input that cannot be read in full raises `WsauError`.

    Parameters:
        inputs: Videos, images or directories.
        analyzer: The model and options; the defaults if omitted.
        options: The format and columns. For events and other files, use `export_tables`.
        workers: The number of cores to use; all by default.

    Example:
        table = pandas.DataFrame(analyze_table("interview.mp4"))
    """
    options = options or ExportOptions()
    check_no_companions(options, "use export_tables, or find_events")
    analyzer = analyzer or Analyzer()
    sources, problems = find_sources(_convert_to_paths(inputs), analyzer.frame_rate)
    _log_notes(describe_unused_options(sources, analyzer, options))
    check_format_allows_sources(sources, options)
    if problems:
        raise WsauError("\n".join(problems))
    with closing(analyze_sources(sources, analyzer, workers, lambda _: None)) as chunks:
        return build_table_arrays(_raise_on_problems(chunks), options)


def export_tables(
    inputs: _Path | Iterable[_Path],
    out: _Path,
    analyzer: Analyzer | None = None,
    options: ExportOptions | None = None,
    overwrite: bool = False,
    workers: int | None = None,
) -> list[str]:
    """Write what `wsau analyze` writes, and return a message for each input that failed.

    Parameters:
        inputs: Videos, images or directories.
        out: A `.csv` file for one table, or a directory for one table for each video.
        analyzer: The model and options; the defaults if omitted.
        options: The format, and the files to write beside each table.
        overwrite: Whether existing results may be replaced.
        workers: The number of cores to use; all by default.

    Example:
        problems = export_tables("videos", "results", options=ExportOptions(summary=True))
    """
    analyzer = analyzer or Analyzer()
    options = options or ExportOptions()
    plan = create_plan(_convert_to_paths(inputs), Path(out), analyzer, options, overwrite)
    problems = list(plan.problems)
    notes = list(plan.notes)
    # Spawned worker processes would rerun a calling script that has no `__main__` guard.
    for _, messages in run_jobs(plan.jobs, workers, processes=False):
        problems += messages.problems
        notes += messages.notes
    _log_notes(notes)
    return problems


def run_study(
    table: _Path,
    options: StudyOptions | None = None,
    model: Model | _Path = "default",
    workers: int | None = None,
    scheduler: str | None = None,
) -> StudyResults:
    """Compute the results of `wsau study`. An invalid row is listed in `problems`, not raised.

    Parameters:
        table: A CSV or Excel sheet with one row for each person in each recording.
        options: How to read the trial logs; as BIDS events files if omitted.
        model: A model, its file, or `default` or `paper`.
        workers: The number of cores to use; all by default.
        scheduler: The address of a Dask cluster to run on.

    Example:
        run_study("study.csv", StudyOptions(onset="image.started", duration=2)).save("results")
    """
    manifest = Manifest.read(Path(table))
    loaded_model = training.resolve_model(model)
    options = options or StudyOptions()
    results = run.run_study(manifest, loaded_model, options, workers, scheduler, processes=False)
    _log_notes(results.notes)
    return results


def find_events(frames: Iterable[FrameResult]) -> list[Event]:
    """Return the AU events and blinks of one video, in order of onset.

    Parameters:
        frames: The video's results, in frame order.

    Example:
        blinks = [event for event in find_events(analyze_video("interview.mp4")) if event.au == 45]
    """
    return events.find_events(frame.recording for frame in frames)


def train(
    data: _Path | Sequence[_Path], options: TrainingOptions | None = None
) -> tuple[Model, LeftOut]:
    """Train a model on expression labels. Return it and the images that were not used.

    Parameters:
        data: Labelled directories, label tables or databases.
        options: How to train; from scratch with the `anatomy` method if omitted.

    Example:
        model, left_out = train("faces", TrainingOptions(start_from="default"))
    """
    model, left_out, _ = training.train(_convert_to_paths(data), options or TrainingOptions())
    return model, left_out


def evaluate(
    data: _Path,
    options: TrainingOptions | None = None,
    *,
    model: Model | _Path | None = None,
    train_on: _Path | None = None,
    folds: int = 5,
    repeats: int | None = None,
) -> dict[str, Any]:
    """Return the report of `wsau evaluate --json`.

    Parameters:
        data: A labelled directory, a label table or a database to test on.
        options: The training options to evaluate, unless `model` is given.
        model: Evaluate this model without training.
        train_on: Train on this other data. With neither, `data` is split into folds.
        folds: The number of cross-validation folds.
        repeats: The number of runs to average; 10 if semi-supervised, or else 1.

    Example:
        print(evaluate("faces", model="default")["rank_agreement"])
    """
    report, left_out = training.evaluate(
        Path(data),
        options or TrainingOptions(),
        training.resolve_model(model) if model else None,
        Path(train_on) if train_on else None,
        folds,
        repeats,
    )
    return {**report, "left_out": left_out.format_lines()}


def _raise_on_problems(chunks: Iterable[Recording]) -> Iterator[Recording]:
    """Yield the non-empty chunks and log their notes. Raise at the first chunk with a problem."""
    for chunk in chunks:
        if chunk:
            yield chunk
        _log_notes(chunk.notes)
        if chunk.problems:
            is_damaged = any(annotation.kind == DAMAGE for annotation in chunk.annotations)
            error_class = BrokenVideoError if is_damaged else WsauError
            raise error_class("\n".join(chunk.problems))


def _log_notes(notes: list[str]) -> None:
    for note in notes:
        logging.getLogger("wsau").warning(note)


def _convert_to_paths(paths: _Path | Iterable[_Path]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
