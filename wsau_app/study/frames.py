"""A study's two tidy DataFrames, from which its pooled tables and its figures are aggregated.

pandas is slow to import, so this module and its importers must load only when a study runs.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from wsau_app.core.facs import format_au, list_reported_aus
from wsau_app.study.row_result import RowResult
from wsau_app.study.trial_statistics import STATISTIC_NAMES, Curve
from wsau_app.study.trials import Trial

VARIABLE_PREFIX = "variable:"
"""Precedes a manifest variable's key in a column name, as the key may be `condition` or `au`."""


class StudyFrames(NamedTuple):
    """Both have `recording`, `participant`, `condition`, the variables, `group` and `au`.

    `recording` indexes the manifest's rows. `group` numbers each combination of participant,
    variables and condition, in order of its first trial. Labels are categorical.
    """

    trials: pd.DataFrame
    """A row per trial and AU, with `STATISTIC_NAMES`, which are NaN unless `is_usable`."""
    curves: pd.DataFrame
    """A row per recording, condition, AU and `time_s`, with `strength_sum` over `trials` trials."""


def build_frames(
    row_results: Sequence[RowResult], variable_keys: Iterable[str], aus: Sequence[int]
) -> StudyFrames:
    variables = {
        VARIABLE_PREFIX + key: [result.row[key] for result in row_results] for key in variable_keys
    }
    labels = {
        "participant": [result.row.participant for result in row_results],
        "source": [result.row["path"] for result in row_results],
        "baseline": [result.quality.baseline_name for result in row_results],
    }
    recordings = pd.DataFrame(labels | variables, dtype="category")
    recordings["is_usable"] = [result.is_usable for result in row_results]

    records = [(i, *trial) for i, result in enumerate(row_results) for trial in result.trials]
    dtypes = dict.fromkeys(Trial._fields, "float") | {"recording": "int16", "condition": "category"}
    trials = pd.DataFrame(records, columns=["recording", *Trial._fields]).astype(dtypes)
    trials = trials.join(recordings, on="recording")
    trials["trial"] = trials.groupby("participant").cumcount() + 1
    group_keys = ["participant", "condition", *variables]
    trials["group"] = trials.groupby(group_keys, sort=False).ngroup().astype("int32")

    curve_labels = trials[["recording", "group", *group_keys]].drop_duplicates()
    return StudyFrames(
        _expand_trials(trials, row_results, list_reported_aus(aus)),
        _expand_curves(curve_labels, row_results, aus),
    )


def pool_trials(trials: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Aggregate by `by` and `au`. Each trial that is sufficiently measured has equal weight."""
    measured_s = trials["duration_s"] * trials["measured_share"] * trials["events"].notna()
    grouped = trials.assign(measured_s=measured_s).groupby([*by, "au_index", "au"])
    pooled = grouped[list(STATISTIC_NAMES)].mean()
    pooled["trials"] = grouped["events"].count()
    pooled["trials_logged"] = grouped.size()
    pooled["corrected"] = grouped["corrected"].max()
    minutes = grouped["measured_s"].sum() / 60
    pooled["events_per_minute"] = grouped["events"].sum() / minutes.where(minutes >= 1 / 60 - 1e-6)
    return pooled


def pool_curves(curves: pd.DataFrame, by: list[str], observed: bool = True) -> pd.DataFrame:
    """Aggregate by `by`, `au` and `time_s`. `observed` is that of `DataFrame.groupby`."""
    grouped = curves.groupby([*by, "au", "time_s"], observed=observed)
    pooled = grouped[["strength_sum", "trials"]].sum()
    pooled["mean_strength"] = pooled.pop("strength_sum") / pooled["trials"]
    return pooled


def _expand_trials(
    trials: pd.DataFrame, row_results: Sequence[RowResult], aus: Sequence[int]
) -> pd.DataFrame:
    frame = trials.take(np.arange(len(trials)).repeat(len(aus))).reset_index(drop=True)
    # A model may have an AU45 besides the blinks, so only `au_index` is unique within a trial.
    frame["au_index"] = np.tile(np.arange(len(aus), dtype=np.int8), len(trials))
    frame["au"] = pd.Categorical([format_au(au) for au in aus])[frame["au_index"].to_numpy()]
    usable = [result.statistics.values for result in row_results if result.statistics]
    frame[list(STATISTIC_NAMES)] = np.nan
    for name in STATISTIC_NAMES if usable else ():
        frame.loc[frame["is_usable"], name] = np.concatenate([v[name] for v in usable], axis=None)
    return frame


def _expand_curves(
    labels: pd.DataFrame, row_results: Sequence[RowResult], aus: Sequence[int]
) -> pd.DataFrame:
    empty = Curve(np.empty(0), *np.empty((2, len(aus), 0)))
    curves = [
        statistics.curves.get(condition, empty)
        if (statistics := row_results[recording].statistics)
        else empty
        for recording, condition in zip(labels["recording"], labels["condition"], strict=True)
    ]
    sizes = [curve.trial_counts.size for curve in curves]
    columns = {name: column.array.repeat(sizes) for name, column in labels.items()}
    frame = pd.DataFrame(columns, copy=False)
    times, sums, counts = zip(empty, *curves, strict=True)
    au_codes, time_codes = np.hstack([np.indices(s.shape, np.int16).reshape(2, -1) for s in sums])
    frame["au"] = pd.Categorical.from_codes(au_codes, pd.Index(map(format_au, aus)))
    bin_times = pd.Index(max(times, key=len))  # every other curve's times are a prefix of these
    frame["time_s"] = pd.Categorical.from_codes(time_codes, bin_times, ordered=True)
    frame["strength_sum"] = np.concatenate(sums, axis=None)
    frame["trials"] = np.concatenate(counts, axis=None)
    return frame
