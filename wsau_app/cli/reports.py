"""Formats the plain-text output of `wsau info` and `wsau evaluate`."""

from collections.abc import Sequence
from typing import Any

from wsau_app.core.facs import format_au, get_action_unit
from wsau_app.learning.metrics import EvaluationReport, rate_reliability
from wsau_app.learning.model import Model

_SUMMARY_METRIC_LABELS = {
    "mean_f1": "Mean F1",
    "mean_f1_sd": "Its spread over runs",
    "mean_auc": "Mean AUC",
    "aus_per_neutral_face": "AUs per neutral face",
    "withheld_share": "Share withheld",
    "rank_agreement": "Rank agreement",
}


def format_model_info(name: str, model: Model) -> str:
    training = model.training
    quality = model.quality
    expression_counts = ", ".join(
        f"{label} {count}" for label, count in training.get("expressions", {}).items() if count
    )
    fields = {
        "Model": name,
        "SHA-256": model.sha256,
        "Method": model.method,
        "Knowledge": model.knowledge.name,
        "Trained on": f"{training.get('faces')} faces: {expression_counts}",
        "Data": training.get("data"),
        "AU labels": f"alpha {training['alpha']:g}" if training.get("alpha") else "none used",
        "Adapted from": training.get("started_from"),
        "Measured on": quality.get("data", "nothing yet; see `wsau evaluate --model`"),
    }
    rows = []
    for au in model.aus:
        au_code = format_au(au)
        au_name = get_action_unit(au).name
        metrics = quality.get("aus", {}).get(au_code, {})
        reliability = rate_reliability(metrics)
        rows.append([au_code, au_name, reliability, metrics.get("f1"), metrics.get("auc")])
    lines = [
        *(f"{label + ':':14}{value}" for label, value in fields.items() if value),
        "",
        *_format_table(["AU", "Name", "Trust", "F1", "AUC"], rows),
        "",
        *_format_summary_metrics(dict(quality)),
    ]
    return "\n".join(lines).rstrip()


def format_evaluation_report(report: EvaluationReport) -> str:
    lines = [
        f"Method {report['method']}; {_format_protocol(report)}",
        f"{report['faces']} faces, {report['neutral_faces']} of them neutral",
        "",
        *_format_au_metrics(report),
        "",
        *_format_confusion(report),
        "",
        *_format_summary_metrics(report),
    ]
    return "\n".join(lines)


def _format_protocol(report: EvaluationReport) -> str:
    protocol: str = report["protocol"]
    if "folds" in report:
        independence = "subject-independent"
        if not report["subject_independent"]:
            independence = "NOT subject-independent, as the data lacks subject ids"
        protocol = f"{report['folds']} folds, {independence}"
    if "alpha" in report:
        protocol += f"; alpha {report['alpha']:g}, {report['repeats']} run(s)"
    return protocol


def _format_au_metrics(report: EvaluationReport) -> list[str]:
    if report["mean_f1"] is None:
        return ["The data has no AU labels, so F1 and AUC cannot be measured."]
    rows = [
        [au_code, metrics["f1"], metrics["auc"], metrics["positives"], metrics["on_neutral_faces"]]
        for au_code, metrics in report["aus"].items()
    ]
    return _format_table(["AU", "F1", "AUC", "Labelled present", "On neutral"], rows)


def _format_confusion(report: EvaluationReport) -> list[str]:
    has_au_labels = report["mean_f1"] is not None
    cell_template = "{tp}/{fp}/{fn}" if has_au_labels else "{reported}"
    legend = "hits/false alarms/misses" if has_au_labels else "faces reported"

    def format_counts(counts: dict[str, float]) -> str:
        return cell_template.format_map({name: round(count) for name, count in counts.items()})

    confusion = report["confusion"]
    header = ["AU", *(f"{name} ({column['faces']})" for name, column in confusion.items())]
    rows = [
        [au_code, *(format_counts(column["aus"][au_code]) for column in confusion.values())]
        for au_code in report["aus"]
    ]
    return [f"By expression: {legend}", *_format_table(header, rows)]


def _format_summary_metrics(report: EvaluationReport) -> list[str]:
    return [
        f"{label + ':':22}{report[key]:.3f}"
        for key, label in _SUMMARY_METRIC_LABELS.items()
        if report.get(key) is not None
    ]


def _format_table(header: list[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [list(map(_format_cell, row)) for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells]


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
