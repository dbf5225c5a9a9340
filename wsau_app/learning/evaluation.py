"""The evaluation protocols: a given model, cross-validation, and cross-database."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from wsau_app.core.arrays import FloatArray, IntArray
from wsau_app.core.errors import UsageError
from wsau_app.core.facs import format_au
from wsau_app.core.progress import ProgressCallback, ProgressUpdate, ignore_progress
from wsau_app.learning.config import TrainingConfig
from wsau_app.learning.examples import Examples
from wsau_app.learning.fitting import fit_model
from wsau_app.learning.folds import assign_folds, is_subject_independent
from wsau_app.learning.metrics import EvaluationReport, measure_quality
from wsau_app.learning.model import Model
from wsau_app.vision.features.blocks import POINTS

SEMI_SUPERVISED_REPEATS = 10

_MISSING_SCORE = -1e6  # for an AU that is withheld, or that a model does not score
_MIN_PREVALENCE = 0.1  # the paper keeps the AUs present in more than this fraction of the samples

type _Trainer = Callable[[Examples], Model]
type _TestScores = tuple[FloatArray, Sequence[int]]
"""Face x AU scores, and the AU of each column."""


def evaluate_model(model: Model, examples: Examples, aus: Sequence[int] = ()) -> EvaluationReport:
    if missing_aus := [format_au(au) for au in aus if au not in model.aus]:
        raise UsageError(f"the model does not score {', '.join(missing_aus)}")
    aus = aus or model.aus
    scores = score_examples(model, examples, aus)
    report = measure_quality(scores, aus, examples, model.knowledge)
    # Count false positives over all of `model.aus`, not only over `aus`.
    if examples.is_neutral.any():
        false_positives = score_examples(model, examples[examples.is_neutral], model.aus) >= 0
        report["aus_per_neutral_face"] = float(false_positives.sum(1).mean())
    return {"protocol": "given model", "method": model.method, **report}


def cross_validate(
    examples: Examples,
    config: TrainingConfig,
    folds: int = 5,
    repeats: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> EvaluationReport:
    config = _restrict_to_prevalent_aus(config, examples)
    fold_ids = assign_folds(examples, folds, config.seed)
    score_test_set = partial(_score_out_of_fold, examples, fold_ids, config.aus)
    return {
        "protocol": "cross-validation",
        "folds": folds,
        "subject_independent": is_subject_independent(examples),
        **_run_repeats(score_test_set, examples, config, repeats, folds, progress),
    }


def evaluate_cross_database(
    training_set: Examples,
    test_set: Examples,
    config: TrainingConfig,
    repeats: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> EvaluationReport:
    training_points = {points.tobytes() for points in training_set.features.get_block(POINTS)}
    test_points = test_set.features.get_block(POINTS)
    if overlap_count := sum(points.tobytes() in training_points for points in test_points):
        raise UsageError(f"{overlap_count} of the test images are also in the training data")
    config = _restrict_to_prevalent_aus(config, training_set, test_set)

    def score_test_set(train_model: _Trainer) -> _TestScores:
        model = train_model(training_set)
        aus = config.aus or model.aus
        return score_examples(model, test_set, aus), aus

    return {
        "protocol": "cross-database",
        **_run_repeats(score_test_set, test_set, config, repeats, 1, progress),
    }


def score_examples(model: Model, examples: Examples, aus: Sequence[int]) -> FloatArray:
    """Face x `aus`. An AU that is withheld, or that `model` does not score, counts as absent."""
    masked_scores = model.compute_masked_scores(examples.features, examples.occluded_regions)
    scores = np.nan_to_num(masked_scores, nan=_MISSING_SCORE)
    scores_by_au = dict(zip(model.aus, scores.T, strict=True))
    missing_scores = np.full(len(examples), _MISSING_SCORE)
    return np.column_stack([scores_by_au.get(au, missing_scores) for au in aus])


def _score_out_of_fold(
    examples: Examples, fold_ids: IntArray, aus: Sequence[int], train_model: _Trainer
) -> _TestScores:
    """Score each face with the model that was trained without its fold."""
    models = [train_model(examples[fold_ids != fold]) for fold in range(fold_ids.max() + 1)]
    aus = aus or sorted({au for model in models for au in model.aus})
    scores = np.empty((len(examples), len(aus)))
    for fold, model in enumerate(models):
        scores[fold_ids == fold] = score_examples(model, examples[fold_ids == fold], aus)
    return scores, aus


def _run_repeats(
    score_test_set: Callable[[_Trainer], _TestScores],
    test_set: Examples,
    config: TrainingConfig,
    repeats: int | None,
    fits_per_repeat: int,
    progress: ProgressCallback,
) -> EvaluationReport:
    """Average `repeats` reports. If 0 < alpha < 1, each fit drops half the faces' AU labels."""
    is_semi_supervised = 0 < config.alpha < 1
    repeats = repeats or (SEMI_SUPERVISED_REPEATS if is_semi_supervised else 1)
    rng = np.random.default_rng(config.seed)
    fit_count = 0

    def report_progress(update: ProgressUpdate) -> None:
        done = fit_count + update.completed / update.total
        progress(ProgressUpdate("Evaluating", done, repeats * fits_per_repeat))

    def train_model(examples: Examples) -> Model:
        nonlocal fit_count
        if is_semi_supervised:
            examples = examples.drop_au_labels(rng.permutation(len(examples)) % 2 == 1)
        model = fit_model(examples, replace(config, seed=config.seed + fit_count), report_progress)
        fit_count += 1
        return model

    reports = []
    for _ in range(repeats):
        scores, aus = score_test_set(train_model)
        reports.append(measure_quality(scores, aus, test_set, config.knowledge))
    f1_values = [report["mean_f1"] for report in reports]
    has_f1_sd = repeats > 1 and None not in f1_values
    return {
        "method": config.method,
        "alpha": config.alpha,
        "repeats": repeats,
        "mean_f1_sd": float(np.std(f1_values, ddof=1)) if has_f1_sd else None,
        **_average_recursively(reports),
    }


def _average_recursively(values: list[Any]) -> Any:
    first = values[0]
    if isinstance(first, dict):
        return {
            key: _average_recursively([value[key] for value in values if key in value])
            for key in first
        }
    return first if None in values or len(set(values)) == 1 else float(np.mean(values))


def _restrict_to_prevalent_aus(config: TrainingConfig, *datasets: Examples) -> TrainingConfig:
    """If `config.aus` is empty, set it to the AUs prevalent in every dataset with AU labels."""
    au_sets = [_find_prevalent_aus(dataset) for dataset in datasets if dataset.labelled_aus]
    if config.aus or not au_sets:
        return config
    if config.start_from:
        au_sets.append(set(config.start_from.aus))
    return replace(config, aus=tuple(sorted(set.intersection(*au_sets))))


def _find_prevalent_aus(examples: Examples) -> set[int]:
    label_columns = examples.au_labels[~examples.is_neutral].T
    return {
        au
        for au, labels in zip(examples.labelled_aus, label_columns, strict=True)
        if (labels == 1).sum() > _MIN_PREVALENCE * np.isfinite(labels).sum()
    }
