"""A study's report: one HTML file that loads no resource and shows no face."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape
from string import Template
from typing import TYPE_CHECKING

from wsau_app import __version__
from wsau_app.core.facs import format_withheld_labels
from wsau_app.core.options import StudyOptions
from wsau_app.core.paths import RESOURCE_DIRECTORY
from wsau_app.learning.model import Model
from wsau_app.study.manifest import find_shared_baselines
from wsau_app.study.row_result import RowResult
from wsau_app.study.trial_statistics import MIN_MEASURED_FRACTION

if TYPE_CHECKING:
    from wsau_app.study.figures import RenderedFigure

QUALITY_HEADINGS = ("Participant", "Usable", "Measured", "Trials", "Rest", "Recording", "Remarks")


def format_quality_row(result: RowResult) -> list[str]:
    """The cells under `QUALITY_HEADINGS`."""
    quality = result.quality
    messages = result.messages
    valid_trial_count = 0
    if result.statistics:
        valid_au_fractions = (result.statistics.values["events"] >= 0).mean(1)
        valid_trial_count = int((valid_au_fractions >= MIN_MEASURED_FRACTION).sum())
        messages += [
            f"{format_withheld_labels([label])} {fraction:.0%}"
            for label, fraction in quality.withheld_fractions.items()
            if fraction >= 0.01
        ]
    coverage = f"{quality.measured_fraction:.0%} of {quality.duration_s:.1f} s"
    return [
        result.row.participant,
        "yes" if result.is_usable else "no",
        coverage if quality.duration_s > 0 else "",
        f"{valid_trial_count} of {len(result.trials)}" if result.trials else "",
        quality.baseline_name or "average",
        result.row["path"],
        "; ".join(messages),
    ]


def format_headline(row_results: Sequence[RowResult]) -> str:
    usable = [result for result in row_results if result.is_usable]
    participant_count = len({result.row.participant for result in usable})
    noun = "participant" if participant_count == 1 else "participants"
    return (
        f"The results rest on {len(usable)} of {len(row_results)} recordings, "
        f"from {participant_count} {noun}."
    )


def format_methods(row_results: Sequence[RowResult], model: Model, options: StudyOptions) -> str:
    usable = [result for result in row_results if result.is_usable]
    corrected_count = sum(
        1 for result in usable if result.statistics and result.statistics.values["corrected"].any()
    )
    excluded_s = sum(result.quality.excluded_s for result in usable)
    model_name = model.file.stem if model.file else "unsaved"
    sentences = [
        f"Facial action units (AUs) were measured in every frame with wsau {__version__} and its "
        f"model '{model_name}' (method {model.method}, SHA-256 {model.sha256[:12]}).",
        "Strength runs from 0 to 1, and an AU was present from 0.5.",
        f"It was measured from {_describe_baselines(usable)}." if usable else "",
        "AUs that could not be read were left out, and so was each recording, and each AU of a "
        f"trial, with under {MIN_MEASURED_FRACTION:.0%} measured.",
        format_headline(row_results),
        f"Trials were {_describe_trial_sources(usable, options)}." if usable else "",
        f"Change is a trial's mean strength less that of the {options.before_s:g} s before its "
        "onset. Trials were averaged within participant and condition, and then over participants, "
        "with 95% confidence intervals from the t distribution.",
    ]
    if corrected_count:
        sentences.append(
            f"A coder corrected AU events in {corrected_count} recording(s), which changes counts "
            "and shares of time but not strengths."
        )
    if excluded_s > 0:
        sentences.append(f"A coder excluded {excluded_s:.1f} s in all.")
    return " ".join(filter(None, sentences))


def render_report(
    title: str,
    row_results: Sequence[RowResult],
    figures: Mapping[str, RenderedFigure],
    methods: str,
) -> str:
    rows = []
    for result in sorted(row_results, key=lambda result: result.is_usable):
        css_class = "usable" if result.is_usable else "unusable"
        cells = _render_cells("td", format_quality_row(result))
        rows.append(f'<tr class="{css_class}">{cells}</tr>')
    figures_html = "\n".join(map(_render_figure, figures.values()))
    template = Template((RESOURCE_DIRECTORY / "report.html").read_text(encoding="utf-8"))
    return template.substitute(
        title=escape(title),
        headline=escape(format_headline(row_results)),
        headings=_render_cells("th", QUALITY_HEADINGS),
        rows="\n".join(rows),
        figures=figures_html or "<p>Nothing was measured well enough to draw.</p>",
        methods=escape(methods),
    )


def _describe_baselines(row_results: Sequence[RowResult]) -> str:
    all_rows = [result.row for result in row_results]
    shared = find_shared_baselines(all_rows, key=lambda row: row.participant)
    shared_names = {row: path.name for path, rows in shared.items() for row in rows}

    def describe_baseline(result: RowResult) -> str:
        if result.row in shared_names:
            return f"a resting face shared by participants ({shared_names[result.row]})"
        if result.quality.baseline_name:
            return "the participant's own rest"
        return "the model's average resting face"

    counts = Counter(map(describe_baseline, row_results))
    if len(counts) == 1:
        return next(iter(counts))
    return " and ".join(f"{text} in {count} recording(s)" for text, count in counts.items())


def _describe_trial_sources(row_results: Sequence[RowResult], options: StudyOptions) -> str:
    log_columns = dict.fromkeys(
        _describe_log_columns(result.row.resolve_options(options))
        for result in row_results
        if result.row.log_path
    )
    log_description = f"read from logs ({' or '.join(log_columns)})"
    marker_duration = f"for {options.duration_s:g} s" if options.duration_s else "until the next"
    by_source = {
        "its markers": f"markers (each lasting {marker_duration}) or stretches marked in review",
        "the whole recording": "whole recordings",
    }
    descriptions = (by_source.get(result.trial_source, log_description) for result in row_results)
    return ", or ".join(dict.fromkeys(descriptions))


def _describe_log_columns(options: StudyOptions) -> str:
    onset = options.onset or "onset"
    duration = f"{options.duration} s" if options.duration_s else options.duration or "as logged"
    condition = options.condition or "trial_type"
    return f"onset = {onset}, duration = {duration}, condition = {condition}"


def _render_cells(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _render_figure(figure: RenderedFigure) -> str:
    svg_element = figure.svg[figure.svg.index(b"<svg") :].decode()
    return (
        f"<h2>{escape(figure.title)}</h2>\n"
        f"<figure>{svg_element}<figcaption>{escape(figure.caption)}</figcaption></figure>"
    )
