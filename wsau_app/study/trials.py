"""A recording's trials, from a log or from its marks, and checks of their times against it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsau_app.core.errors import WsauError
from wsau_app.core.options import StudyOptions
from wsau_app.recording.corrections import MARKER_MARK, TRIAL_MARK, Mark
from wsau_app.storage.csv_text import unescape_formula
from wsau_app.storage.sheets import Sheet, normalize_heading, read_table

MAX_TRIALS = 10_000
NO_CONDITION = "all"
"""The condition of a trial whose log has no condition column."""
UNLABELLED_CONDITION = "unlabelled"
"""The condition of a trial whose condition cell or marker text is empty."""
_END_COLUMN_SUFFIXES = (".stopped", "offset", "offset_s")  # these hold end times, not durations
_OVERRUN_TOLERANCE_S = 0.1
_MAX_LISTED_ITEMS = 10


class Trial(NamedTuple):
    """Times are on the video's clock."""

    onset_s: float
    duration_s: float
    condition: str = ""
    log_row: int | None = None


def read_log(path: Path, options: StudyOptions, start_s: float) -> tuple[list[Trial], list[str]]:
    return parse_trials(read_table(path, options.onset or "onset"), options, start_s)


def parse_trials(
    sheet: Sheet, options: StudyOptions, start_s: float
) -> tuple[list[Trial], list[str]]:
    """The trials, and the problems of invalid rows. A row with no onset is skipped silently."""
    onset_heading = options.onset or "onset"
    onset_key = normalize_heading(onset_heading)
    duration_key = _find_duration_key(sheet, options)
    if options.condition:
        condition_key = _find_column_key(sheet, options.condition)
    else:
        condition_key = "trial_type" if "trial_type" in sheet.column_keys else "condition"
    trials: list[Trial] = []
    seen: set[tuple[float, float, str]] = set()
    rows_by_cause = defaultdict(list)
    for row_number, cells in sheet.iter_records():
        try:
            if (onset_s := sheet.parse_number(cells[onset_key])) is None:
                continue
            duration_s = options.duration_s or sheet.parse_number(cells[duration_key])
            if duration_s is not None and duration_key.endswith(_END_COLUMN_SUFFIXES):
                duration_s -= onset_s
            if duration_s is None or duration_s <= 0:
                raise ValueError("the trial has no duration; give one in seconds for all trials")
        except ValueError as error:
            rows_by_cause[str(error)].append(row_number)
            continue
        condition = unescape_formula(cells.get(condition_key, ""))
        if condition_key in cells and condition.casefold() in ("", "n/a"):
            condition = UNLABELLED_CONDITION
        if (onset_s, duration_s, condition) in seen:
            rows_by_cause["the trial repeats an earlier row, so it counts once"].append(row_number)
        else:
            seen.add((onset_s, duration_s, condition))
            trials.append(Trial(onset_s - start_s, duration_s, condition, row_number))
    if len(trials) > MAX_TRIALS:
        raise WsauError(f"{sheet.path}: past the limit of {MAX_TRIALS:,} trials")
    problems = [
        f"{sheet.path}: {_format_row_numbers(rows)}: {cause}"
        for cause, rows in rows_by_cause.items()
    ]
    if not trials:
        raise WsauError(
            problems[0] if problems else f"{sheet.path}: no row has a value for {onset_heading}"
        )
    return trials, problems[:_MAX_LISTED_ITEMS]


def convert_marks_to_trials(
    marks: Sequence[Mark], options: StudyOptions, video_duration_s: float
) -> list[Trial]:
    """A marker lasts `options.duration_s`, or until the next. No marks give one whole trial."""
    marks = sorted(mark for mark in marks if mark.kind in (MARKER_MARK, TRIAL_MARK))[:MAX_TRIALS]
    onsets = np.array([*(mark.onset_s for mark in marks), np.inf])
    next_onsets = onsets[np.searchsorted(onsets, onsets[:-1], "right")]
    default_ends = np.minimum(next_onsets, video_duration_s).tolist()
    trials = []
    for (onset_s, offset_s, _, text), end_s in zip(marks, default_ends, strict=True):
        duration_s = offset_s - onset_s or options.duration_s or max(end_s - onset_s, 1e-3)
        trials.append(Trial(onset_s, duration_s, text or UNLABELLED_CONDITION))
    return trials or [Trial(0, video_duration_s)]


def check_trial_times(
    trials: Sequence[Trial], video_duration_s: float, start_s: float, log_path: Path
) -> list[str]:
    """Describe the trials outside the video. Raises if the log's clock or unit seems wrong."""
    onsets = np.array([trial.onset_s for trial in trials])
    durations = np.array([trial.duration_s for trial in trials])
    log_rows = np.array([trial.log_row for trial in trials])
    ends = onsets + durations
    is_outside = (ends <= 0) | (onsets >= video_duration_s)
    overruns = (onsets < -_OVERRUN_TOLERANCE_S) | (ends > video_duration_s + _OVERRUN_TOLERANCE_S)
    outside_fraction = is_outside.mean()
    onset_range = np.ptp(onsets)
    onset_gaps = np.diff(np.unique(onsets))
    median_duration = np.median(durations)
    mismatch = (
        f"{log_path}: its trials start from {onsets.min() + start_s:.7g} to "
        f"{onsets.max() + start_s:.7g} ({_format_row_numbers(log_rows.tolist())}), but the video "
        f"runs from {start_s:.7g} to {start_s + video_duration_s:.7g} s on that clock"
    )

    are_durations_too_long = median_duration > max(2 * video_duration_s, 50)
    onsets_fit_milliseconds = (
        outside_fraction >= 0.5
        and onset_range < 1000 * video_duration_s
        and onset_gaps.min(initial=100) >= 100
    )
    if onsets_fit_milliseconds:
        if are_durations_too_long or (len(onset_gaps) and onset_range > 20 * video_duration_s):
            raise WsauError(f"{mismatch}; the unit is likely milliseconds, not seconds")
    elif are_durations_too_long:
        raise WsauError(
            f"{log_path}: its trials last {median_duration:.7g}, and the video "
            f"{video_duration_s:.1f} s; the unit is likely milliseconds, not seconds"
        )
    if is_outside.all() or (outside_fraction > 0.5 and onset_range < video_duration_s):
        raise WsauError(f"{mismatch}; the clock (start_s) or the unit is likely wrong")
    if len(onset_gaps) > 2 and onset_range < min(median_duration, video_duration_s / 10):
        raise WsauError(f"{mismatch}; they all overlap, so the unit is likely not seconds")

    outside = f"outside the video, which lasts {video_duration_s:.1f} s"
    hint = "; is the clock (start_s) or the unit wrong?" if outside_fraction > 0.25 else ""
    cases = (is_outside, outside + hint), (overruns & ~is_outside, f"partly {outside}")
    return [
        f"{log_path}: {_format_row_numbers(log_rows[mask].tolist())}: the trial is {description}"
        for mask, description in cases
        if mask.any()
    ]


def list_default_duration_columns(onset_heading: str) -> tuple[str, str]:
    """The keys of the columns that pair with `onset_heading` in PsychoPy and in BIDS."""
    return normalize_heading(onset_heading).removesuffix(".started") + ".stopped", "duration"


def _find_duration_key(sheet: Sheet, options: StudyOptions) -> str:
    """Empty if `options.duration` is a number."""
    if options.duration:
        return "" if options.duration_s else _find_column_key(sheet, str(options.duration))
    for key in list_default_duration_columns(options.onset):
        if key in sheet.column_keys:
            return key
    raise WsauError(f"{sheet.path}: has no column duration; name another, or give the seconds")


def _find_column_key(sheet: Sheet, heading: str) -> str:
    key = normalize_heading(heading)
    count = sheet.column_keys.count(key)
    if count != 1:
        columns = f"{count} columns" if count else "no column"
        raise WsauError(f"{sheet.path}: has {columns} '{heading}'")
    return key


def _format_row_numbers(row_numbers: Sequence[int]) -> str:
    noun = "rows" if len(row_numbers) > 1 else "row"
    text = f"{noun} {', '.join(map(str, row_numbers[:_MAX_LISTED_ITEMS]))}"
    omitted_count = len(row_numbers) - _MAX_LISTED_ITEMS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
