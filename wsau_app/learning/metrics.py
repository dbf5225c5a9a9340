"""Metrics of the agreement between scores and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wsau_app.core.arrays import BoolArray, FloatArray
from wsau_app.core.facs import format_au
from wsau_app.learning.examples import Examples
from wsau_app.learning.knowledge import Knowledge

EvaluationReport = dict[str, Any]


def measure_quality(
    scores: FloatArray, aus: Sequence[int], examples: Examples, knowledge: Knowledge
) -> EvaluationReport:
    """A JSON-serializable report, with None for each metric whose labels are missing.

    As in the paper, F1 and AUC exclude neutral faces, whose false positives are reported apart.
    """
    labels = examples.select_au_labels(aus)
    is_present = scores >= 0
    is_neutral = examples.is_neutral
    metrics_by_au = {}
    for au, au_scores, au_labels in zip(aus, scores.T, labels.T, strict=True):
        is_evaluated = np.isfinite(au_labels) & ~is_neutral
        truth = au_labels[is_evaluated] == 1
        metrics_by_au[format_au(au)] = {
            "f1": compute_f1(au_scores[is_evaluated] >= 0, truth),
            "auc": compute_auc(au_scores[is_evaluated], truth),
            "positives": int(truth.sum()),
            "on_neutral_faces": _compute_mean(au_scores[is_neutral] >= 0),
        }
    label_indices = np.where(examples.has_expression, examples.expression_fractions.argmax(1), -1)
    is_face_label = label_indices[:, None] == np.arange(len(knowledge.expressions))
    agreement = compute_rank_agreement(scores, aus, knowledge)[is_face_label]
    return {
        "faces": len(examples),
        "neutral_faces": int(is_neutral.sum()),
        "mean_f1": _compute_mean([metrics["f1"] for metrics in metrics_by_au.values()]),
        "mean_auc": _compute_mean([metrics["auc"] for metrics in metrics_by_au.values()]),
        "aus_per_neutral_face": _compute_mean(is_present[is_neutral].sum(1)),
        "withheld_share": _compute_mean(examples.compute_withheld_mask(aus)),
        "rank_agreement": _compute_mean(agreement),
        "aus": metrics_by_au,
        "confusion": {
            expression: _count_confusion(is_present[has_label], labels[has_label], aus)
            for index, expression in enumerate(examples.expressions)
            if (has_label := label_indices == index).any()
        },
    }


def compute_f1(predicted: BoolArray, truth: BoolArray) -> float | None:
    if not truth.any():
        return None
    return 2 * int((predicted & truth).sum()) / int(predicted.sum() + truth.sum())


def compute_auc(scores: FloatArray, truth: BoolArray) -> float | None:
    """The probability that a positive face scores above a negative one; a tie counts as half."""
    if truth.all() or not truth.any():
        return None
    negative_scores = np.sort(scores[~truth])
    lower_counts = np.searchsorted(negative_scores, scores[truth], "left")
    lower_or_equal_counts = np.searchsorted(negative_scores, scores[truth], "right")
    return float((lower_counts + lower_or_equal_counts).mean() / 2 / len(negative_scores))


def compute_rank_agreement(
    scores: FloatArray, aus: Sequence[int], knowledge: Knowledge
) -> FloatArray:
    """Face x expression: the fraction of the expression's AU pairs that are ordered correctly."""
    fractions = np.full((len(scores), len(knowledge.expressions)), np.nan)
    for column, ranking_mask in enumerate(knowledge.compute_ranking_mask(aus)):
        higher, lower = np.nonzero(ranking_mask)
        if len(higher):
            fractions[:, column] = (scores[:, higher] > scores[:, lower]).mean(1)
    return fractions


def rate_reliability(au_metrics: EvaluationReport | None) -> str:
    """`good`, `fair`, `weak` or `unvalidated`, for one AU's entry in a report."""
    if not au_metrics or au_metrics.get("auc") is None or au_metrics.get("positives", 0) < 10:
        return "unvalidated"
    if au_metrics["f1"] >= 0.75:
        return "good"
    return "fair" if au_metrics["f1"] >= 0.5 else "weak"


def _count_confusion(
    is_present: BoolArray, labels: FloatArray, aus: Sequence[int]
) -> EvaluationReport:
    masks = {
        "reported": is_present,
        "tp": is_present & (labels == 1),
        "fp": is_present & (labels == 0),
        "fn": ~is_present & (labels == 1),
        "tn": ~is_present & (labels == 0),
    }
    counts_by_au = {
        format_au(au): {name: int(mask[:, index].sum()) for name, mask in masks.items()}
        for index, au in enumerate(aus)
    }
    return {"faces": len(is_present), "aus": counts_by_au}


def _compute_mean(values: Any) -> float | None:
    """The mean of the `values` other than None and NaN, or None if there are none."""
    numbers = np.asarray(values, float)
    numbers = numbers[~np.isnan(numbers)]
    return float(numbers.mean()) if numbers.size else None
