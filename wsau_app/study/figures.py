"""A study's figures. The unit of analysis is the participant, not the frame or the trial."""

import io
import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.special import stdtrit

from wsau_app.core.arrays import FloatArray
from wsau_app.core.facs import format_au, get_action_unit
from wsau_app.study.frames import StudyFrames, pool_curves

# Okabe and Ito's palette, which stays distinct under every common colour vision deficiency.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")
_WIDTH_INCHES = 7.2  # two columns of a journal
_PANELS_PER_ROW = 5
_DPI = 250
_STYLE = {
    "font.size": 7,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "wsau",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titlesize": 6.5,
    "axes.titley": 1,
    "axes.titlepad": 3,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}


class RenderedFigure(NamedTuple):
    title: str
    caption: str
    svg: bytes
    png: bytes


class _ParticipantMeans(NamedTuple):
    """Participant x condition x AU, with NaN for no data. `curves` has a last axis, of `times`."""

    condition_labels: list[str]
    au_labels: list[str]
    strengths: FloatArray
    changes: FloatArray
    curves: FloatArray
    times: FloatArray


def draw_figures(frames: StudyFrames, aus: Sequence[int]) -> dict[str, RenderedFigure]:
    """By file stem; empty if no recording is usable."""
    if frames.curves.empty:
        return {}
    groups = frames.curves.drop_duplicates("group").sort_values("group")
    group_counts = Counter(groups["condition"])
    conditions = sorted(condition for condition, _ in group_counts.most_common(len(_COLOURS)))
    participants = groups.loc[groups["condition"].isin(conditions), "participant"].unique()
    means = _pivot_by_participant(frames, list(participants), conditions, aus)
    caption_suffix = ""
    if len(group_counts) > len(conditions):
        caption_suffix = f" Of {len(group_counts)} conditions, the commonest are shown."
    specs: dict[str, tuple[str, str, Callable[[_ParticipantMeans], Figure]]] = {
        "overview": (
            "Overview",
            "Each AU's mean strength in each condition, and its change from before onset, "
            "averaged over participants.",
            _draw_overview,
        ),
        "curves": (
            "Around onset",
            "Each AU's strength by time from onset: the mean of the participants' curves, with its "
            "95% confidence band. An AU is present from 0.5.",
            _draw_curves,
        ),
        "participants": (
            "By participant",
            "Each participant's mean strength in each condition (grey), and the mean over "
            "participants with its 95% confidence interval.",
            _draw_participants,
        ),
    }
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.style.use(["default", _STYLE])
        # A glyph that the font lacks is missing only from the PNG; the SVG stores text.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
        return {
            name: RenderedFigure(title, caption + caption_suffix, *_encode_figure(draw(means)))
            for name, (title, caption, draw) in specs.items()
        }


def compute_confidence_interval(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mean along axis 0, and the half-width of its 95% t interval (NaN for a single value)."""
    mean = _compute_nanmean(values)
    counts = np.isfinite(values).sum(0)
    degrees_of_freedom = np.where(counts > 1, counts - 1, np.nan)
    standard_error = np.sqrt(_compute_nanmean((values - mean) ** 2) / degrees_of_freedom)
    quantile_by_count = stdtrit(np.arange(len(values) + 1) - 1, 0.975)
    return mean, quantile_by_count[counts] * standard_error


def _compute_nanmean(values: FloatArray) -> FloatArray:
    """`np.nanmean` along axis 0, without its warning for an all-NaN slice."""
    counts = np.isfinite(values).sum(0)
    return np.asarray(np.nansum(values, 0) / np.where(counts, counts, np.nan))


def _pivot_by_participant(
    frames: StudyFrames, participants: list[str], conditions: list[str], aus: Sequence[int]
) -> _ParticipantMeans:
    """Pool over the variables. `observed=False` gives every combination, in category order."""
    axes = {"participant": participants, "condition": conditions, "au": [*map(format_au, aus)]}

    def select_categories(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: frame[name].cat.set_categories(axes[name]) for name in axes})

    grouped = select_categories(frames.trials).groupby(list(axes), observed=False)
    curves = select_categories(frames.curves)
    last_time = curves.loc[curves["condition"].notna(), "time_s"].max()
    times = curves["time_s"].cat.categories
    times = times[times <= last_time]
    curves["time_s"] = curves["time_s"].cat.set_categories(times)
    curves = pool_curves(curves, ["participant", "condition"], observed=False)
    shape = len(participants), len(conditions), len(aus)
    return _ParticipantMeans(
        condition_labels=[_format_condition(condition) for condition in conditions],
        au_labels=[f"{format_au(au)} {get_action_unit(au).name}" for au in aus],
        strengths=grouped["mean_strength"].mean().to_numpy().reshape(shape),
        changes=grouped["change"].mean().to_numpy().reshape(shape),
        curves=curves["mean_strength"].to_numpy().reshape(*shape, len(times)),
        times=times.to_numpy(),
    )


def _draw_overview(means: _ParticipantMeans) -> Figure:
    is_crowded = len("".join(means.condition_labels)) > 30
    label_style = {"rotation": 35, "ha": "right"} if is_crowded else {}
    bottom_margin = 1.1 if is_crowded else 0.3
    height = 0.19 * len(means.au_labels) + bottom_margin + 0.3
    figure = Figure((_WIDTH_INCHES, height))
    grid = {"left": 0.22, "right": 0.98, "bottom": bottom_margin / height, "top": 1 - 0.3 / height}
    panels = figure.subplots(1, 2, gridspec_kw={**grid, "wspace": 0.06})
    strengths = _compute_nanmean(means.strengths).T
    changes = _compute_nanmean(means.changes).T
    max_change = max(0.1, float(np.nan_to_num(np.abs(changes)).max()))
    heatmaps = (
        ("Mean strength", strengths, "Blues", 0, 1),
        ("Change", changes, "RdBu_r", -max_change, max_change),
    )
    x_ticks = np.arange(len(means.condition_labels)) + 0.5
    for axes, (title, values, colormap, low, high) in zip(panels, heatmaps, strict=True):
        axes.pcolormesh(values, cmap=colormap, vmin=low, vmax=high, edgecolors="white", lw=0.5)
        for (y, x), value in np.ndenumerate(values):
            colour = "white" if abs(value) > 0.6 * high else "black"
            text = "" if np.isnan(value) else f"{round(value, 2):z.2f}"
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", size=6, color=colour)
        axes.set_title(title, size=8)
        axes.set(ylim=(len(values), 0), yticks=[], frame_on=False)
        axes.tick_params(length=0)
        axes.set_xticks(x_ticks, means.condition_labels, **label_style)
    panels[0].set_yticks(np.arange(len(means.au_labels)) + 0.5, means.au_labels)
    return figure


def _draw_curves(means: _ParticipantMeans) -> Figure:
    figure, panels = _create_au_panels(means, "Time from onset (s)", bottom_margin=0.45)
    grand_means, half_widths = compute_confidence_interval(means.curves)
    start_s = means.times[0]
    end_s = max(means.times[-1], start_s + 0.1)
    candidate_ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(start_s, end_s)
    ticks = [tick for tick in candidate_ticks if start_s - 0.06 <= tick <= end_s + 0.06]
    for au_index, axes in enumerate(panels):
        lines = zip(_COLOURS, grand_means[:, au_index], half_widths[:, au_index], strict=False)
        for colour, mean, half_width in lines:
            low, high = mean - half_width, mean + half_width
            axes.fill_between(means.times, low, high, color=colour, alpha=0.2, lw=0)
            axes.plot(means.times, mean, color=colour, lw=1)
        axes.axvline(0, color="0.6", lw=0.5, zorder=0)
        axes.set(xlim=(min(start_s, ticks[0]), max(end_s, ticks[-1])), xticks=ticks)
        axes.xaxis.set_major_formatter(
            lambda time_s, _: f"{time_s:g}".replace("-", "\N{MINUS SIGN}")
        )
    return figure


def _draw_participants(means: _ParticipantMeans) -> Figure:
    figure, panels = _create_au_panels(means, "Condition", bottom_margin=0.3)
    grand_means, half_widths = compute_confidence_interval(means.strengths)
    condition_xs = np.arange(len(means.condition_labels))
    # An x offset for each participant keeps equal values from overlapping.
    xs = condition_xs + np.linspace(-0.16, -0.02, len(means.strengths))[:, None]
    colours = _COLOURS[: len(condition_xs)]
    for au_index, axes in enumerate(panels):
        ys = means.strengths[..., au_index]
        mean = grand_means[:, au_index]
        half_width = half_widths[:, au_index]
        axes.add_collection(LineCollection([*np.dstack([xs, ys])], colors="0.75", linewidths=0.5))
        axes.plot(xs.ravel(), ys.ravel(), ".", color="0.5", ms=2)
        axes.vlines(condition_xs + 0.12, mean - half_width, mean + half_width, colours, lw=1)
        axes.scatter(condition_xs + 0.12, mean, 9, colours, zorder=3)
        axes.set(xlim=(-0.5, len(condition_xs) - 0.5), xticks=[])
    return figure


def _create_au_panels(
    means: _ParticipantMeans, x_label: str, bottom_margin: float
) -> tuple[Figure, list[Axes]]:
    """One panel for each AU, on one scale, below a legend. Margins are in inches."""
    row_count = math.ceil(len(means.au_labels) / _PANELS_PER_ROW)
    top_margin = 0.3 + 0.16 * math.ceil(len(means.condition_labels) / 3)
    height = 1.15 * row_count + top_margin + bottom_margin
    figure = Figure((_WIDTH_INCHES, height))
    grid = figure.add_gridspec(
        row_count,
        _PANELS_PER_ROW,
        left=0.07,
        right=0.985,
        bottom=bottom_margin / height,
        top=1 - top_margin / height,
        hspace=0.45,
        wspace=0.2,
    )
    panels = [figure.add_subplot(grid[index]) for index in range(len(means.au_labels))]
    for index, (axes, au_label) in enumerate(zip(panels, means.au_labels, strict=True)):
        axes.set_title(au_label, loc="left")
        y_ticks = [] if index % _PANELS_PER_ROW else [0, 0.5, 1]
        axes.set(ylim=(0, 1), yticks=y_ticks, autoscale_on=False)
        axes.axhline(0.5, color="0.85", lw=0.5, zorder=0)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_label_coords(
                0, 0
            )  # or each draw measures the ticks to position an empty label
    participant_counts = np.isfinite(means.strengths).any(2).sum(0)
    labels = [
        f"{label} (n = {count})"
        for label, count in zip(means.condition_labels, participant_counts, strict=True)
    ]
    handles = [Line2D([], [], color=colour, lw=2) for colour in _COLOURS[: len(labels)]]
    figure.legend(handles, labels, loc="upper center", ncols=3, frameon=False)
    figure.supxlabel(x_label, size=7.5)
    figure.supylabel("Strength", x=0.005, size=7.5)
    return figure, panels


def _format_condition(condition: str) -> str:
    text = "".join(character if character.isprintable() else " " for character in condition)
    return text if len(text) <= 28 else f"{text[:13]}…{text[-14:]}"


def _encode_figure(figure: Figure) -> tuple[bytes, bytes]:
    svg, png = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    figure.savefig(
        png, format="png", dpi=_DPI, metadata={"Software": None}, pil_kwargs={"compress_level": 1}
    )
    return svg.getvalue(), png.getvalue()
