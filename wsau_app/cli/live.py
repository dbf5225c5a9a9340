"""Runs `wsau analyze` on a camera, or on a video that is replayed in real time."""

import signal
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path

from wsau_app.batch.plan import is_csv_path
from wsau_app.cli.console import print_message, print_notes, print_problems
from wsau_app.cli.destinations import AnalysisRun
from wsau_app.core.errors import BrokenVideoError, UsageError
from wsau_app.core.options import LiveOptions
from wsau_app.core.progress import CancelledError, ProgressUpdate
from wsau_app.live.loop import LiveLoop, LiveResult
from wsau_app.live.marker_inlet import MarkerInlet
from wsau_app.live.readiness import READINESS_WINDOW_S, list_readiness_warnings
from wsau_app.live.recorder import Recorder
from wsau_app.live.streams import open_streams
from wsau_app.media.camera import CameraDevice, CameraError
from wsau_app.media.feed import CaptureDevice, replay_video
from wsau_app.media.sources import is_image, parse_camera_index
from wsau_app.media.video import read_header
from wsau_app.recording.results import FrameResult

_CONSUMER_TIMEOUT_S = 2.0  # a replay waits for a consumer, as its first frames are not resent
_LSL_DRAIN_S = 0.3  # lets consumers pull the last samples before the outlet closes


def run_live(run: AnalysisRun, source_name: str, output: str, live_options: LiveOptions) -> int:
    """Run until Ctrl-C or the end of the replay. Return the number of problems."""
    needs_files = live_options.markers or live_options.with_video or live_options.with_sound
    if output == "-" and needs_files:
        raise UsageError(
            "--markers, --with-video and --with-sound save files beside the table; "
            "set --out to a file or directory"
        )
    loop = LiveLoop(source_name, _create_device(source_name), run.analyzer, run.workers)
    stop_signal_count = 0

    def handle_stop_signal(_signal_number: int, _frame: object) -> None:
        nonlocal stop_signal_count
        stop_signal_count += 1
        loop.stop()

    def report_finishing_progress(update: ProgressUpdate) -> None:
        if stop_signal_count > 1:  # a second Ctrl-C cancels the finishing pass
            raise CancelledError
        run.progress(update)

    # These signals are the normal way to end a recording, so they must not raise.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, handle_stop_signal)
    if output != "-":
        loop.recorder = Recorder(
            source_name,
            _resolve_table_path(source_name, Path(output)),
            run.analyzer,
            run.options,
            live_options.with_video,
            live_options.with_sound,
            run.overwrite,
        )
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        recorder = loop.recorder
        on_marker = recorder.add_marker if recorder else lambda _: None
        timeout_s = _CONSUMER_TIMEOUT_S if parse_camera_index(source_name) is None else 0
        streams = open_streams(live_options, run.options, run.analyzer.model, on_marker, timeout_s)
        stack.callback(streams.close)
        if live_options.lsl:
            stack.callback(time.sleep, _LSL_DRAIN_S)
        loop.outlets = streams.outlets
        loop_outputs = stack.enter_context(closing(loop.run()))
        results = _monitor_results(loop_outputs, run, is_recording=recorder is not None)
        if recorder is None:
            return run.print_chunks(result.scored for result in results)
        recorder_future = pool.submit(recorder.run, report_finishing_progress)
        recorder_future.add_done_callback(lambda _: loop.stop())
        _record_until_stopped(results, recorder, streams.inlet)
    problems, notes = recorder_future.result()
    print_notes(notes)
    saved_paths = [str(path) for path in (recorder.table_path, recorder.video_path) if path]
    print_message(f"Saved {' and '.join(saved_paths)}")
    return print_problems(problems)


def _create_device(source_name: str) -> CaptureDevice:
    if (camera_index := parse_camera_index(source_name)) is not None:
        return CameraDevice(camera_index)
    video_path = Path(source_name)
    if is_image(video_path) or video_path.is_dir():
        raise UsageError(f"{source_name}: only a camera or a video can be streamed")
    read_header(video_path)  # rejects an invalid file before any stream opens
    return partial(replay_video, video_path)


def _resolve_table_path(source_name: str, output_path: Path) -> Path:
    if is_csv_path(output_path):
        return output_path
    stem = Path(source_name.replace("camera:", "camera")).stem
    return output_path / f"{stem}_{datetime.now():%Y-%m-%d_%H-%M-%S}.csv"


def _record_until_stopped(
    results: Iterable[LiveResult], recorder: Recorder, inlet: MarkerInlet | None
) -> None:
    """Consume `results`, which drives the live loop, and print changes of `inlet`'s connection."""
    was_connected = None
    try:
        for _ in results:
            if inlet and inlet.is_connected != was_connected:
                was_connected = inlet.is_connected
                status = "Receiving" if was_connected else "Waiting for"
                print_message(f"{status} markers from '{inlet.name}'")
    except BrokenVideoError as error:
        recorder.report_problem(str(error).rpartition(": ")[2])
    finally:
        if inlet:
            inlet.close()
            recorder.report_inlet_status(inlet)
        recorder.stop()


def _monitor_results(
    loop_outputs: Iterable[LiveResult | CameraError], run: AnalysisRun, is_recording: bool
) -> Iterator[LiveResult]:
    """Yield the results, and print progress, readiness warnings and camera disconnections.

    A `CameraError` before the first frame is raised.
    """
    readiness_frames: list[FrameResult] | None = []
    frame_count = 0
    was_connected = False
    for output in loop_outputs:
        if isinstance(output, LiveResult):
            frame_count += 1
            if is_recording or not sys.stdout.isatty():
                run.progress(ProgressUpdate("Recording, Ctrl-C ends it", frame_count, 0))
            if readiness_frames is not None:
                readiness_frames.append(FrameResult(output.scored))
                if (output.frame.time_s or 0) > READINESS_WINDOW_S:
                    print_notes(list_readiness_warnings(readiness_frames, output.main_face))
                    readiness_frames = None
            yield output
        elif not frame_count:
            raise output
        elif was_connected:
            print_message(
                f"wsau: {output}. The recording resumes when the camera reconnects; Ctrl-C ends it"
            )
        was_connected = isinstance(output, LiveResult)
