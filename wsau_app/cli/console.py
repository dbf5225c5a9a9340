"""Prints progress and messages to standard error."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from wsau_app.core.progress import ProgressCallback, ProgressUpdate

_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_COUNTER_FORMAT = "{desc}: {n} frames, {elapsed}"
_LOG_INTERVAL_S = 10
_MAX_NOTE_COUNT = 20


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Show one bar for each stage in a terminal; otherwise log a line every `_LOG_INTERVAL_S`."""
    from tqdm import tqdm

    bar: Any = None
    stage = ""
    stage_start_s = 0.0
    last_log_s = 0.0

    def show_update(update: ProgressUpdate) -> None:
        nonlocal bar, stage, stage_start_s, last_log_s
        bar_format = _BAR_FORMAT if update.total else _COUNTER_FORMAT
        now_s = time.monotonic()
        if update.stage != stage:
            stage = update.stage
            stage_start_s = now_s
            last_log_s = now_s - _LOG_INTERVAL_S
            close_bar()
            if sys.stderr.isatty():
                bar = tqdm(
                    desc=stage, total=update.total, bar_format=bar_format, miniters=0, leave=False
                )
        if bar is not None:
            bar.update(update.completed - bar.n)
        elif now_s - last_log_s >= _LOG_INTERVAL_S:
            last_log_s = now_s
            elapsed_s = now_s - stage_start_s
            line = tqdm.format_meter(
                update.completed,
                update.total,
                elapsed_s,
                prefix=stage,
                ascii=True,
                bar_format=bar_format,
            )
            print_message(line)

    def close_bar() -> None:
        nonlocal bar
        if bar is not None:
            bar.close()
            bar = None

    tqdm.monitor_interval = 0  # disables tqdm's monitor thread
    tqdm.set_lock(threading.RLock())  # tqdm's default lock would start a child process
    try:
        yield show_update
    finally:
        close_bar()


def print_message(lines: str | Iterable[str]) -> None:
    from tqdm import tqdm

    for line in [lines] if isinstance(lines, str) else lines:
        tqdm.write(line, sys.stderr)


def print_notes(notes: Sequence[str]) -> None:
    print_message(f"Note: {note}" for note in notes[:_MAX_NOTE_COUNT])
    if len(notes) > _MAX_NOTE_COUNT:
        print_message(f"Note: {len(notes) - _MAX_NOTE_COUNT} more note(s) omitted")


def print_problems(problems: Sequence[str]) -> int:
    """Return the number of problems."""
    print_message(f"wsau: {problem}" for problem in problems)
    return len(problems)
