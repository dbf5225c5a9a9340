"""The `wsau analyze` command."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wsau_app.cli.console import print_message, show_progress
from wsau_app.cli.options import (
    model_option,
    overwrite_option,
    scheduler_option,
    video_stream_option,
    workers_option,
)
from wsau_app.core.errors import UsageError
from wsau_app.core.options import FORMATS, ExportOptions, LiveOptions, get_export_flags
from wsau_app.media.sources import parse_camera_index

_POSITIVE_INTEGER = click.IntRange(min=1)


def _add_export_flags(command: Callable[..., None]) -> Callable[..., None]:
    for name, caption in reversed(get_export_flags().items()):
        command = click.option(f"--{name}", is_flag=True, help=f"{caption}.")(command)
    return command


def _map_baselines_to_faces(
    paths: tuple[str, ...], face_ids: tuple[int, ...]
) -> dict[int | None, str]:
    """The baseline path for each face ID. The key None stands for the main face."""
    if len(paths) == 1 and not face_ids:
        return {None: paths[0]}
    if face_ids and not paths:
        raise UsageError("--baseline-face was given without --baseline")
    if not len(paths) == len(face_ids) == len(set(face_ids)):
        raise UsageError(
            "each --baseline needs a distinct --baseline-face; "
            f"got {len(paths)} baseline(s) and face IDs {list(face_ids)}"
        )
    return dict(zip(face_ids, paths, strict=True))


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("-o", "--out", required=True, help="A .csv file, a folder, or - for standard output.")
@model_option
@click.option(
    "--top-k", type=_POSITIVE_INTEGER, metavar="K", help="Mark the K highest AUs as present."
)
@click.option(
    "--max-faces", type=_POSITIVE_INTEGER, metavar="N", help="Keep the N largest faces (16)."
)
@click.option(
    "--baseline",
    multiple=True,
    metavar="FILE",
    help="A resting face saved by `wsau calibrate`. Give one for each person.",
)
@click.option(
    "--baseline-face",
    multiple=True,
    type=click.IntRange(min=0),
    metavar="ID",
    help="The face_id that each is for, in the same order, if not the main face.",
)
@click.option(
    "--format", type=click.Choice([*FORMATS]), default="wsau", help="The table's columns."
)
@_add_export_flags
@video_stream_option
@click.option(
    "--frame-rate",
    type=float,
    metavar="FPS",
    help="Take each folder of numbered pictures as one video.",
)
@click.option("--lsl", is_flag=True, help="Send the main face's values on Lab Streaming Layer.")
@click.option("--markers", metavar="STREAM", help="Record this LSL marker stream.")
@click.option("--lsl-network", is_flag=True, help="Let LSL reach other computers.")
@click.option("--osc", metavar="HOST:PORT", help="Send every face's values there as OSC.")
@click.option("--with-video", is_flag=True, help="Also save the camera's video.")
@click.option("--with-sound", is_flag=True, help="The same, with the microphone's sound.")
@workers_option
@scheduler_option
@overwrite_option
def analyze(
    inputs: tuple[str, ...],
    out: str,
    model: str,
    max_faces: int | None,
    baseline: tuple[str, ...],
    baseline_face: tuple[int, ...],
    video_stream: int | None,
    frame_rate: float | None,
    workers: int | None,
    scheduler: str | None,
    overwrite: bool,
    **option_values: Any,
) -> None:
    """Write the AU table of videos, pictures, folders or camera:N.

    With --lsl, --osc or --markers, a video is replayed at its own pace, as if it were a camera.
    """
    from wsau_app.analysis.analyzer import Analyzer
    from wsau_app.cli.destinations import AnalysisRun
    from wsau_app.learning.model import load_model
    from wsau_app.recording.baseline import load_baseline

    live_options = LiveOptions(*(option_values.pop(name) for name in LiveOptions._fields))
    has_camera = any(parse_camera_index(name) is not None for name in inputs)
    is_live = has_camera or live_options.lsl or live_options.osc or live_options.markers
    if is_live and len(inputs) > 1:
        raise UsageError(
            f"a camera or a replayed video must be the only input; got {len(inputs)} inputs"
        )
    if scheduler and (is_live or out == "-"):
        raise UsageError("--scheduler reads and writes files, not a camera or standard output")
    if is_live and (video_stream is not None or frame_rate is not None):
        raise UsageError("--video-stream and --frame-rate do not apply to a camera or a replay")
    if (live_options.with_video or live_options.with_sound) and not is_live:
        raise UsageError("--with-video and --with-sound are for a camera")
    if live_options.lsl_network and not (live_options.lsl or live_options.markers):
        raise UsageError("--lsl-network goes with --lsl or --markers")
    if scheduler and workers:
        print_message("Note: --workers is ignored with --scheduler; the cluster sets the count")
    baseline_paths = _map_baselines_to_faces(baseline, baseline_face)
    baselines = {face_id: load_baseline(path) for face_id, path in baseline_paths.items()}
    analyzer = Analyzer(
        load_model(model),
        max_faces or Analyzer.max_faces,
        baselines=baselines,
        video_stream=video_stream,
        frame_rate=frame_rate,
    )
    with show_progress() as progress:
        run = AnalysisRun(analyzer, ExportOptions(**option_values), workers, overwrite, progress)
        if is_live:
            from wsau_app.cli.live import run_live

            problem_count = run_live(run, inputs[0], out, live_options)
        elif out == "-":
            problem_count = run.export_to_stdout(inputs)
        else:
            problem_count = run.export_to_files(inputs, Path(out), scheduler)
    sys.exit(1 if problem_count else 0)
