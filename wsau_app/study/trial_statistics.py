"""One participant's AU statistics in each trial, and their curves around trial onset."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from wsau_app.analysis.blinks import mask_blink_frames
from wsau_app.analysis.summary import compute_rates
from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.facs import EYES_CLOSED, list_reported_aus
from wsau_app.study.series import Series
from wsau_app.study.trials import Trial

MIN_MEASURED_FRACTION = 0.5
"""The fraction of a recording, a trial or a pre-onset interval that must be measured."""
STATISTIC_NAMES = (
    "measured_share",
    "mean_strength",
    "peak_strength",
    "share_of_time",
    "events",
    "change",
    "measured_share_not_speaking",
    "mean_strength_not_speaking",
    "share_of_time_not_speaking",
    "corrected",
)
# Pairs of (limit_s, width_s): a curve's bins are width_s wide up to limit_s from onset.
_BIN_WIDTHS = ((10, 0.1), (30, 0.5), (120, 2), (1200, 10), (np.inf, 60))
_TRIALS_PER_BATCH = 32
_TIME_TOLERANCE_S = 1e-3  # containers round timestamps to the millisecond
_MEASURED_AND_STRENGTH = slice(0, 3, 2)  # of the six rates of `compute_rates`


class Curve(NamedTuple):
    """Totals over one condition's trials, as AU x bin. `times` are the bins' centres."""

    times: FloatArray
    strength_sums: FloatArray
    trial_counts: FloatArray


class TrialStatistics(NamedTuple):
    values: dict[str, FloatArray]
    """By `STATISTIC_NAMES`, each as trial x `list_reported_aus`."""
    curves: dict[str, Curve]
    """By condition, for those with a sufficiently measured trial."""


class _RateIntegrator:
    """Integrates `rates`, as frame x rate x AU, over time."""

    def __init__(self, series: Series, rates: FloatArray) -> None:
        self._times = series.arrays["times"]
        self._durations = series.arrays["durations"]
        self._rates = rates
        weights = self._durations.astype(np.float32)[:, None, None]
        self._cumulative = np.cumsum(self._rates * weights, 0, np.float64)

    def integrate(self, edges: FloatArray, rates: slice = slice(None)) -> FloatArray:
        """Between consecutive `edges` along their last axis, as ... x interval x rate x AU."""
        frames = np.maximum(np.searchsorted(self._times, edges, "right") - 1, 0)
        durations = self._durations[frames]
        remaining_s = durations - (edges - self._times[frames]).clip(0, durations)
        remainders = self._rates[frames, rates] * remaining_s[..., None, None]
        return np.asarray(np.diff(self._cumulative[frames, rates] - remainders, axis=-3))


def compute_curve_edges(before_s: float, until_s: float) -> FloatArray:
    """Bin edges in seconds from onset. Bins widen with distance, so a long trial has few."""

    def compute_edges_from_zero(end_s: float) -> FloatArray:
        range_starts = [0, *(limit_s for limit_s, _ in _BIN_WIDTHS)]
        ranges = [
            np.arange(start_s, min(limit_s, end_s) - 1e-6, width_s)
            for start_s, (limit_s, width_s) in zip(range_starts, _BIN_WIDTHS, strict=False)
        ]
        bin_starts = np.concatenate(ranges)
        last_width_s = next(width_s for limit_s, width_s in _BIN_WIDTHS if end_s <= limit_s + 1e-6)
        return np.append(bin_starts, [bin_starts[-1] + last_width_s if len(bin_starts) else 0.0])

    negative_edges = -compute_edges_from_zero(before_s)[:0:-1]
    return np.asarray(np.round([*negative_edges, *compute_edges_from_zero(until_s)], 4))


def compute_trial_statistics(
    series: Series, trials: Sequence[Trial], aus: Sequence[int], before_s: float
) -> TrialStatistics:
    arrays = series.arrays
    integrator = _RateIntegrator(series, compute_rates(arrays["strengths"], arrays["present"]))
    onsets = np.array([trial.onset_s for trial in trials], float)
    durations = np.array([trial.duration_s for trial in trials], float)[:, None]
    edges = np.column_stack([onsets - before_s, onsets, onsets + durations[:, 0]])
    before, during = integrator.integrate(edges).transpose(1, 2, 0, 3)
    before_measured_s, _, before_strength = before[:3]
    measured_s, present_s, strength = during[:3]
    silent_measured_s, silent_present_s, silent_strength = during[3:]
    valid_s = _mask_insufficient(measured_s, durations)
    silent_valid_s = _mask_insufficient(silent_measured_s, durations)
    before_mean = before_strength / _mask_insufficient(before_measured_s, before_s)
    values = {
        "measured_share": measured_s / durations,
        "mean_strength": strength / valid_s,
        "share_of_time": present_s / valid_s,
        "change": strength / valid_s - before_mean,
        "measured_share_not_speaking": silent_measured_s / durations,
        "mean_strength_not_speaking": silent_strength / silent_valid_s,
        "share_of_time_not_speaking": silent_present_s / silent_valid_s,
    }
    # A trial's frames are those that start within it.
    frame_bounds = np.searchsorted(arrays["times"], edges[:, 1:] - _TIME_TOLERANCE_S).tolist()
    trial_frames = [slice(*bounds) for bounds in frame_bounds]
    peaks = [np.fmax.reduce(arrays["strengths"][frames], initial=np.nan) for frames in trial_frames]
    is_corrected = [arrays["corrected"][frames, :-1].any(0) for frames in trial_frames]
    is_valid = valid_s > 0
    values["peak_strength"] = np.where(is_valid, peaks, np.nan)
    values["corrected"] = np.array(is_corrected, float)
    curves = _compute_curves(integrator, trials, is_valid, before_s)

    if EYES_CLOSED in aus:  # blinks are counted, but have no strength
        eyes_index = aus.index(EYES_CLOSED)
        is_measured = mask_blink_frames(arrays["strengths"][:, eyes_index], arrays["durations"])
        blink_rates = is_measured.astype(np.float32)[:, None, None]
        blink_measured_s = _RateIntegrator(series, blink_rates).integrate(edges)[:, 1, 0]
        is_valid = np.column_stack([is_valid, _mask_insufficient(blink_measured_s, durations) > 0])
        blink_values = {
            "measured_share": blink_measured_s / durations,
            "corrected": values["corrected"][:, eyes_index],
        }
        for name, by_au in values.items():
            column = blink_values.get(name, np.full(len(trials), np.nan))
            values[name] = np.column_stack([by_au, column])
    # An event belongs to the trial in which its first frame ends.
    first_frames = np.searchsorted(arrays["times"], arrays["event_onsets"])
    event_times = arrays["event_onsets"] + arrays["durations"][first_frames] - _TIME_TOLERANCE_S
    event_bounds = [
        np.searchsorted(event_times[arrays["event_aus"] == au], edges[:, 1:])
        for au in list_reported_aus(aus)
    ]
    values["events"] = np.where(is_valid, np.diff(event_bounds)[..., 0].T, np.nan)
    return TrialStatistics(values, curves)


def _compute_curves(
    integrator: _RateIntegrator, trials: Sequence[Trial], is_valid: BoolArray, before_s: float
) -> dict[str, Curve]:
    """`is_valid` is trial x AU. A trial counts only up to its end, as another may follow it."""
    indices_by_condition = defaultdict(list)
    for index in np.flatnonzero(is_valid.any(1)).tolist():
        indices_by_condition[trials[index].condition].append(index)
    curves = {}
    for condition, indices in indices_by_condition.items():
        edges = compute_curve_edges(before_s, max(trials[index].duration_s for index in indices))
        sums, counts = np.zeros((2, len(edges) - 1, is_valid.shape[1]))
        for batch in batched(indices, _TRIALS_PER_BATCH, strict=False):
            onsets = np.array([[trials[index].onset_s] for index in batch])
            clipped_edges = np.minimum(edges, [[trials[index].duration_s] for index in batch])
            totals = integrator.integrate(onsets + clipped_edges, _MEASURED_AND_STRENGTH)
            widths = np.diff(clipped_edges)[..., None]
            means = totals[:, :, 1] / _mask_insufficient(totals[:, :, 0], widths)
            is_counted = np.isfinite(means) & is_valid[list(batch), None]
            sums += np.where(is_counted, means, 0).sum(0)
            counts += is_counted.sum(0)
        curves[condition] = Curve((edges[1:] + edges[:-1]) / 2, sums.T, counts.T)
    return curves


def _mask_insufficient(measured_s: FloatArray, total_s: FloatArray | float) -> FloatArray:
    """`measured_s`, with NaN where it is under `MIN_MEASURED_FRACTION` of `total_s`."""
    is_sufficient = (measured_s >= MIN_MEASURED_FRACTION * total_s - 1e-6) & (measured_s > 1e-4)
    return np.where(is_sufficient, measured_s, np.nan)
