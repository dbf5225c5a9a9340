"""Comparing a new model with a reference model on held-out faces."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wsau_app.core.arrays import FloatArray, IntArray
from wsau_app.core.errors import WsauError
from wsau_app.core.progress import ProgressCallback, ProgressUpdate, ignore_progress
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.evaluation import score_examples
from wsau_app.learning.examples import Examples
from wsau_app.learning.expressions import compute_expression_probabilities
from wsau_app.learning.fitting import fit_model
from wsau_app.learning.folds import assign_folds, find_inseparable_groups
from wsau_app.learning.metrics import EvaluationReport, compute_rank_agreement, measure_quality
from wsau_app.learning.model import Model

_MIN_CLUSTER_COUNT = 4
_MIN_STANDARD_ERRORS = 2.2
_MIN_EFFECT_BY_METRIC = {
    "expression_right": 0.03,
    "rank_agreement": 0.01,
    "aus_per_neutral_face": 0.05,
    "mean_f1": 0.01,
}


class ModelComparison(NamedTuple):
    new_report: EvaluationReport
    reference_report: EvaluationReport
    improved_metrics: list[str]
    """The report keys on which the new model is significantly better."""
    regressed_metrics: list[str]
    """The report keys on which the new model is significantly worse."""


def compare_held_out(
    examples: Examples,
    config: TrainingConfig,
    reference_model: Model,
    progress: ProgressCallback = ignore_progress,
) -> ModelComparison | None:
    """Return None if no fold can be held out, as when all faces are from one capture."""
    if len(set(examples.subjects)) == 1:  # with a single subject, hold out captures instead
        examples = replace(examples, subjects=np.full(len(examples), ""))

    def report_progress(_: ProgressUpdate) -> None:
        progress(ProgressUpdate("Testing on held-out pictures", 0, 0))

    def train_model(training_set: Examples) -> Model:
        alpha = config.alpha if training_set.has_au_labels.any() else 0
        return fit_model(training_set, replace(config, alpha=alpha), report_progress)

    groups = find_inseparable_groups(examples)
    fold_count = max(2, min(3, int(groups.max()) + 1))
    try:
        fold_ids = assign_folds(examples, fold_count, config.seed)
        models = [train_model(examples[fold_ids != fold]) for fold in range(fold_ids.max() + 1)]
    except WsauError:
        return None
    trained_aus = sorted({au for model in models for au in model.aus})
    aus = [au for au in trained_aus if au in reference_model.aus] or trained_aus
    new_report, new_metrics = _evaluate_folds(models, fold_ids, examples, aus, config)
    reference_report, reference_metrics = _evaluate_folds(
        [reference_model] * len(models), fold_ids, examples, aus, config
    )
    # The frames of one person's expression are correlated, so they count as one observation.
    clusters = groups * len(examples.expressions) + examples.expression_fractions.argmax(1)
    signs = {
        metric: _compute_significant_sign(values - reference_metrics[metric], clusters, metric)
        for metric, values in new_metrics.items()
    }
    return ModelComparison(
        new_report,
        reference_report,
        improved_metrics=[metric for metric, sign in signs.items() if sign > 0],
        regressed_metrics=[metric for metric, sign in signs.items() if sign < 0],
    )


def _evaluate_folds(
    models: list[Model],
    fold_ids: IntArray,
    examples: Examples,
    aus: list[int],
    config: TrainingConfig,
) -> tuple[EvaluationReport, dict[str, FloatArray]]:
    """The report, and each metric per face: higher is better, and NaN is not applicable."""
    face_count = len(examples)
    scores = np.empty((face_count, len(aus)))
    predicted_labels = np.empty(face_count, object)
    for fold, model in enumerate(models):
        in_fold = fold_ids == fold
        test_set = examples[in_fold]
        scores[in_fold] = score_examples(model, test_set, aus)
        masked_scores = model.compute_masked_scores(test_set.features, test_set.occluded_regions)
        predicted_indices = compute_expression_probabilities(model, masked_scores).argmax(1)
        predicted_labels[in_fold] = np.array(model.knowledge.labels)[predicted_indices]

    has_expression = examples.has_expression
    label_indices = examples.expression_fractions.argmax(1)
    is_correct = predicted_labels == np.array(examples.expressions)[label_indices]
    neutral_column = np.full(face_count, np.nan)  # neutral ranks no AU pair
    agreement_by_label = np.column_stack(
        [compute_rank_agreement(scores, aus, config.knowledge), neutral_column]
    )
    agreement = agreement_by_label[np.arange(face_count), label_indices]
    au_labels = examples.select_au_labels(aus)
    is_labelled = np.isfinite(au_labels)
    is_present = scores >= 0
    error_rates = np.nansum(np.abs(is_present - au_labels), 1) / is_labelled.sum(1).clip(1)
    face_metrics = {
        "expression_right": np.where(has_expression, is_correct, np.nan),
        "rank_agreement": np.where(has_expression, agreement, np.nan),
        "aus_per_neutral_face": np.where(examples.is_neutral, -is_present.sum(1), np.nan),
        "mean_f1": np.where(is_labelled.any(1), -error_rates, np.nan),
    }
    accuracy = float(is_correct[has_expression].mean()) if has_expression.any() else None
    report = measure_quality(scores, aus, examples, config.knowledge)
    return report | {"expression_right": accuracy}, face_metrics


def _compute_significant_sign(differences: FloatArray, clusters: IntArray, metric: str) -> int:
    """The sign of the mean difference, or 0 unless it is both significant and large enough."""
    is_valid = np.isfinite(differences)
    cluster_indices = np.unique(clusters[is_valid], return_inverse=True)[1]
    means = np.bincount(cluster_indices, differences[is_valid]) / np.bincount(cluster_indices)
    if len(means) < _MIN_CLUSTER_COUNT:
        return 0
    margin = _MIN_STANDARD_ERRORS * means.std(ddof=1) / np.sqrt(len(means))
    effect = means.mean()
    return int(np.sign(effect)) if abs(effect) > max(margin, _MIN_EFFECT_BY_METRIC[metric]) else 0
