"""Time the window: live, an hour of video, a study, and a grid of 10,000 images.

speed.py runs it. With no display it paints offscreen, which takes the same processor time.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from wsau_app.core.concurrency import configure_process

if __name__ == "__main__":
    configure_process()  # before NumPy and OpenCV are loaded, as the `wsau` command does

import inputs
import numpy as np
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from wsau_app.core.options import ExportOptions
from wsau_app.gui.app import create_window
from wsau_app.gui.display import prepare_display
from wsau_app.gui.window import MainWindow
from wsau_app.recording.corrections_file import CORRECTIONS_SUFFIX


def wait_until(condition: Callable[[], object] = lambda: False, timeout_s: float = 900) -> float:
    """Run the event loop. Returns the longest time that it was blocked, in milliseconds."""
    loop = QEventLoop()
    timer = QTimer(interval=2)
    ticks = [time.perf_counter()]

    def record_tick() -> None:
        ticks.append(time.perf_counter())
        if condition() or ticks[-1] - ticks[0] > timeout_s:
            loop.quit()

    timer.timeout.connect(record_tick)
    timer.start()
    loop.exec()
    return 1000 * float(np.diff(ticks).max())


def time_actions[Value](
    action: Callable[[Value], object],
    values: Iterable[Value],
    is_done: Callable[[Value], bool] = lambda _: True,
) -> str:
    milliseconds = []
    for value in values:
        start = time.perf_counter()
        action(value)
        wait_until(partial(is_done, value), timeout_s=20)
        milliseconds.append(1000 * (time.perf_counter() - start))
    return f"median {np.median(milliseconds):.0f} ms, worst {max(milliseconds):.0f} ms"


def benchmark_live(window: MainWindow, video: Path, duration_s: float = 10) -> None:
    state = window.workspace.live
    samples: list[tuple[int, float]] = []

    def record_delay() -> None:
        if displayed := state.display_state.displayed_frame:
            frame = displayed.frame
            samples.append((frame.index, time.perf_counter() - frame.capture_counter_s))

    def print_delays(name: str) -> None:
        samples.clear()
        stall = wait_until(timeout_s=duration_s)
        indices, delays = np.array(samples).T
        fraction = len(indices) / (np.ptp(indices) + 1)
        print(
            f"{name}: {fraction:.0%} of frames shown, {1000 * np.median(delays):.0f} ms after "
            f"capture, longest stall {stall:.0f} ms"
        )

    state.start_replay(video)
    wait_until(lambda: state.display_state.displayed_frame)
    wait_until(timeout_s=3 * duration_s)  # fills the plot's history
    state.display_state.changed.connect(record_delay)
    print_delays("Live, 720p")
    table = video.with_name("recording.csv")
    state.start_recording(table, ExportOptions(), with_video=True, overwrite=True)
    print_delays("The same, recording with video")
    state.close_source()


def benchmark_review(window: MainWindow, video: Path, repeat_count: int = 40) -> None:
    state = window.workspace.review
    timeline = window.review.timeline
    video.with_name(f"{video.name}{CORRECTIONS_SUFFIX}").unlink(missing_ok=True)
    start = time.perf_counter()
    window.open_source(video)
    wait_until(lambda: state.display_state.displayed_frame)
    print(f"An hour of 720p: first frame after {time.perf_counter() - start:.1f} s")
    state.player.set_playing(False)
    stall = wait_until(lambda: state.is_finished)
    print(f"  analysed in {time.perf_counter() - start:.0f} s, longest stall {stall:.0f} ms")
    state.close()
    start = time.perf_counter()
    window.open_source(video)
    wait_until(lambda: state.is_finished and state.display_state.face)
    print(f"  reopened, with its picture and timeline, in {time.perf_counter() - start:.1f} s")
    state.player.set_playing(False)

    def is_displayed(index: int) -> bool:
        displayed = state.display_state.displayed_frame
        return displayed is not None and displayed.frame.index == index

    def zoom_timeline(factor: float) -> None:
        timeline.zoom_view(factor)
        timeline.repaint()

    def add_event(onset_s: float) -> None:
        recording = state.analysis.recording
        row = np.searchsorted(recording["time_s"], onset_s)
        state.display_state.select_face(int(recording["face_id"][row]))
        state.corrections_editor.select_interval(onset_s, onset_s + 1)
        state.corrections_editor.add_event(4)

    def is_corrected(onset_s: float) -> bool:
        events = (event for event in state.analysis.events if event.corrected)
        return any(event.onset_s <= onset_s + 0.1 < event.offset_s for event in events)

    frame_count = len(state.player.times)
    sequences = {
        "jump anywhere": np.random.default_rng(0).integers(0, frame_count, repeat_count),
        "step on": frame_count // 3 + np.arange(repeat_count),
        "step back": 2 * frame_count // 3 - np.arange(repeat_count),
    }
    for name, indices in sequences.items():
        print(f"  {name}:", time_actions(state.player.seek_frame, indices.tolist(), is_displayed))
    factors = np.repeat([0.7, 1 / 0.7], repeat_count // 2).tolist()
    print("  zoom the timeline:", time_actions(zoom_timeline, factors))
    onsets = np.linspace(0.03, 0.8, repeat_count // 4) * state.player.times[-1]
    print("  add an event:", time_actions(add_event, onsets.tolist(), is_corrected))


def benchmark_study(window: MainWindow, manifest: Path) -> None:
    state = window.workspace.study
    window.open_source(manifest)
    wait_until(lambda: state.rows)
    start = time.perf_counter()
    state.run()
    stall = wait_until(lambda: state.results)
    elapsed_s = time.perf_counter() - start
    print(f"The same in the window: {elapsed_s:.1f} s, longest stall {stall:.0f} ms")


def benchmark_grid(window: MainWindow, directory: Path, image_count: int = 10_000) -> None:
    inputs.write_images(directory, image_count, (320, 240))
    (directory / "labels.csv").unlink(missing_ok=True)
    grid = window.label.grid
    start = time.perf_counter()
    window.open_source(directory)
    wait_until(grid.isVisible)
    print(f"{image_count:,} pictures: open after {time.perf_counter() - start:.1f} s")
    scroll_bar = grid.verticalScrollBar()
    positions = np.linspace(0, scroll_bar.maximum(), 60).astype(int).tolist()
    print("  scroll, while faces are being found:", time_actions(scroll_bar.setValue, positions))
    print("  label one:", time_actions(window.label.label_selection, ["fear"] * 40))
    grid.selectAll()
    print("  label all:", time_actions(window.label.label_selection, ["anger"]))


BENCHMARKS: dict[str, Callable[[MainWindow, Path], None]] = {
    "live": benchmark_live,
    "review": benchmark_review,
    "study": benchmark_study,
    "grid": benchmark_grid,
}

if __name__ == "__main__":
    if "DISPLAY" not in os.environ and sys.platform == "linux":
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    prepare_display()
    application = QApplication([])
    main_window = create_window()
    main_window.show()
    BENCHMARKS[sys.argv[1]](main_window, Path(sys.argv[2]))
    main_window.close()
